"""`feint negatives` on what users give it: a dataset, or bare annotations."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.config.negatives import NegativesConfig
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.clips import is_dataset
from feint.data.shards.clip_writer import DATASET, OtherDatasetError
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.errors import InputError
from feint.files import remove
from feint.negatives.corpus import is_begun, write_corpus
from feint.negatives.corpus_table import TABLE, CorpusRow, corpus_rows, write_table
from feint.negatives.parsers.amr import read_graphs
from feint.negatives.selection.census import SAMPLE_SIZE, draw
from feint.negatives.summary import describe_counts
from feint.outputs import check_output, replacing
from feint.progress import printable
from feint.records import Clip, Part, Sample

PREVIEW_SAMPLE_SIZE = 500


def read_samples(source: str, reading: AnnotationConfig = AS_FOUND) -> Iterable[Sample]:
    if is_dataset(source):
        return Dataset(source).samples()
    return group_by_clip(read_annotations(Path(source), reading), keep_empty=True)


def read_captions(source: str, reading: AnnotationConfig = AS_FOUND) -> tuple[list[str], Path | None]:
    """The source's captions in its own order, and the source again if it is a file of graphs."""
    path = Path(source)
    if is_dataset(source):
        return [caption for sample in read_samples(source) for caption in sample.captions], None
    if path.suffix.lower() in (".amr", ".penman"):
        return [caption for caption, _ in read_graphs(path)], path
    return [annotation.caption for annotation in read_annotations(path, reading)], None


def preview(source: str, settings: NegativesConfig, count: int, reading: AnnotationConfig = AS_FOUND) -> str:
    """Some captions with their negatives. The balance is fitted on few captions, so it is rougher."""
    paid = settings.generator == "chat" or not settings.selection
    samples = read_samples(source, reading)
    classes = Dataset(source).labels if is_dataset(source) else [n for each in samples for n in each.labels]
    sample = draw(samples, count if paid else max(count, PREVIEW_SAMPLE_SIZE))
    from feint.negatives.selection.selector import Selector

    selected = Selector(settings, sample[:SAMPLE_SIZE], classes).negatives(sample[:count])
    lines = []
    for item, negatives, paraphrases in zip(sample, selected.negatives, selected.paraphrases, strict=False):
        lines.append(printable(item.caption))
        for each in negatives:
            marks = f"  (true when {' or '.join(each.true_when)})" if each.true_when else ""
            lines.append(f"  {each.similarity:.2f}  {each.kind:<9}  {printable(each.text)}{marks}")
        lines += [f"        same       {printable(text)}" for text in paraphrases]
    return "\n".join([*lines, "", describe_counts(selected.counts)])


def write_negatives(
    source: str,
    out: Path | None,
    settings: NegativesConfig,
    part: Part,
    overwrite: bool,
    reading: AnnotationConfig = AS_FOUND,
) -> tuple[str, dict[str, int]] | None:
    """The corpus's name and counts; None while other parts are unfinished. What it replaces goes last."""
    is_table = _check(source, out, overwrite)
    work = out.resolve().with_name(f".{out.name}.work") if out else None
    dataset: Dataset | None = Dataset(source) if is_dataset(source) else None
    if dataset is None and out and not is_table:
        try:
            dataset = prepare(Path(source), None, out, reading=reading)
        except OtherDatasetError:
            if not overwrite:
                raise InputError(
                    f"{out} holds a dataset of other captions. Choose another name, or pass --overwrite."
                ) from None
    if is_beside := dataset is None:
        assert work
        dataset = prepare(Path(source), None, work, overwrite=True, reading=reading)
    assert dataset is not None
    try:
        name = write_corpus(dataset, settings, part)
    except InputError:
        if is_beside and work and part.count == 1 and not is_begun(dataset, settings):
            remove(work)
        raise
    if name not in dataset.corpora:
        return None
    if out and is_table:
        rows: Iterable[CorpusRow] = corpus_rows(dataset, name)
        write_table(rows if is_dataset(source) else _in_order_of(Path(source), reading, rows), out)
    elif out and work and is_beside:
        with replacing(out, DATASET) as temporary:
            shutil.copytree(work, temporary, dirs_exist_ok=True)
    if is_beside and work and part.count == 1:
        remove(work)
    return name, dataset.corpora[name]["counts"]


def _check(source: str, out: Path | None, overwrite: bool) -> bool:
    """Whether `out` is to be a table, and not a dataset's folder."""
    if out and out.suffix.lower() in TABLE.suffixes:
        check_output(out, TABLE, overwrite=overwrite, inputs=[source])
        return True
    if out and out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(
            f"Cannot write {out}: feint writes no {out.suffix} files. "
            "Choose NAME.jsonl, NAME.parquet, or a folder's name without a suffix."
        )
    if is_dataset(source) and out and out.resolve() != Path(source).resolve():
        raise InputError(
            f"{source} is a dataset, which is extended in place. Drop --out, or name a .jsonl or .parquet."
        )
    if not is_dataset(source) and out is None:
        raise InputError(
            f"{source} is no dataset, so say where to write: --out NAME.jsonl, NAME.parquet or FOLDER."
        )
    return False


def _in_order_of(
    annotations: Path, reading: AnnotationConfig, rows: Iterable[CorpusRow]
) -> Iterable[CorpusRow]:
    """A row for each caption of the file, under the file's own ids."""
    made: dict[object, dict[str, CorpusRow]] = defaultdict(dict)
    for row in rows:
        made[_place(row.clip)][row.caption] = row
    for given in read_annotations(annotations, reading):
        yield made[_place(given.clip)][given.caption]._replace(clip=given.clip, split=given.split)


def _place(clip: Clip) -> tuple[str, float | None, float | None]:
    return video_key(clip.video), clip.start, clip.end

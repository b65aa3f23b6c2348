"""`feint negatives` on what users give it: a dataset, or bare annotations."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from feint.config.negatives import NegativesConfig
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.clips import is_dataset
from feint.data.shards.dataset import Dataset
from feint.files import atomic
from feint.negatives.parsers.amr import read_graphs
from feint.negatives.selection.census import SAMPLE_SIZE, draw
from feint.negatives.summary import describe_counts
from feint.progress import printable
from feint.records import Annotation, Clip, Sample

PREVIEW_SAMPLE_SIZE = 500


def read_samples(source: str) -> Iterable[Sample]:
    if is_dataset(source):
        return Dataset(source).samples()
    return group_by_clip(read_annotations(Path(source)), keep_empty=True)


def read_captions(source: str) -> tuple[list[str], Path | None]:
    """The source's captions in its own order, and the source again if it is a file of graphs."""
    path = Path(source)
    if is_dataset(source):
        return [caption for sample in read_samples(source) for caption in sample.captions], None
    if path.suffix.lower() in (".amr", ".penman"):
        return [caption for caption, _ in read_graphs(path)], path
    return [annotation.caption for annotation in read_annotations(path)], None


def preview(source: str, settings: NegativesConfig, count: int) -> str:
    """Some captions with their negatives. The balance is fitted on few captions, so it is rougher."""
    paid = settings.generator == "chat" or not settings.selection
    sample = draw(read_samples(source), count if paid else max(count, PREVIEW_SAMPLE_SIZE))
    from feint.negatives.selection.selector import Selector

    negatives, _, counts = Selector(settings, sample[:SAMPLE_SIZE]).negatives(sample[:count])
    lines = []
    for item, listed in zip(sample, negatives, strict=False):
        lines += [printable(item.caption), *(f"  {n.similarity:.2f}  {printable(n.text)}" for n in listed)]
    return "\n".join([*lines, "", describe_counts(counts)])


def write_lines(source: str, dataset: Dataset, corpus: str, out: Path) -> None:
    """One JSON line for each caption of the source, in its order, which `feint eval` reads as questions."""
    rows: Iterable[Annotation] = _rows(dataset, corpus)
    if not is_dataset(source):
        made = {(_place(row.clip), row.caption): row.counterfactuals for row in rows}
        given = read_annotations(Path(source))
        rows = (Annotation(r.clip, r.caption, made[_place(r.clip), r.caption], split=r.split) for r in given)
    with atomic(out) as temporary, temporary.open("w", encoding="utf-8") as file:
        for row in rows:
            known = {
                key: value
                for key, value in {**asdict(row.clip), "split": row.split}.items()
                if value not in (None, "")
            }
            file.write(
                json.dumps({**known, "caption": row.caption, "counterfactual": row.counterfactuals}) + "\n"
            )


def _rows(dataset: Dataset, corpus: str) -> Iterator[Annotation]:
    for number, sample in enumerate(dataset.samples()):
        for caption, negatives in zip(sample.captions, dataset.negatives(number, corpus), strict=True):
            yield Annotation(
                sample.clip, caption, tuple(negative.text for negative in negatives), split=sample.split
            )


def _place(clip: Clip) -> tuple[str, float | None, float | None]:
    return video_key(clip.video), clip.start, clip.end

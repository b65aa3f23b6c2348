"""A corpus as a file for other trainers: a row for each caption, in JSON Lines or Parquet."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from more_itertools import chunked

from feint.data.annotations.reader import read_annotations
from feint.data.shards.dataset import Dataset
from feint.errors import InputError
from feint.negatives.candidates import as_edit
from feint.negatives.parsing import Span
from feint.outputs import Kind, replacing
from feint.records import Clip, Negative

TABLE = Kind(
    "a file of negatives",
    rb'\A\{"video": .*, "counterfactual": \[.*\]\}\n|(?s:\APAR1.*feint negatives)',
    (".jsonl", ".parquet"),
)
ROWS_PER_GROUP = 20_000


class CorpusRow(NamedTuple):
    clip: Clip
    split: str
    caption: str
    negatives: list[Negative]
    paraphrases: list[str]


def corpus_rows(dataset: Dataset, corpus: str) -> Iterator[CorpusRow]:
    for number, sample in enumerate(dataset.samples()):
        made = dataset.negatives(number, corpus), dataset.paraphrases(number, corpus)
        for caption, negatives, paraphrases in zip(sample.captions, *made, strict=True):
            yield CorpusRow(sample.clip, sample.split, caption, negatives, paraphrases)


def write_table(rows: Iterable[CorpusRow], out: Path) -> None:
    """`counterfactual` makes it a file of questions for `feint eval`, and the other lists describe each."""
    records = (
        {
            **asdict(row.clip),
            "split": row.split or None,
            "caption": row.caption,
            "paraphrase": row.paraphrases,
            "kind": [negative.kind for negative in row.negatives],
            "char_span": [[negative.start, negative.end] for negative in row.negatives],
            "similarity": [negative.similarity for negative in row.negatives],
            "true_when": [list(negative.true_when) for negative in row.negatives],
            "counterfactual": [negative.text for negative in row.negatives],
        }
        for row in rows
    )
    with replacing(out, TABLE) as temporary:
        (_write_parquet if _is_parquet(out) else _write_lines)(records, temporary)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _write_lines(records: Iterable[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            record["paraphrase"] = record["paraphrase"] or None
            file.write(json.dumps({key: value for key, value in record.items() if value is not None}) + "\n")


def _write_parquet(records: Iterable[dict[str, Any]], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    text, texts, number = pa.string(), pa.list_(pa.string()), pa.float64()
    columns = {"video": text, "start": number, "end": number, "split": text, "caption": text}
    columns |= {"paraphrase": texts, "kind": texts, "char_span": pa.list_(pa.list_(pa.int32()))}
    columns |= {"similarity": pa.list_(number), "true_when": pa.list_(texts), "counterfactual": texts}
    schema = pa.schema(columns.items(), metadata={"written_by": "feint negatives"})
    with pq.ParquetWriter(path, schema) as writer:
        for group in chunked(records, ROWS_PER_GROUP):
            writer.write_table(pa.Table.from_pylist(group, schema))


def read_table(path: Path) -> list[CorpusRow]:
    """A file that feint wrote, or any with counterfactuals, whose spans are then found by comparison."""
    rows = _own_rows(path) if TABLE.recognises(path) else None
    if rows is None:
        rows = [
            CorpusRow(
                row.clip,
                row.split,
                row.caption,
                [_compared(row.caption, text) for text in row.counterfactuals],
                [],
            )
            for row in read_annotations(path)
        ]
    if not any(row.negatives for row in rows):
        raise InputError(f"{path} holds no negatives. Write some: feint negatives {path} --out NAME.jsonl")
    return rows


def _own_rows(path: Path) -> list[CorpusRow] | None:
    """None for a file of version 0.1, which has no spans."""
    import pyarrow.parquet as pq

    rows: list[CorpusRow] = []
    try:
        with path.open("rb") as file:
            lines = map(json.loads, filter(bytes.strip, file))
            for record in pq.read_table(file).to_pylist() if _is_parquet(path) else lines:
                if "char_span" not in record and not rows:
                    return None
                rows.append(_row(record))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: it is not as feint wrote it ({error}). "
            "Write it again, or drop the char_span column."
        ) from None
    return rows


def _row(record: dict[str, Any]) -> CorpusRow:
    lists = (record[name] for name in ("counterfactual", "char_span", "kind", "similarity", "true_when"))
    negatives = [
        Negative(str(text), int(start), int(end), kind, "feint", similarity, tuple(true_when))
        for text, (start, end), kind, similarity, true_when in zip(*lists, strict=True)
    ]
    clip = Clip(record["video"], record.get("start"), record.get("end"))
    return CorpusRow(
        clip, record.get("split") or "", str(record["caption"]), negatives, record.get("paraphrase") or []
    )


def _compared(caption: str, text: str) -> Negative:
    edit = as_edit(caption, text, "action", Span("", 0, 0, "", ""), "")
    return Negative(text, edit.start, edit.end, "action", "", float("nan"))

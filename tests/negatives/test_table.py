import json

import pyarrow.parquet as pq
import pytest

from feint.data.annotations.reader import read_annotations
from feint.negatives.corpus_table import CorpusRow, write_table
from feint.records import Clip, Negative
from tests.manual import ROOT, blocks
from tests.negatives.conftest import MASKED_MODEL, read_lines, write_captions

CAPTIONS = ["open the drawer", "move the cup to the left", "a red car", "a chef is slicing an onion"]
NO_MODELS = ["--language-model", "null", "--entailment-model", "null"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from feint.cli import main

    folder = tmp_path_factory.mktemp("tables")
    source = write_captions(folder / "a.jsonl", CAPTIONS)
    assert main(["negatives", str(source), "--out", str(folder / "dataset"), "--model", MASKED_MODEL]) == 0
    for name in ("negatives.jsonl", "negatives.parquet"):
        assert (
            main(["negatives", str(folder / "dataset"), "--out", str(folder / name), "--model", MASKED_MODEL])
            == 0
        )
    return folder


def test_both_formats_hold_the_same_rows_with_span_kind_and_similarity(folder):
    lines, table = (
        read_lines((folder / "negatives.jsonl").read_text()),
        pq.read_table(folder / "negatives.parquet"),
    )
    assert [row["caption"] for row in lines] == CAPTIONS
    assert [
        {key: row[key] for key in line} for row, line in zip(table.to_pylist(), lines, strict=True)
    ] == lines
    (start, end), kind, similarity, true_when = (
        lines[1][key][0] for key in ("char_span", "kind", "similarity", "true_when")
    )
    assert (CAPTIONS[1][start:end], kind, true_when) == ("left", "direction", ["reversed", "mirrored"])
    assert 0.8 < similarity < 1
    for name in ("negatives.jsonl", "negatives.parquet"):
        questions = {row.caption: list(row.counterfactuals) for row in read_annotations(folder / name)}
        assert questions == {row["caption"]: row["counterfactual"] for row in lines}


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_table_of_timed_clips_reads_back_as_its_questions(tmp_path, name):
    negatives = [
        Negative(f"{verb} it", 0, 4, "action", "chat", 0.5 + at / 10)
        for at, verb in enumerate(["drop", "wash"])
    ]
    rows = [
        CorpusRow(Clip("v", start, start + 2), "", f"open it{'!' * n}", negatives, ["undo it"])
        for n, start in enumerate([0, 0, 5])
    ]
    write_table(rows, tmp_path / name)
    read = [
        (row.clip, row.caption, row.counterfactuals, row.paraphrases)
        for row in read_annotations(tmp_path / name)
    ]
    assert read == [(row.clip, row.caption, ("drop it", "wash it"), ("undo it",)) for row in rows]


def test_the_audit_of_a_file_is_that_of_its_dataset(folder, cli, tmp_path):
    bare = [
        {k: v for k, v in row.items() if k in ("video", "caption", "counterfactual")}
        for row in read_lines((folder / "negatives.jsonl").read_text())
    ]
    (tmp_path / "bare.jsonl").write_text("".join(json.dumps(row) + "\n" for row in bare))
    reports = []
    for source in (
        folder / "dataset",
        folder / "negatives.jsonl",
        folder / "negatives.parquet",
        tmp_path / "bare.jsonl",
    ):
        assert cli("audit", source, "--json", tmp_path / "audit.json", *NO_MODELS).status == 0
        reports.append(json.loads((tmp_path / "audit.json").read_text()))
    for key in ("coverage", "negatives", "frequency_scorer"):
        assert len({report[key] for report in reports}) == 1
    assert reports[0]["coverage"] == 75 and reports[0]["kinds"] == reports[1]["kinds"] == reports[2]["kinds"]


def test_what_cannot_be_audited_is_named(folder, cli, tmp_path):
    assert "holds no negatives" in cli("audit", folder / "a.jsonl").err
    assert "cannot judge" in cli("audit", folder / "dataset", "--language-model", MASKED_MODEL).err
    (tmp_path / "x.jsonl").write_text((folder / "negatives.jsonl").read_text().replace('"kind"', '"sort"'))
    assert "row 1" in cli("audit", tmp_path / "x.jsonl", *NO_MODELS).err


def test_the_audit_tells_absurd_negatives_from_plausible_ones(cli, tmp_path):
    shares = []
    for verb in ("washing", "sneezing"):
        row = {
            "video": "a",
            "caption": "a woman is cutting an onion",
            "counterfactual": [f"a woman is {verb} an onion"],
        }
        (tmp_path / "a.jsonl").write_text(json.dumps(row))
        cli("audit", tmp_path / "a.jsonl", "--json", tmp_path / "audit.json", *NO_MODELS[2:])
        shares.append(json.loads((tmp_path / "audit.json").read_text())["plausibility"]["percent"])
    assert shares == [100, 0]


@pytest.mark.parametrize("name", ["negatives.jsonl", "negatives.parquet"])
def test_a_table_is_replaced_only_when_asked(folder, cli, name):
    command = ["negatives", folder / "dataset", "--out", folder / name, "--model", MASKED_MODEL]
    assert "--overwrite" in cli(*command).err
    assert cli(*command, "--overwrite").status == 0


@pytest.mark.slow
def test_the_manuals_snippet_trains_a_sentence_transformer(folder, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.chdir(folder)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    (snippet,) = (block for block in blocks(ROOT / "docs/negatives.md", "python") if "Trainer" in block)
    exec(snippet, names := {})
    pair = ["open the drawer", "close the drawer"]
    before, after = (
        model.similarity(*model.encode(pair)).item()
        for model in (SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), names["model"])
    )
    assert after < before

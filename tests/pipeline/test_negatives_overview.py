"""What a run says of its negatives."""

import json
import re
from pathlib import Path

OPTIONS = ["--train.objective", "lbl", "--negatives.model", "distilbert/distilbert-base-uncased"]


def test_coverage_and_five_examples_are_printed_and_reported(fresh):
    result = fresh(*OPTIONS, "--negatives.generator", "mask", "--data.test.verbs", "test.jsonl")
    assert result.status == 0, result.err
    coverage = re.search(r"Negatives: (\d+ negatives for .*%\))", result.err)[1]
    examples, report = re.findall(r"✗ (.*)  \(", result.err), Path("run/report.html").read_text()
    assert len(examples) == 5
    assert all(text in report for text in (coverage, *examples))


def test_a_run_with_almost_no_negatives_stops_with_advice(fresh):
    rows = [json.loads(line) for line in Path("train.jsonl").read_text().splitlines()]
    lines = (json.dumps({"video": row["video"], "caption": f"a red car, {n}"}) for n, row in enumerate(rows))
    Path("train.jsonl").write_text("\n".join(lines))
    result = fresh(*OPTIONS, "--negatives.generator", "mask")
    assert result.status == 2 and "no verb" in result.err and "--train.objective contrastive" in result.err
    assert not list(Path("run").glob("checkpoints/step*"))
    assert fresh("--train.objective", "contrastive").status == 0

"""Under `feint run`, no device waits while another writes negatives or scores."""

import json

import pytest

from feint import device
from feint.cli import main
from feint.data.shards.dataset import Dataset


def negatives_of(run):
    dataset = Dataset(run / "dataset")
    (corpus,) = dataset.corpora
    return [[n.text for n in dataset.negatives(number, corpus)[0]] for number in range(len(dataset))]


@pytest.mark.slow
def test_two_devices_share_every_stage_and_the_parent_touches_none(project, tmp_path, capfd, monkeypatch):
    def run(devices):
        options = ["--data.dataset", "null", "--data.prepare.clips_per_shard", 6, "--baseline", "false"]
        options += [
            "--out",
            tmp_path / str(devices),
            "--train.devices",
            devices,
            "--train.accelerator",
            "cpu",
        ]
        assert main(["run", str(project / "recipe.yaml"), *map(str, options)]) == 0
        return json.loads((tmp_path / str(devices) / "metrics.json").read_text())

    alone = run(1)
    capfd.readouterr()
    monkeypatch.setattr(device, "local_device", lambda: pytest.fail("the parent ran a model"))
    shared = run(2)
    said = capfd.readouterr().err.splitlines()
    assert "".join(said).count("2 of 2 shards written") == 2
    stages = [line.partition(" on the CPU")[0] for line in said if line.endswith("the first of 2 ranks.")]
    assert {"Filling masks", "Training", "Encoding clips"} <= {stage.partition(" (")[0] for stage in stages}
    assert negatives_of(tmp_path / "1") == negatives_of(tmp_path / "2")
    assert alone["verbs"]["rcad"]["mean_rank"] == shared["verbs"]["rcad"]["mean_rank"]

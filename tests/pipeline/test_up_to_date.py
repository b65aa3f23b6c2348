import shutil
from collections import Counter
from pathlib import Path

import pytest

from feint import fingerprints
from feint.data.annotations import reader
from feint.models.io import loading
from feint.pipeline.export import find_checkpoint
from feint.search import indexing
from feint.train.checkpoint.checkpoints import Progress
from tests.pipeline.tiny_project import contents, cut_short, flip_bytes, metrics, read_rows, write_rows
from tests.tiny import tiny_folder

RESULTS = ("run/model/model.safetensors", "run/metrics.json", "run/dataset")


def test_a_project_can_be_moved_with_its_starting_model(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "elsewhere"))
    assert finished().err.count("is up to date") == 2
    shutil.rmtree("start")
    assert finished().err.count("is up to date") == 2


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("run/model/model.safetensors", cut_short),
        ("run/model/model.safetensors", flip_bytes),
        ("run/model/config.json", Path.unlink),
        ("run/model/README.md", Path.unlink),
        ("run/model/provenance.json", cut_short),
        ("run/metrics.json", lambda path: path.write_text("")),
        ("run/logs/resamples.safetensors", cut_short),
        ("run/dataset/manifest.json", cut_short),
        ("run/dataset/manifest.json", lambda path: path.write_text('{"format_version": 1}')),
        ("run/dataset/clips-000000.tar", flip_bytes),
        ("run/dataset/clips.index.npy", Path.unlink),
        ("run/checkpoints/trained_on.npy", lambda path: path.write_text("")),
    ],
)
def test_a_damaged_result_is_rebuilt(finished, file, damage):
    before = contents(file, *RESULTS)
    damage(Path(file))
    outcome = finished()
    assert outcome.status == 0 and "Training has finished" in outcome.err
    assert contents(file, *RESULTS) == before


def test_a_damaged_record_of_the_stages_costs_only_an_export_and_an_evaluation(finished):
    before = contents(*RESULTS)
    cut_short("run/stages.json")
    assert "up to date" not in finished().err and contents(*RESULTS) == before


@pytest.mark.parametrize("file", ["manifest.json", "clips-000000.tar"])
def test_a_damaged_dataset_that_is_an_input_is_named_and_can_be_overwritten(fresh, cli, file):
    prepare = ["prepare", "train.jsonl", "--videos", "clips", "--out", "ds"]
    assert cli(*prepare).status == 0
    before = contents("ds")
    flip_bytes(f"ds/{file}")
    refused = fresh("--data.dataset", "ds", "--data.annotations", "null")
    assert refused.status == 2 and file in refused.err
    assert cli(*prepare, "--overwrite").status == 0 and contents("ds") == before


def test_exporting_a_run_takes_the_checkpoint_that_it_now_keeps(finished):
    last = Path("run/checkpoints/step-000002")
    progress = Progress.read(last)
    progress.validation["1"] = {"validation/score": 1e9}
    progress.write(last)
    assert find_checkpoint("run").name == "step-000001"
    assert finished("--train.keep", "last").status == 0
    assert find_checkpoint("run") == last


def test_an_index_is_overwritten_only_by_a_whole_one(finished, cli, monkeypatch):
    def interrupted(*arguments, encode=indexing._encode):
        yield next(encode(*arguments))
        raise KeyboardInterrupt

    assert cli("embed", "run", "clips", "--out", "index").status == 0
    before = contents("index")
    monkeypatch.setattr(indexing, "_encode", interrupted)
    assert cli("embed", "start", "clips", "--out", "index", "--overwrite").status == 130
    assert contents("index") == before


def test_a_damaged_checkpoint_is_named(finished, cli):
    flip_bytes("run/checkpoints/step-000002/trained.safetensors")
    assert "trained.safetensors has changed" in cli("export", "run", "--out", "model").err
    Path("run/checkpoints/step-000002/progress.json").write_text("{}")
    assert (outcome := finished()).status == 2 and "step-000002/progress.json" in outcome.err


def test_a_repaired_test_video_is_scored(finished):
    video = Path("clips", read_rows("test.jsonl")[0]["video"])
    (video,) = video.parent.glob(f"{video.stem}.*")
    whole = video.read_bytes()
    video.write_bytes(bytes(len(whole)))
    assert finished().status == 0 and metrics()["verbs"]["protocol"]["clips_found"] == 3
    video.write_bytes(whole)
    assert finished().status == 0 and metrics()["verbs"]["protocol"]["clips_found"] == 4


def test_other_starting_weights_are_noticed(finished):
    Path("start/notes.txt").write_text("mine")
    assert finished().status == 0
    flip_bytes("start/model.safetensors")
    assert (outcome := finished()).status == 2 and "start has other content" in outcome.err


def test_an_edit_in_the_middle_of_a_training_video_is_noticed(finished, monkeypatch):
    video = Path("clips/train-00000.mp4")
    padding = (100_008).to_bytes(4, "big") + b"free" + bytes(100_000)
    video.write_bytes(video.read_bytes() + padding)
    assert finished("--overwrite").status == 0
    flip_bytes(video)
    assert (outcome := finished()).status == 2 and "other clips or captions" in outcome.err


def test_a_finished_run_refuses_other_training_ids(fresh):
    rows = read_rows("train.jsonl")
    write_rows("a.jsonl", rows[:6])
    write_rows("b.jsonl", rows[2:])
    assert fresh("--data.dataset", "ds", "--data.train_ids", "a.jsonl").status == 0
    before = contents("run")
    refused = fresh("--data.dataset", "ds", "--data.train_ids", "b.jsonl")
    assert refused.status == 2 and "data.train_ids" in refused.err and contents("run") == before
    assert fresh("--data.dataset", "ds", "--data.train_ids", shutil.copy("a.jsonl", "c.jsonl")).status == 0


def test_a_run_without_its_dataset_refuses_other_clips_and_then_takes_its_own(finished):
    shutil.rmtree("run/dataset")
    write_rows("fewer.jsonl", read_rows("train.jsonl")[1:])
    recorded = contents("run/recipe.resolved.yaml")
    assert "other clips" in finished("--data.annotations", "fewer.jsonl").err
    assert contents("run/recipe.resolved.yaml") == recorded
    assert finished().err.count("is up to date") == 2
    assert str(Path.cwd()) in Path("run/recipe.resolved.yaml").read_text()


def test_a_run_keeps_to_its_negatives(project, tmp_path, cli):
    train = ["train", project / "recipe.yaml", "--out", tmp_path / "run", "--train.max_steps", 1]
    assert cli(*train).status == 0
    assert "negatives.chat.temperature: 0.0 -> 0.5" in cli(*train, "--negatives.chat.temperature", 0.5).err
    assert cli(*train, "--negatives.chat.concurrency", 2).status == 0

    dataset = shutil.copytree(project / "dataset", tmp_path / "dataset")
    before = contents(*dataset.glob("negatives-*"))
    for shard in dataset.glob("negatives-*.tar"):
        flip_bytes(shard)
    assert "written again" in cli(*train, "--data.dataset", dataset, "--overwrite").err
    assert sum(contents(*dataset.glob("negatives-*"))[path] == before[path] for path in before) >= 2


def test_a_run_loads_its_models_and_reads_its_annotations_as_rarely_as_it_can(fresh, monkeypatch):
    calls = Counter()
    for module, name in [(loading, "_load"), (reader, "parse")]:
        original = getattr(module, name)

        def counted(source, *rest, original=original, **options):
            calls[Path(source).name.split(".")[0] or "export"] += 1
            return original(source, *rest, **options)

        monkeypatch.setattr(module, name, counted)
    assert fresh("--data.test.verbs", "test.jsonl").status == 0
    # The starting model before training and after it, and the export as its own check.
    assert calls == {"train": 1, "test": 1, "start": 2, "export": 1}


def test_a_large_file_is_read_again_only_once_it_is_touched(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(fingerprints, "REMEMBERED_FROM_BYTES", 1)
    weights = tiny_folder(tmp_path / "model") / "model.safetensors"
    first = fingerprints.content_digest([weights])
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "file_digest", None)
        assert fingerprints.content_digest([weights]) == first
    flip_bytes(weights)
    assert fingerprints.content_digest([weights]) != first

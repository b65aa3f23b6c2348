"""No tool loses a file, uses a stale or damaged one, trains on a test video, or drops one uncounted."""

import json
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from feint.cli import main
from feint.data.video.writer import write_video
from tests.tiny import tiny_folder

TRAIN = {
    "segment": "segment train labels.csv --videos long --size 32 --steps 0 --rounds 10 --window 1 "
    "--cache cache",
    "temporal": "temporal train classes --size 32 --steps 1 --validation 0.3 --cache cache",
    "motion": "motion train classes --size 32 --snippets 1 --epochs 1 --batch-size 2 --cache cache "
    "--architecture single-frame",
}
USE = {
    "segment": "segment predict segment long/kitchen/a.mp4 --cache cache",
    "temporal": "temporal search temporal classes --like classes/red/0.mp4 --cache cache",
    "motion": "motion predict motion classes/red/0.mp4",
}
TOOLS = list(TRAIN)
COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200)}


def paint(path, *colours, shade=0):
    frames = [
        np.full((32, 32, 3), COLOURS[name], np.uint8) + shade + n for name in colours for n in range(16)
    ]
    write_video(Path(path), frames)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        # A real network of 0.4 MB, so that the folders are quick to copy and compare.
        patch.setattr("feint.tools.backbone.timm_network", small_network)
        patch.setattr("feint.tools.motion.networks.timm_network", small_network)
        rows = ["video,start,end,label"]
        for shade, name in enumerate("abc"):
            paint(f"long/kitchen/{name}.mp4", "red", "blue", shade=shade)
            rows += [f"kitchen/{name}.mp4,0,2,red", f"kitchen/{name}.mp4,2,4,blue"]
            for colour in COLOURS:
                paint(f"classes/{colour}/{shade}.mp4", colour, shade=9 * shade)
        Path("labels.csv").write_text("\n".join(rows) + "\n")
        for tool, command in TRAIN.items():
            assert main([*command.split(), "--out", tool]) == 0
        patch.chdir(folder.parent)
        yield folder


def small_network(name, pretrained, **options):
    import timm

    from feint.models.initialisation import seeded

    with seeded():
        return timm.create_model("test_resnet", num_classes=0, **options)


@pytest.fixture
def feint(cli, trained, tmp_path, monkeypatch):
    """Run a command in a copy of the project, which has thus been moved."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "moved"))
    return lambda command: cli(*command.split())


@pytest.mark.parametrize("tool", TOOLS)
def test_overwrite_replaces_no_input_and_nothing_of_another_kind(feint, tool):
    tiny_folder("video-text")
    before = contents()
    for target in {"video-text", "long", "classes", "labels.csv", ".", *TOOLS} - {tool}:
        assert feint(f"{TRAIN[tool]} --out {target} --overwrite").status == 2, target
    for target in (f"{tool}/{tool}.json", f"new/{tool}.json"):
        assert feint(f"{TRAIN[tool]} --out {Path(target).parent} --overwrite --json {target}").status == 2
    assert contents() == before


@pytest.mark.parametrize("tool", TOOLS)
def test_a_damaged_model_is_named_and_can_be_replaced_with_the_users_files_kept(feint, tool):
    answer = feint(USE[tool])
    Path(tool, "LICENSE").write_text("mine")
    for file in sorted(set(Path(tool).iterdir()) - {Path(tool, "LICENSE"), Path(tool, "metrics.json")}):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        outcome = feint(USE[tool])
        assert outcome.status == 2 and file.name in outcome.err
        file.write_bytes(whole)
    Path(tool, f"{tool}.json").write_text("")
    assert feint(f"{TRAIN[tool]} --out {tool} --overwrite").status == 0
    assert feint(USE[tool])[:2] == (0, answer.out) and Path(tool, "LICENSE").read_text() == "mine"


@pytest.mark.parametrize("tool", TOOLS)
def test_a_failed_write_names_the_place_and_keeps_the_old_model(feint, tool):
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        outcome = feint(f"{TRAIN[tool]} --out {tool} --overwrite --seed 1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert outcome.status == 2 and f"Cannot write {Path(tool).resolve()}" in outcome.err
    assert contents() == before


@pytest.mark.parametrize("tool", TOOLS)
def test_a_damaged_cache_is_rebuilt_and_trains_the_same_model(feint, tool):
    assert feint(f"{TRAIN[tool]} --out first").status == 0
    for number, file in enumerate(sorted(Path("cache").rglob("*.safetensors"))):
        whole = file.read_bytes()
        file.write_bytes(whole[:-64] + b"\x7f" * 64 * (number % 2))
    assert feint(f"{TRAIN[tool]} --out second").status == 0
    assert list(contents("first").values()) == [
        Path("second", path.name).read_bytes() for path in contents("first")
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_moved_project_encodes_nothing_again(feint, tool):
    before = contents("cache")
    assert feint(f"{TRAIN[tool]} --out new").status == 0
    assert contents("cache") == before


def test_a_replaced_video_is_encoded_again(feint):
    assert feint(USE["segment"]).out.splitlines()[1].split(",")[3] == "red"
    paint("long/kitchen/a.mp4", "blue", "red")
    assert feint(USE["segment"]).out.splitlines()[1].split(",")[3] == "blue"


@pytest.mark.parametrize("alias", ["a", "KITCHEN/A.mp4", "link.mp4"])
def test_a_test_video_is_not_trained_on_under_another_name(feint, alias):
    Path("long/link.mp4").symlink_to("kitchen/a.mp4")
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace("kitchen/a.mp4,2", f"{alias},2"))
    Path("test.txt").write_text(alias)
    assert feint(f"{TRAIN['segment']} --out new --test-ids test.txt --json figures.json").status == 0
    figures = json.loads(Path("figures.json").read_text())
    assert figures["videos"]["test"] == ["kitchen/a"] and figures["test"]["f1"]["0.5"] == 100
    assert sorted(figures["videos"]["training"] + figures["videos"]["validation"]) == [
        "kitchen/b",
        "kitchen/c",
    ]


def test_lists_and_predictions_find_a_video_with_or_without_its_folder(feint):
    Path("test.txt").write_text("a")
    assert "On 1 test videos" in feint(f"{TRAIN['segment']} --out new --test-ids test.txt").out
    assert feint(f"{USE['segment']} --out a.csv").status == 0
    assert "100.0" in feint("segment score labels.csv a.csv --ids test.txt").out
    Path("two.csv").write_text("video,start,end,label\nday1/a,0,4,red\nday2/a,0,4,red\n")
    assert "no prediction for day1/a" in feint("segment score two.csv a.csv").err


def test_rows_marked_test_are_scored_and_not_trained_on(feint):
    header, *rows = Path("labels.csv").read_text().splitlines()
    marks = ["train", "Test", "train", "train", "", ""]
    Path("labels.csv").write_text(
        "\n".join(map(",".join, zip([header, *rows], ["split", *marks], strict=True)))
    )
    outcome = feint(f"{TRAIN['segment']} --out new")
    assert (
        "1 to train on, 1 to validate on, 1 to test on" in outcome.err and "On 1 test videos" in outcome.out
    )
    clips = [f"{colour}/{n},{colour},{'test' * (n == 0)}" for colour in COLOURS for n in range(3)]
    Path("clips.csv").write_text("\n".join(["video,label,split", *clips]))
    assert feint(TRAIN["motion"].replace("classes", "clips.csv --videos classes --out marked")).status == 0
    counts = json.loads(Path("marked/metrics.json").read_text())["clips"]
    assert counts == {"train": 2, "validation": 2, "test": 2}


def test_motion_refuses_a_test_clip_that_links_to_a_training_clip(feint):
    Path("test/red").mkdir(parents=True)
    Path("test/red/new.mp4").symlink_to(Path("classes/red/1.mp4").resolve())
    assert "and a test clip" in feint(f"{TRAIN['motion']} --out new --test test").err


def test_whatever_is_left_out_is_counted(feint):
    paint("long/unlabelled.mp4", "red")
    assert "Left out 1 of 4 videos, such as long/unlabelled.mp4" in feint(f"{TRAIN['segment']} --out a").err
    Path("classes/red/broken.mp4").write_text("no video")
    for tool in ("temporal", "motion"):
        assert (
            "Left out 1 of 7 videos.\nCannot read classes/red/broken"
            in feint(f"{TRAIN[tool]} --out {tool}2").err
        )
    assert "1 of 7 videos have no class" in feint("motion predict motion classes").err
    Path("some.csv").write_text("video,label\nred/0,r\nred/1,r\nblue/0,b\nred/broken,r\n")
    assert "3 videos with no label, and 1 labels with no" in feint(f"{USE['temporal']} --labels some.csv").err


@pytest.mark.parametrize(
    ("tool", "option"),
    [
        *(("segment", option) for option in ("frames", "size", "fps")),
        *(("temporal", option) for option in ("size", "negatives", "neighbours", "batch-size")),
        *(("motion", option) for option in ("size", "snippets", "batch-size")),
    ],
)
def test_absurd_sizes_are_refused(cli, tmp_path, tool, option):
    outcome = cli(*TRAIN[tool].split(), "--out", tmp_path / "model", f"--{option}", 100_000_000)
    assert outcome.status == 2 and option.replace("-", "_") in outcome.err and "must be" in outcome.err


def test_names_that_are_not_unicode_are_written(feint):
    name = "caf\udce9"
    Path("classes/red").rename(f"classes/{name}")
    Path("long/kitchen/a.mp4").rename(f"long/{name}.mp4")
    for command in [
        f"{TRAIN['motion']} --out new --json motion.json",
        "motion predict new classes/blue",
        "segment predict segment long --out all.csv --out all.json --out all.png --out each",
        "temporal search temporal classes --labels classes --picture map.png --cache cache",
    ]:
        assert feint(command).status == 0, command


def test_each_output_can_be_written_again_but_replaces_no_file_of_the_users(feint):
    commands = {
        "segment predict segment long/kitchen/a.mp4 --out": ["csv", "json", "vtt", "png"],
        f"{USE['temporal']} --picture": ["png"],
        "motion flow classes/red/0.mp4 --cache cache --out": ["mp4"],
        "motion flow classes/red/0.mp4 --cache cache --array": ["npy"],
    }
    for command, suffixes in commands.items():
        for suffix in suffixes:
            assert [feint(f"{command} out.{suffix} --overwrite").status for _ in range(2)] == [0, 0]
            Path(f"mine.{suffix}").write_text("mine")
            assert feint(f"{command} mine.{suffix} --overwrite").status == 2
            assert Path(f"mine.{suffix}").read_text() == "mine"

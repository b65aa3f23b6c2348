"""A user's folder that runs in a second or two, to be edited, damaged and moved."""

import json
import shutil
from pathlib import Path

import yaml

from feint.data.rendered import random_scenes, write_scenes
from feint.files import file_digest
from tests.tiny import tiny_folder

RECIPE = {
    "out": "run",
    "model": "start",
    "data": {
        "annotations": "train.jsonl",
        "videos": "clips",
        "validation": 0.25,
        "prepare": {"frames": 4, "size": 32, "max_unreadable": 0.2},
    },
    "train": {"objective": "contrastive", "batch_size": 4, "max_steps": 2, "learning_rate": 1e-3},
    "eval": {"sensitivity_captions": 0, "frame_controls": False},
}


def write_project(folder):
    scenes = random_scenes(12, seed=0)
    write_scenes(folder / "train.jsonl", folder / "clips", scenes[:8])
    write_scenes(folder / "test.jsonl", folder / "clips", scenes[8:], questions=True)
    tiny_folder(folder / "start")
    (folder / "r.yaml").write_text(yaml.safe_dump(RECIPE))
    return folder


def read_rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def edit_caption(name="train.jsonl"):
    first, *rest = read_rows(name)
    write_rows(name, [first | {"caption": first["caption"] + " again"}, *rest])


def flip_bytes(name, at=0.5):
    """Change a file and keep its size and date. A second call undoes it."""
    path, dated = Path(name), Path(name).with_name(".dated")
    content = bytearray(path.read_bytes())
    span = slice(int(at * len(content)), int(at * len(content)) + 64)
    content[span] = bytes(byte ^ 0x01 for byte in content[span])
    shutil.copy2(path, dated)
    path.write_bytes(content)
    shutil.copystat(dated, path)
    dated.unlink()


def cut_short(name, share=0.5):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])


def contents(*names):
    """By path, the digest of every visible file at or below these."""
    paths = [path for name in map(Path, names) for path in [name, *name.rglob("[!.]*")]]
    return {path: file_digest(path) for path in paths if path.is_file() and ".replacement" not in path.parts}


def metrics(run="run"):
    return json.loads(Path(run, "metrics.json").read_text())

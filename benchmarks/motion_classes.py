"""Accuracy and time of `feint motion train`, under its defaults, on clips it has not seen.

python benchmarks/motion_classes.py weizmann FOLDER [options of feint motion train]
python benchmarks/motion_classes.py directions SEED [options]
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from feint.cli import main
from feint.data.video.writer import write_video

DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
PEOPLE_FOLDS = ((1, 2, 3), (4, 5, 6), (7, 8, 9))


def gliding_disc(direction: tuple[int, int], random: np.random.Generator, size: int = 96) -> np.ndarray:
    """A disc on plain or mottled ground. It wraps round the edges, so that no position hints at its way."""
    cells = random.choice([1, 12])
    ground = np.array(
        Image.fromarray(random.integers(0, 130, (cells, cells, 3), np.uint8)).resize((size, size))
    )
    colour, radius = random.integers(150, 256, 3), size * random.uniform(0.08, 0.16)
    start, speed = random.uniform(0, size, 2), size * random.uniform(0.01, 0.025)
    frames = []
    for step in range(24):
        centre = start + step * speed * np.array(direction)
        offsets = (np.indices((size, size))[::-1] - centre[:, None, None] + size / 2) % size - size / 2
        cover = np.clip(radius - np.hypot(*offsets), 0, 1)[..., None]
        frames.append((cover * colour + (1 - cover) * ground).astype(np.uint8))
    return np.stack(frames)


def write_directions(folder: Path, count: int, seed: int, size: int = 96) -> None:
    random = np.random.default_rng(seed)
    for name, direction in DIRECTIONS.items():
        for number in range(count):
            write_video(folder / name / f"{number}.mp4", gliding_disc(direction, random, size), 12)


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def train(source: Path, test: Path, out: Path, options: list[str]) -> dict[str, dict[str, float]]:
    started = cpu_seconds()
    if main(["motion", "train", str(source), "--test", str(test), "--out", str(out), *options]):
        sys.exit(1)
    print(f"{cpu_seconds() - started:.0f} s of CPU time\n")
    return json.loads((out / "metrics.json").read_text())["accuracy"]


def weizmann(videos: Path, scratch: Path, options: list[str]) -> None:
    """Three folds by person, so that every clip is tested once."""
    names = [path.relative_to(videos).as_posix() for path in sorted(videos.glob("*/*.mp4"))]
    folds = []
    for people in PEOPLE_FOLDS:
        tested = [name for name in names if any(f"person{person:02d}" in name for person in people)]
        (scratch / "test.txt").write_text("\n".join(tested))
        (scratch / "train.txt").write_text("\n".join(name for name in names if name not in tested))
        out = scratch / f"model{people[0]}"
        folds.append(
            train(scratch / "train.txt", scratch / "test.txt", out, ["--videos", str(videos), *options])
        )
    for name in folds[0]:
        print(f"{name}: {np.mean([fold[name]['test'] for fold in folds]):.1f}% of {len(names)} clips")


def directions(seed: int, scratch: Path, options: list[str]) -> None:
    write_directions(scratch / "train", 16, seed)
    write_directions(scratch / "test", 25, seed + 1)
    train(scratch / "train", scratch / "test", scratch / "model", options)


if __name__ == "__main__":
    task, argument, *rest = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        if task == "weizmann":
            weizmann(Path(argument), Path(folder), rest)
        else:
            directions(int(argument), Path(folder), rest)

"""How often measured answers are right, on clips altered in known ways and on rendered pairs.

python benchmarks/diff_motion.py DATA development|test

DATA holds actions/weizmann and msrvtt/clips. The two sets share no person, clip or seed.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from feint.data.video.writer import write_video
from feint.tools.diff.footage import Footage
from feint.tools.diff.measures import compare
from feint.tools.motion.playback import frame_rate

Take = tuple[np.ndarray, float]
"""Frames and their rate."""
Case = tuple[str, Take, Take, dict[str, int]]
"""A name, two takes, and for each quantity whether the first has more (1), as much (0) or less."""


def altered(name: str, path: Path, random: np.random.Generator, is_bend: bool = False) -> Iterator[Case]:
    footage = Footage.open(path)
    frames = np.stack(list(footage.frames(range(len(footage.kept)), 128)))[:60]
    frames = frames[:, : frames.shape[1] // 2 * 2, : frames.shape[2] // 2 * 2]
    rate, total = frame_rate(footage.edges), len(frames)
    original, factor = (frames, rate), random.choice([1.5, 2])
    faster = {"speed": 1, "duration": -1}
    yield f"{name}, played faster", (frames, rate * factor), original, faster | {"range": 0}
    yield f"{name}, frames dropped", (frames[np.arange(0, total, factor).astype(int)], rate), original, faster
    yield (
        f"{name}, frames repeated",
        original,
        (frames[np.arange(0, total, 1 / factor).astype(int)], rate),
        faster,
    )
    held = np.sort(np.r_[np.arange(total), [random.integers(total // 3, 2 * total // 3)] * (total // 2)])
    yield f"{name}, paused", (frames[held], rate), original, {"duration": 1, "pause": 1, "speed": 0}
    shorter = {"duration": -1, "distance": -1} | ({"range": -1} if is_bend else {})
    yield f"{name}, cut", (frames[: total // (4 if is_bend else 2)], rate), original, shorter


def rendered(random: np.random.Generator) -> Iterator[Case]:
    """Each take has its own colours, ground, size of ball and starting point."""
    rate, angle = random.choice([8, 12, 25]), random.choice([0, np.pi / 2, np.pi / 4])

    def take(reach: float, seconds: float, swings: int = 0) -> Take:
        cells = random.choice([1, 16])
        ground = np.array(
            Image.fromarray(random.integers(0, 130, (cells, cells, 3), np.uint8)).resize((128, 128))
        )
        colour, radius, start = random.integers(150, 256, 3), random.uniform(6, 14), random.uniform(16, 26, 2)
        progress = np.clip((np.arange(round(3 * rate)) / rate - 0.25) / seconds, 0, 1)
        along = reach * (np.sin(np.pi * swings * progress) ** 2 if swings else progress)
        frames = []
        for centre in start + along[:, None] * [np.sin(angle), np.cos(angle)]:
            cover = np.clip(radius - np.hypot(*(np.indices((128, 128)) - centre[:, None, None])), 0, 1)[
                ..., None
            ]
            frames.append((cover * colour + (1 - cover) * ground).astype(np.uint8))
        return np.stack(frames), rate

    factor, reach = random.uniform(1.5, 2.5), random.uniform(60, 85)
    yield (
        "rendered, faster",
        take(reach, 2.4 / factor),
        take(reach, 2.4),
        {"speed": 1, "duration": -1, "range": 0},
    )
    farther = {"range": 1, "distance": 1, "speed": 1, "duration": 0}
    yield "rendered, farther", take(reach, 2), take(reach / factor, 2), farther
    yield (
        "rendered, longer",
        take(reach, 2.4),
        take(reach / factor, 2.4 / factor),
        farther | {"speed": 0, "duration": 1},
    )
    yield (
        "rendered, wider swings",
        take(reach / 2, 2.4, 2),
        take(reach / 2 / factor, 2.4, 2),
        {"range": 1, "speed": 1},
    )


def cases(data: Path, side: str) -> Iterator[Case]:
    is_test = side == "test"
    random = np.random.default_rng(int(is_test))
    for person in (4, 6, 8) if is_test else (1, 2):
        for path in sorted(data.glob(f"actions/weizmann/*/person{person:02d}_*[!r].mp4")):
            yield from altered("Weizmann", path, random, "bend" in path.name)
    for path in sorted(data.glob("msrvtt/clips/*.mp4"))[50 * is_test :: 100][: 10 if is_test else 6]:
        yield from altered("MSR-VTT", path, random)
    for _ in range(12):
        yield from rendered(random)


def main(data: Path, side: str, scratch: Path) -> None:
    right, opened, names = defaultdict(list), {}, count()

    def measured(take: Take) -> dict[str, float]:
        if id(take) not in opened:
            write_video(path := scratch / f"{next(names)}.mp4", *take)
            opened[id(take)] = take, Footage.open(path).motion.values()
        return opened[id(take)][1]

    for name, first, second, truths in cases(data, side):
        values = [measured(take) for take in (first, second)]
        for quantity, truth in truths.items():
            correct = compare(quantity, values[0][quantity], values[1][quantity]) == truth
            right[name].append(correct)
            right["all that differ" if truth else "all that are equal"].append(correct)
            if not correct:
                print(
                    f"wrong: {name}, {quantity}: {values[0][quantity]:.2f}, {values[1][quantity]:.2f}",
                    file=sys.stderr,
                )
    for name, results in sorted(right.items()):
        print(f"{name:<28} {sum(results):>4} of {len(results):<4} {100 * np.mean(results):5.1f}%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2], Path(folder))

"""`feint segment` on Weizmann clips joined into long videos, tested on people it never saw.

Usage: python benchmarks/segment_weizmann.py WEIZMANN WORK [options of `segment train`]

Defaults were chosen with people 1 to 5 alone. Each of the others is tested by a model of the other eight.
"""

import json
import random
import sys
from itertools import pairwise
from pathlib import Path

import av
import numpy as np

from feint.cli import main
from feint.data.video.writer import write_video
from feint.tools.segment.segment_scores import table

FPS = 25
ORDERS = 2
PEOPLE, TESTED = "123456789", "6789"


def read_clip(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def joined(weizmann, person, number, videos):
    """Write one person's eight clips, in an order that never repeats an action, and return their rows."""
    clips, shuffler = sorted(weizmann.glob(f"*/person0{person}_*.mp4")), random.Random(f"{person} {number}")
    while any(a.parent == b.parent for a, b in pairwise(clips)):
        shuffler.shuffle(clips)
    name, frames, rows = f"person{person}-{number}", [], []
    for clip in clips:
        start = len(frames)
        frames += read_clip(clip)
        rows.append(f"{name},{start / FPS},{len(frames) / FPS},{clip.parent.name},{person}\n")
    if not (videos / f"{name}.mp4").exists():
        write_video(videos / f"{name}.mp4", frames, FPS)
    return rows


def write_videos(weizmann, work, people):
    rows = [
        row
        for person in people
        for n in range(ORDERS)
        for row in joined(weizmann, person, n, work / "videos")
    ]
    (work / "labels.csv").write_text("video,start,end,label,person\n" + "".join(rows))


def train(work, *options):
    places = {"--videos": "videos", "--out": "model", "--cache": "cache", "--json": "figures.json"}
    paths = [word for option, name in places.items() for word in (option, str(work / name))]
    if status := main(["segment", "train", str(work / "labels.csv"), *paths, "--overwrite", *options]):
        sys.exit(status)
    return json.loads((work / "figures.json").read_text())


def pooled(folds):
    """F1 from the folds' summed counts, with the mean of their edit scores and accuracies."""
    counts = {
        key: np.sum([list(fold["counts"][key].values()) for fold in folds], 0) for key in folds[0]["f1"]
    }
    means = {name: np.mean([fold[name] for fold in folds]) for name in ("edit", "accuracy")}
    return {"f1": {key: 200 * tp / (2 * tp + fp + fn) for key, (tp, fp, fn) in counts.items()}, **means}


if __name__ == "__main__":
    work, results = Path(sys.argv[2]), []
    write_videos(Path(sys.argv[1]), work, PEOPLE)
    for person in TESTED:
        (work / "test.txt").write_text("".join(f"person{person}-{n}\n" for n in range(ORDERS)))
        figures = train(work, "--test-ids", str(work / "test.txt"), "--ablate", *sys.argv[3:])
        results.append(figures["ablation"] | {"default": figures["test"]})
    everyone = {name: pooled([rows[name] for rows in results]) for name in results[0]}
    print(f"\nAll tested people:\n{table(everyone)}")

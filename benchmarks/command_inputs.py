"""The inputs on which every command is timed, at any scale."""

import json
import shutil
from pathlib import Path

import numpy as np

from feint.data.rendered import random_scenes
from feint.data.video.writer import write_video

CLIPS, CAPTIONS_PER_CLIP, QUESTIONS = 20, 5, 1000
SCENE_SECONDS, RATE, SIDE = 2, 25, 224


def write_inputs(msrvtt: Path, folder: Path, scale: int) -> None:
    """Real clips and captions for the main job, and rendered footage where labels or length are needed."""
    (folder / "clips").mkdir(parents=True)
    rows = [json.loads(line) for line in (msrvtt / "captions.jsonl").read_text().splitlines()]
    pairs = [json.loads(line) for line in (msrvtt / "vitatecs.jsonl").read_text().splitlines()]
    asked = {pair["video"]: pair for pair in pairs}
    chosen = [row for row in rows if row["video"] in asked][-CLIPS * scale :]
    for row in chosen:
        shutil.copy(msrvtt / f"clips/{row['video']}.mp4", folder / "clips")
    captions = [{"video": row["video"], "captions": row["captions"][:CAPTIONS_PER_CLIP]} for row in chosen]
    _write_lines(folder / "clips.jsonl", captions)
    _write_lines(folder / "questions.jsonl", [asked[row["video"]] for row in chosen])
    many = [pairs[n % len(pairs)] | {"video": f"v{n // 2}"} for n in range(QUESTIONS * scale)]
    _write_lines(folder / "many.jsonl", many)
    np.save(folder / "scores.npy", np.random.default_rng(0).random((len(many), 2)))

    labels = []
    for number in range(3):
        scenes = random_scenes(6 * scale, seed=number)
        frames = (frame for scene in scenes for frame in scene.frames(SCENE_SECONDS * RATE, SIDE))
        write_video(folder / f"long/{number}.mp4", frames, RATE)
        for place, scene in enumerate(scenes):
            span = {"start": SCENE_SECONDS * place, "end": SCENE_SECONDS * (place + 1)}
            labels.append({"video": str(number), **span, "label": scene.action})
    _write_lines(folder / "labels.jsonl", labels)
    for number, scene in enumerate(random_scenes(12 * scale, seed=3)):
        write_video(folder / f"classes/{scene.action}/{number}.mp4", scene.frames(16, 64))


def _write_lines(path: Path, rows: list[dict]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))

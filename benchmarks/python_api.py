"""The Python API on a small input and on ten times as much, beside transformers and PyAV.

    python -m benchmarks.python_api MSRVTT

The baseline is what X-CLIP's model card does, in batches: decode with PyAV, pass the frames through the
processor, and pad texts to the longest of 256. Times are wall seconds on all cores, in a plain process.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import torch
from more_itertools import chunked
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

import feint
from benchmarks.data_speed import render_720p

MODEL = "microsoft/xclip-base-patch32"
LOADS = {
    "feint": f"import feint; feint.load({MODEL!r}).encode_text(['a dog'])",
    "baseline": f"""
from transformers import AutoModel, AutoTokenizer
options = dict(pretrained_model_name_or_path={MODEL!r}, local_files_only=True)
tokens = AutoTokenizer.from_pretrained(**options)(['a dog'], return_tensors='pt')
AutoModel.from_pretrained(**options).get_text_features(**tokens)""",
}


def plain_frames(path, count=8):
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        wanted = set(((np.arange(count) + 0.5) * stream.frames / count).astype(int))
        frames = enumerate(container.decode(stream))
        return [frame.to_ndarray(format="rgb24") for number, frame in frames if number in wanted]


class Baseline:
    def __init__(self):
        self.model, self.tokenizer = AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
        self.processor = AutoImageProcessor.from_pretrained(MODEL)

    def encode_text(self, texts):
        for batch in chunked(texts, 256):
            self.model.get_text_features(**self.tokenizer(batch, padding=True, return_tensors="pt"))

    def encode_frames(self, frames):
        for batch in frames.split(2):
            self.model.get_video_features(pixel_values=batch)

    def encode_video(self, paths):
        for batch in chunked(paths, 2):
            clips = [plain_frames(path) for path in batch]
            self.encode_frames(self.processor(clips, return_tensors="pt").pixel_values)


def row(name, inputs, ours, theirs):
    """The best of two turns on each input."""
    cells = []
    for given in inputs:
        seconds = {ours: [], theirs: []}
        for job in [ours, theirs] * 2:
            began = time.perf_counter()
            job(given)
            seconds[job].append(time.perf_counter() - began)
        first, second = map(min, seconds.values())
        cells.append(f"{first:.2f} s, {second / first:.1f}×")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def fresh_process(name):
    return lambda _: subprocess.run([sys.executable, "-c", LOADS[name]], check=True, capture_output=True)


@torch.no_grad()
def main(msrvtt, work):
    rows = [json.loads(line) for line in (msrvtt / "captions.jsonl").read_text().splitlines()][-100:]
    captions = [caption for entry in rows for caption in entry["captions"]]
    small = [msrvtt / f"clips/{entry['video']}.mp4" for entry in rows]
    render_720p(work / "720p.mp4")
    large = [work / "720p.mp4"] * 20
    ours, theirs = feint.load(MODEL), Baseline()

    def read_frames(paths):
        return [feint.read_frames(path, 8) for path in paths]

    def read_plainly(paths):
        return [plain_frames(path) for path in paths]

    row("import, `load` and one text", [None], *map(fresh_process, LOADS))
    row("`encode_text`, 200 captions", [captions[:200], captions], ours.encode_text, theirs.encode_text)
    frames = torch.randn(20, 8, 3, 224, 224)
    row("`encode_frames`, 2 clips", [frames[:2], frames], ours.encode_frames, theirs.encode_frames)
    for kind, paths in {"of MSR-VTT": small, "at 720p": large}.items():
        inputs = [paths[:2], paths[:20]]
        row(f"`encode_video`, 2 clips {kind}", inputs, ours.encode_video, theirs.encode_video)
        row(f"`read_frames`, 2 clips {kind}", inputs, read_frames, read_plainly)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))

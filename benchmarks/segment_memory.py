"""Peak memory of `feint segment predict` as the video grows to an hour.

Usage: python benchmarks/segment_memory.py WEIZMANN WORK

The encoder takes 64 pixels, the least at which a frame has its four tokens.
"""

import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

from segment_weizmann import read_clip, train, write_videos

from feint.data.video.writer import write_video

FPS = 5
MINUTES = (10, 60)

# Linux's own high-water mark, since `ru_maxrss` would start at this process's.
PREDICT = """
import pathlib, re, sys
from feint.cli import run
sys.argv[1:] = ["segment", "predict", *sys.argv[1:], "--overwrite"]
assert run() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def peak_megabytes(model, video):
    command = [sys.executable, "-c", PREDICT, model, video, "--out", video.with_suffix(".csv")]
    return int(subprocess.check_output(command)) / 1024


if __name__ == "__main__":
    work = Path(sys.argv[2])
    write_videos(Path(sys.argv[1]), work, "12")
    train(work, "--size", "64", "--steps", "20")
    frames = read_clip(work / "videos" / "person1-0.mp4")[:: 25 // FPS]
    for minutes in MINUTES:
        video = work / f"{minutes}.mp4"
        write_video(video, islice(cycle(frames), 60 * FPS * minutes), FPS)
        print(f"{minutes} minutes: peak {peak_megabytes(work / 'model', video):.0f} MB")

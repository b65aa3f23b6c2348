"""Peak memory of `feint segment predict` as the video grows to an hour.

Usage: python benchmarks/segment_memory.py WEIZMANN WORK

The encoder takes 64 pixels, the least at which a frame has its four tokens.
"""

import os
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

from segment_weizmann import read_clip, train, write_videos

from feint.data.rendered import write_video

FPS = 5
MINUTES = (10, 60)

if __name__ == "__main__":
    work = Path(sys.argv[2])
    write_videos(Path(sys.argv[1]), work, "12")
    train(work, "--size", "64", "--steps", "20")
    frames = read_clip(work / "videos" / "person1-0.mp4")[:: 25 // FPS]
    for minutes in MINUTES:
        video = work / f"{minutes}.mp4"
        write_video(video, islice(cycle(frames), 60 * FPS * minutes), FPS)
        command = [sys.executable, "-m", "feint", "segment", "predict", work / "model", video]
        with (work / f"{minutes}.csv").open("w") as out:
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        if status:
            sys.exit("Prediction failed.")
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{minutes} minutes: peak {usage.ru_maxrss / 1024:.0f} MB, {seconds:.0f} s of CPU time")

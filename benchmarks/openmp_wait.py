"""Training steps of a small model on two threads, under each way for OpenMP's idle threads to wait.

python -m benchmarks.openmp_wait [--busy]     --busy keeps one of the two cores occupied meanwhile
"""

import os
import statistics
import subprocess
import sys
import time

POLICIES = {"OpenMP's default": {}, "passive": {"OMP_WAIT_POLICY": "passive"}, "feint": {"TUNE": "1"}}
SECONDS, ROUNDS = 2, 3


def step_seconds():
    if "TUNE" in os.environ:
        from feint.process import shorten_spinning

        shorten_spinning()
    import torch

    from feint.models.backbones.internvideo import Sizes
    from feint.models.backbones.scratch import random_internvideo

    sizes = Sizes(size=32, patch=8, width=64, layers=2, global_blocks=2, text_width=16, vocabulary=9)
    model, frames = random_internvideo(sizes).train(), torch.randn(32, 4, 3, 32, 32)
    ends = []
    while len(ends) < 3 or ends[-1] - ends[0] < SECONDS:
        model.embed_frames(frames).sum().backward()
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name} | {
        "OMP_NUM_THREADS": "2"
    }
    busy = "--busy" in sys.argv and subprocess.Popen([sys.executable, "-c", "while True: pass"])
    seconds = {name: [] for name in POLICIES}
    try:
        for _ in range(ROUNDS):
            for name, variables in POLICIES.items():
                command = [sys.executable, "-m", __spec__.name, "--step"]
                seconds[name].append(float(subprocess.check_output(command, env=plain | variables)))
    finally:
        if busy:
            busy.kill()
    for name, times in seconds.items():
        print(f"{name}: {1000 * statistics.median(times):.1f} ms a step")


if __name__ == "__main__":
    print(step_seconds()) if "--step" in sys.argv else main()

"""Every command, as a user runs it, on a small input and on ten times as much.

    python -m benchmarks.commands MSRVTT WORK [--scales 1 10] [--only NAME...]

Each runs in a fresh process with all the cores, on models that are already downloaded. Later commands
read what earlier ones left in WORK.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.command_inputs import write_inputs
from feint.files import remove

MODEL = "microsoft/xclip-base-patch32"
RECIPE = "xclip-cpu --data.annotations clips.jsonl --data.videos clips --data.dataset dataset --out run"
ASKED = "questions.jsonl --videos clips"
COMMANDS = {  # the command, and what it leaves behind
    "check": (f"check {RECIPE}", ""),
    "submit --dry-run": (f"submit {RECIPE} --dry-run", ""),
    "prepare": ("prepare clips.jsonl --videos clips --out dataset", "dataset"),
    "parse": ("parse many.jsonl", ""),
    "negatives": ("negatives dataset --count 5", ""),
    "audit": ("audit dataset --pairs {pairs} --judged {judged}", ""),
    "train": (f"train {RECIPE}", "run"),
    "run, after train": (f"run {RECIPE}", ""),
    "run, up to date": (f"run {RECIPE}", ""),
    "export": ("export run --out model", "model"),
    "eval": (f"eval model {ASKED}", ""),
    "eval --against": (f"eval model {ASKED} --against {MODEL} --report report.html", "report.html"),
    "score": ("score many.jsonl scores.npy", ""),
    "review": (f"review {ASKED}", "review.html review.clips"),
    "embed": ("embed model clips --out index", "index"),
    "search": ("search index 'a man sings'", ""),
    "rank": ("rank model long/0.mp4 'a ball rises' 'a ball falls'", ""),
    "segment train": ("segment train labels.jsonl --videos long --out segmenter", "segmenter"),
    "segment predict": ("segment predict segmenter long --out found.csv", "found.csv"),
    "segment score": ("segment score labels.jsonl found.csv", ""),
    "temporal train": ("temporal train clips --out embedder", "embedder"),
    "temporal search": ("temporal search embedder classes --labels classes", ""),
    "temporal order": ("temporal order embedder clips", ""),
    "motion flow": ("motion flow long/0.mp4 --out flow.mp4", "flow.mp4"),
    "motion train": ("motion train classes --out classifier --epochs 5", "classifier"),
    "motion predict": ("motion predict classifier classes", ""),
    "diff": ("diff long/0.mp4 long/1.mp4 --action moving --statement 'it moves faster'", ""),
}


def timed(command: str, folder: Path) -> str:
    """Wall seconds, and the peak memory of the command's largest process."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    environment.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    arguments = [sys.executable, "-m", "feint", *shlex.split(command)]
    with (folder / "commands.log").open("a") as log:
        print(f"$ feint {command}", file=log, flush=True)
        began = time.perf_counter()
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"feint {command} failed: see {log.name}")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msrvtt", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", choices=list(COMMANDS), default=list(COMMANDS))
    given = parser.parse_args()
    folders = {scale: given.work.resolve() / str(scale) for scale in given.scales}
    for scale, folder in folders.items():
        if not folder.exists():
            write_inputs(given.msrvtt, folder, scale)
        remove(folder / "cache")
    for name in given.only:
        command, outputs = COMMANDS[name]
        cells = []
        for scale, folder in folders.items():
            for output in outputs.split():
                remove(folder / output)
            cells.append(timed(command.format(pairs=100 * scale, judged=20 * scale), folder))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)

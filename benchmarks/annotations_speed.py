"""Seconds of CPU time to read a million rows, here and in another checkout of feint.

python benchmarks/annotations_speed.py [OTHER_CHECKOUT]
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

ROWS = 1_000_000
WORDS = "a the man woman dog robot opens closes lifts pours into from red small door cup box table".split()  # noqa: SIM905
TIMED = """
import resource, sys, time
from pathlib import Path
try:
    from feint.data.annotations.reader import group_by_clip, read_annotations
except ImportError:
    from feint.data.annotations import group_by_clip, read_annotations
started = time.process_time()
rows = read_annotations(Path(sys.argv[1]))
read = time.process_time()
samples = group_by_clip(rows)
print(read - started, time.process_time() - started, resource.getrusage(0).ru_maxrss / 2**20, len(samples))
"""


def write_tables(folder: Path) -> list[Path]:
    draw = random.Random(0)
    timed, whole = [], []
    for row in range(ROWS):
        start, caption = round(draw.uniform(0, 3000), 2), " ".join(draw.choices(WORDS, k=9))
        end = round(start + draw.uniform(1, 20), 2)
        timed.append({"video": f"day{row // 10:06d}.mp4", "caption": caption, "start": start, "end": end})
        whole.append({"video": f"clip{row:07d}", "caption": caption})
    for name, records in {"timed.csv": timed, "whole.csv": whole}.items():
        with (folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(records)
    (folder / "timed.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in timed))
    return sorted(folder.iterdir())


def main() -> None:
    checkouts = [Path(__file__).parents[1], *map(Path, sys.argv[1:])]
    with tempfile.TemporaryDirectory() as folder:
        for table in write_tables(Path(folder)):
            for checkout in checkouts:
                environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
                done = subprocess.run(
                    [sys.executable, "-c", TIMED, table],
                    env=environment,
                    cwd=folder,
                    capture_output=True,
                    check=True,
                )
                read, grouped, gigabytes, clips = map(float, done.stdout.split())
                figures = f"read {read:.1f} s, grouped {grouped:.1f} s, {gigabytes:.1f} GB, {clips:,.0f}"
                print(f"{table.name}, {checkout.resolve().name}: {figures} clips", flush=True)


if __name__ == "__main__":
    main()

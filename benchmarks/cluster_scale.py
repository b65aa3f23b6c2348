"""Start-up time and memory at ten million samples, on a simulated manifest.

python benchmarks/cluster_scale.py [SAMPLES]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from feint.config.data import DataConfig
from feint.data.sampler import Sampler
from feint.data.shards.dataset import Dataset
from feint.data.shards.shard_writer import FORMAT_VERSION, MANIFEST
from feint.data.splits import split_clips
from feint.files import write_json

CLIPS_PER_SHARD = 256
BATCH = 1024


def simulate(folder: Path, samples: int) -> None:
    """A real manifest and index, with an empty file for each shard."""
    index = np.zeros(samples, [("offset", "<i8"), ("video", "<i8"), ("split", "u1"), ("captions", "<u4")])
    index["video"], index["captions"] = np.random.default_rng(0).integers(1 << 63, size=samples), 1
    np.save(path := folder / "clips.index.npy", index)
    shards = []
    for first in range(0, samples, CLIPS_PER_SHARD):
        (shard := folder / f"clips-{len(shards):06d}.tar").touch()
        count = min(CLIPS_PER_SHARD, samples - first)
        shards.append({"file": shard.name, "samples": count, "bytes": 0, "sha256": "0" * 64})
    clips = {"index": {"file": path.name, "bytes": path.stat().st_size, "sha256": "0" * 64}, "shards": shards}
    head = {"format_version": FORMAT_VERSION, "digest": "", "settings": {}, "counts": {}, "left_out": []}
    write_json(folder / MANIFEST, head | {"clips": clips, "negatives": {}})


def measure(folder: Path) -> None:
    last = time.process_time()

    def report(what: str) -> None:
        nonlocal last
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{what:<44} {time.process_time() - last:6.2f} s of CPU, peak {peak:5.0f} MiB")
        last = time.process_time()

    report("before")
    dataset = Dataset(folder)
    report(f"open {len(dataset):,} samples")
    dataset.verify()
    report(f"check {dataset.shard_count:,} shards' sizes")
    splits = split_clips(dataset.index(), DataConfig(), {}, None)
    report("split by video")
    sampler = Sampler(splits.train, dataset.shard_starts, BATCH, window=64, seed=0)
    sampler.batch(1_000_000)
    report("continue at step 1,000,000")
    for step in range(100):
        sampler.batch(1_000_001 + step)
    report(f"100 more batches of {BATCH}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # In another process, so that its memory does not count.
        writer = multiprocessing.Process(
            target=simulate, args=(Path(name), int((sys.argv[1:] or [10**7])[0]))
        )
        writer.start()
        writer.join()
        measure(Path(name))

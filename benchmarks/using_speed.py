"""classify, embed, compare and the Python calls, on a small input and on ten times as much.

    python -m benchmarks.using_speed RUN CLASS_FOLDERS WORK [--only NAME...]

RUN is a finished run on labelled clips. Times are CPU seconds, with those of the decoders. Commands run in a
fresh process with empty caches; the rest are timed once their libraries are loaded.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import psutil

import feint
from feint.eval.classification import display, scoring
from feint.eval.figures import as_json
from feint.files import remove
from feint.records import Clip, Sample
from feint.search.index import Index, Origin, Video

CLIPS = 4
PLAIN = """
import sys, pathlib, av, numpy as np, torch
from transformers import AutoModel, AutoProcessor
name = "google/siglip2-base-patch16-224"
model, processor = (kind.from_pretrained(name, local_files_only=True) for kind in (AutoModel, AutoProcessor))
paths = sorted(pathlib.Path(sys.argv[1]).rglob("*.mp4"))
labels = processor(text=sorted({p.parent.name for p in paths}), padding="max_length", max_length=64)
with torch.no_grad():
    texts = model.get_text_features(torch.tensor(labels["input_ids"])).pooler_output
    for path in paths:
        frames = list(av.open(str(path)).decode(video=0))
        images = [frames[n].to_image() for n in np.linspace(0, len(frames) - 1, 4).astype(int)]
        video = model.get_image_features(**processor(images=images, return_tensors="pt")).pooler_output
        print(path, torch.cosine_similarity(video.mean(0), texts).argmax())
"""


def cpu_seconds():
    ended = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    running = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    return sum(one.ru_utime + one.ru_stime for one in ended) + sum(one.user + one.system for one in running)


class Jobs:
    """Each method prepares its input at a scale, and returns what is to be timed."""

    def __init__(self, run, classes, work):
        self.run, self.source, self.work = run, classes, work
        self.model = shutil.copytree(run / "model", work / "model", copy_function=os.link)

    def clips(self, scale):
        folder, paths = self.work / f"clips-{scale}", sorted(self.source.rglob("*.mp4"))
        for path in paths[:: len(paths) // (CLIPS * scale)][: CLIPS * scale]:
            (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.parent.name / path.name)
        return folder

    def command(self, *words, kept=False):
        if not kept:
            remove(self.work / "cache")
        environment = {"HF_HOME": str(Path.home() / ".cache/huggingface"), **os.environ}
        environment["XDG_CACHE_HOME"] = str(self.work / "cache")
        arguments = [sys.executable, *map(str, words)]
        return lambda: subprocess.run(arguments, env=environment, check=True, capture_output=True)

    def transformers(self, scale):
        return self.command("-c", PLAIN, self.clips(scale))

    def classify(self, scale):
        return self.command("-m", "feint", "classify", self.model, self.clips(scale))

    def classify_again(self, scale):
        return self.command("-m", "feint", "classify", self.model, self.clips(scale), kept=True)

    def embed(self, scale):
        out = self.work / f"{scale}.parquet"
        return self.command(
            "-m", "feint", "embed", self.model, self.clips(scale), "--out", out, "--overwrite"
        )

    def compare(self, scale):
        runs = [self.work / f"run-{number}" for number in range(3 * scale)]
        left = shutil.ignore_patterns("model", "checkpoints", "dataset", "features")
        for run in runs:
            shutil.copytree(self.run, run, ignore=left, dirs_exist_ok=True)
        return self.command("-m", "feint", "compare", *runs)

    def confusion(self, scale):
        labels, count = [f"class {number}" for number in range(400)], 2000 * scale
        truth, best = np.random.default_rng(0).integers(400, size=(2, count))
        samples = [Sample(Clip(str(n)), (), labels=(labels[true],)) for n, true in enumerate(truth)]
        return lambda: display.write_picture(
            self.work / "c.png", as_json(scoring.figures(samples, labels, best))
        )

    def numpy(self, scale, suffix=".npy"):
        rows, path = 20_000 * scale, self.work / f"vectors{suffix}"
        index = Index(
            origin=Origin(model="", model_digest="", videos="", window_seconds=10, stride_seconds=5),
            videos=[Video(f"{number}.mp4", 0, 0) for number in range(rows // 10)],
            owners=np.arange(rows) // 10,
            spans=np.zeros((rows, 2)),
            vectors=np.random.default_rng(0).random((rows, 768), np.float32),
            probe=np.zeros(768, np.float32),
        )
        return lambda: (index.write(path), Index.read(path))

    def parquet(self, scale):
        return self.numpy(scale, ".parquet")

    def sentence_transformers(self, scale):
        model, paths = _as_sentence_transformer(self.model), list(map(str, self.clips(scale).rglob("*.mp4")))
        return lambda: model.encode(paths)

    def evaluate(self, scale):
        model, settings = _loaded(self.model), {"feature_cache": self.work / f"features-{scale}"}
        return lambda: feint.evaluate(model, self.clips(scale), settings=settings)

    def make_negatives(self, scale):
        actions = [
            "opens",
            "closes",
            "lifts",
            "drops",
            "pushes",
            "washes",
            "cuts",
            "throws",
            "holds",
            "paints",
        ]
        things = ["box", "door", "bag", "jar", "book", "bottle", "drawer", "lid", "cup", "pan"]
        captions = [f"{who} {a} a {t}" for t in things for who in ("a man", "she") for a in actions]
        feint.make_negatives(["a dog sits"])
        return lambda: feint.make_negatives(captions[: 20 * scale])


_loaded = cache(feint.load)


@cache
def _as_sentence_transformer(folder):
    from sentence_transformers import SentenceTransformer

    from feint.sentence_transformers import VideoText

    return SentenceTransformer(modules=[VideoText(_loaded(folder))])


ROWS = [
    ["transformers"],
    ["classify", "classify_again"],
    *([name] for name in ("embed", "compare", "confusion", "numpy", "parquet")),
    *([name] for name in ("sentence_transformers", "evaluate", "make_negatives")),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "classes", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", choices=[row[0] for row in ROWS])
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    remove(given.work / "model")
    jobs = Jobs(given.run, given.classes, given.work)
    for names in (row for row in ROWS if not given.only or row[0] in given.only):
        cells = {name: [] for name in names}
        for scale in (1, 10):
            for name in names:
                job = getattr(jobs, name)(scale)
                began = cpu_seconds()
                job()
                cells[name].append(f"{cpu_seconds() - began:.1f} s")
        for name, own in cells.items():
            print(f"| {name} | {' | '.join(own)} |", flush=True)

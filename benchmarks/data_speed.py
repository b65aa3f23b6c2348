"""`prepare` and the loader on one core, each beside what it replaces.

    python benchmarks/data_speed.py VIDEOS [COUNT]

VIDEOS is a folder of clips. Four 720p clips at 30 frames a second are rendered and timed too.
Times are CPU seconds of this process and its children.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from feint.config.data import PrepareConfig
from feint.data.shards.clip_writer import jpeg_frames
from feint.data.shards.dataset import Dataset
from feint.data.shards.prepare import prepare
from feint.data.shards.shard_writer import ShardWriter
from feint.data.transforms import CLIP_MEAN, CLIP_STD, Preprocessing
from feint.data.video.decoder import decode_spans, duration_seconds
from feint.data.video.lookup import VideoFolder
from feint.records import Clip
from feint.train.data.batches import stacked
from feint.train.data.examples import Examples

FRAMES = 12
SETTINGS = PrepareConfig()
UPSTREAM_TRANSFORM = transforms.Compose(
    [
        transforms.Resize(224, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(CLIP_MEAN, CLIP_STD),
    ]
)


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def rates(count: int, contenders: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """Clips a second. The contenders take turns on each clip, so that they share any disturbance."""
    seconds = dict.fromkeys(contenders, 0.0)
    for number in range(count):
        for name, work in contenders.items():
            began = cpu_seconds()
            work(number)
            seconds[name] += cpu_seconds() - began
    return {name: count / spent for name, spent in seconds.items()}


def decoded(path: Path) -> tuple[list[av.VideoFrame], float]:
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        return list(container.decode(stream)), float(stream.average_rate or 25)


def upstream_load(path: Path) -> np.ndarray:
    """InternVideo's loader, with PyAV for decord: one frame a second through PIL, thinned, as float64."""
    frames, rate = decoded(path)
    kept = frames[:: round(rate)]
    kept = [kept[index] for index in np.linspace(0, len(kept) - 1, min(FRAMES, len(kept)), dtype=int)]
    video = np.zeros((FRAMES, 3, 224, 224), np.float64)
    pictures = (Image.fromarray(frame.to_ndarray(format="rgb24", threads=1)) for frame in kept)
    video[: len(kept)] = torch.stack([UPSTREAM_TRANSFORM(picture) for picture in pictures])
    return video


def compare(name: str, paths: list[Path], work: Path) -> None:
    (work / "clips.csv").write_text("video,caption\n" + "".join(f"{path},a clip\n" for path in paths))
    prepare(work / "clips.csv", paths[0].parent, work / name)
    examples = Examples(Dataset(work / name), None, Preprocessing(frames=FRAMES))
    writer, seconds = ShardWriter(work, "timed", ["timed"]), [duration_seconds(path) for path in paths]

    def feint_prepare(number: int) -> None:
        """What a worker and the writer do for a clip, here in one process so that all of it is counted."""
        ((_, frames),) = decode_spans(paths[number], [Clip("clip")], SETTINGS.frames, SETTINGS.size)
        jpegs = jpeg_frames(SETTINGS.quality, frames)
        writer.write(0, [{f"{n}.jpg": jpeg for n, jpeg in enumerate(jpegs)}], {})

    def ffmpeg(number: int) -> None:
        filters = f"fps={SETTINGS.frames / seconds[number]},scale=trunc(oh*dar/2)*2:{SETTINGS.size}"
        options = [
            "-v",
            "error",
            "-y",
            "-threads",
            "1",
            "-filter_threads",
            "1",
            "-i",
            paths[number],
            "-vf",
            filters,
        ]
        subprocess.run(["ffmpeg", *options, "-threads", "1", "-q:v", "3", work / "%03d.jpg"], check=True)

    contenders = {"feint": feint_prepare, "decoding alone": lambda number: decoded(paths[number])}
    preparing = rates(len(paths), contenders | ({"ffmpeg": ffmpeg} if shutil.which("ffmpeg") else {}))
    loading = rates(
        len(paths),
        {
            "feint": lambda number: (examples.candidates(number), stacked([examples.frames(number)])),
            "upstream": lambda number: upstream_load(paths[number]),
        },
    )
    for job, measured in {"prepare": preparing, "loader": loading}.items():
        others = (
            f"{who} {rate:.1f} ({measured['feint'] / rate:.2f}x)" for who, rate in list(measured.items())[1:]
        )
        print(f"{name}, {job}, clips a second: feint {measured['feint']:.1f}, {', '.join(others)}")


def render_720p(path: Path) -> None:
    """Ten seconds of a drifting texture, with the B-frames and long keyframe gaps of ordinary H.264."""
    texture = Image.fromarray(np.random.default_rng(0).integers(256, size=(130, 240, 3), dtype=np.uint8))
    pixels = np.asarray(texture.resize((1920, 1040), Image.Resampling.BICUBIC))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast"}, width=1280, height=720)
        for n in range(300):
            view = np.ascontiguousarray(pixels[n : n + 720, 2 * n : 2 * n + 1280])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "rgb24")))
        container.mux(stream.encode())


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        given = VideoFolder(Path(sys.argv[1]).resolve()).videos()
        compare("given", given[: int(sys.argv[2]) if sys.argv[2:] else 60], work)
        render_720p(work / "0.mp4")
        compare(
            "720p",
            [work / "0.mp4", *(Path(shutil.copy(work / "0.mp4", work / f"{n}.mp4")) for n in (1, 2, 3))],
            work,
        )

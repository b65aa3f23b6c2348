"""Copies of clips that any browser plays: only the annotated span, upright, as VP9."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import pebble

from feint.data.decoding import DEADLINE_SECONDS, available_cores, worker_pool
from feint.data.ids import vatex_source
from feint.data.video import decode, duration_seconds
from feint.errors import InputError
from feint.records import Clip, Unreadable

FRAMES_PER_SECOND = 15
MAX_FRAMES = 300
"""Longer clips keep their speed, at a lower frame rate."""
SHORT_SIDE = 320

_ENCODER = {"deadline": "realtime", "cpu-used": "8", "crf": "32", "b": "0", "threads": "1"}


def write_clips(jobs: Sequence[tuple[Path, Clip, Path]]) -> Iterator[Unreadable | None]:
    """For each video file, clip and file to write, in order: nothing, or why that failed."""
    pool = worker_pool(available_cores())
    futures = [
        pool.schedule(
            _write_clip,
            [source.absolute(), clip, out.absolute()],
            timeout=2 * DEADLINE_SECONDS + source.stat().st_size / 1e6,
        )
        for source, clip, out in jobs
    ]
    for future in futures:
        try:
            yield future.result()
        except InputError as error:
            yield Unreadable(str(error))
        except (TimeoutError, pebble.ProcessExpired):
            yield Unreadable("the decoder hung or crashed")


def _write_clip(source: Path, clip: Clip, out: Path) -> None:
    seconds = (clip.end or duration_seconds(source)) - (clip.start or 0)
    if vatex := vatex_source(clip.video):  # the file may be the full-length download
        seconds = min(seconds, vatex[2] - vatex[1])
    frames = decode(source, clip, min(MAX_FRAMES, max(2, round(seconds * FRAMES_PER_SECOND))), SHORT_SIDE)
    rate = Fraction(len(frames) / max(seconds, 0.1)).limit_denominator(1000)
    with av.open(str(out), "w", format="webm") as container:
        stream = container.add_stream("libvpx-vp9", rate, _ENCODER)
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())

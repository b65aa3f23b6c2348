"""When each frame of a video is on show, read from its packets because headers cannot be trusted."""

from bisect import bisect_left, bisect_right
from collections import deque
from dataclasses import dataclass

from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from feint.data.moments import Moments, shares
from feint.data.video.truncation import LAST_PACKETS, truncation
from feint.errors import InputError
from feint.records import LooseEnd

END_TOLERANCE_SECONDS = 1.0
"""Annotations often round a clip's end up; one further past the video's end is a mistake."""

_EPSILON_SECONDS = 1e-6
REORDER_MARGIN_SECONDS = 5.0
"""No frame is stored this far from where it is shown."""


@dataclass(frozen=True)
class Timeline:
    """A video's frames in display order."""

    seconds: list[float]
    """When each frame appears, counted from the first."""
    duration_seconds: float
    stamps: list[int] | None
    """Each frame's timestamp in the stream, or None where frames can only be counted."""
    keyframes: list[int]
    is_partial: bool = False
    """Whether the scan stopped where it was asked to, before the end."""
    damage: str = ""
    """Why the file ends before it should."""

    @classmethod
    def read(cls, container: InputContainer, stream: VideoStream, until_seconds: float | None) -> "Timeline":
        """Scan the packets, without decoding them, to the end or to just past `until_seconds`."""
        tick = float(stream.time_base or 0)
        period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        # AVI stores no display times, and MPEG-PS only some. FFmpeg's guesses fail on reordered frames.
        stamped = container.format.name not in ("avi", "mpeg")
        packets: list[tuple[int, int]] = []
        keyframes, is_partial, last = [], False, deque[Packet](maxlen=LAST_PACKETS)
        for packet in container.demux(stream):
            if not packet.size:
                continue
            last.append(packet)
            stamped &= packet.pts is not None
            stamp = packet.pts if stamped else packet.dts
            if stamp is None or container.format.name == "mpeg":
                stamp = packets[-1][0] + (packets[-1][1] or round(period / tick)) if packets else 0
            if packet.is_keyframe:
                keyframes.append(stamp)
            if keyframes and not packet.is_discard:
                packets.append((stamp, packet.duration or 0))
                if until_seconds and (stamp - packets[0][0]) * tick > until_seconds + REORDER_MARGIN_SECONDS:
                    is_partial = True
                    break
        evidence = "" if is_partial or not last else truncation(container, stream, last, period)
        damage = f"the file is cut short: {evidence}" if evidence else ""
        # Frames shown before the first keyframe refer to pictures that are not in the file.
        packets = sorted(packet for packet in packets if packet[0] >= keyframes[0])
        if not packets:
            raise InputError(damage or "it holds no frames")
        seconds = [(stamp - packets[0][0]) * tick for stamp, _ in packets]
        duration = seconds[-1] + (packets[-1][1] * tick or period)
        stamps = [stamp for stamp, _ in packets] if stamped else None
        return cls(seconds, duration, stamps, sorted(keyframes), is_partial, damage)

    def choose(self, moments: Moments, start: float | None, end: float | None) -> list[int]:
        """The frames on show at some moments of a stretch."""
        if self.damage and (end is None or end + REORDER_MARGIN_SECONDS >= self.seconds[-1]):
            raise InputError(self.damage)
        start, end = start or 0.0, self.duration_seconds if end is None else end
        end = min(end, self.duration_seconds) if isinstance(end, LooseEnd) else end
        if start >= self.duration_seconds or end > self.duration_seconds + END_TOLERANCE_SECONDS:
            edge = f"starts at {start:g}" if start >= self.duration_seconds else f"ends at {end:g}"
            raise InputError(f"the clip {edge} s, but the video is only {self.duration_seconds:.2f} s long")
        length = min(end, self.duration_seconds) - start
        shown = [
            bisect_right(self.seconds, start + at * length + _EPSILON_SECONDS) - 1 for at in shares(moments)
        ]
        first_inside = bisect_left(self.seconds, start - _EPSILON_SECONDS)
        if first_inside < len(self.seconds) and self.seconds[first_inside] < end:
            return [max(frame, first_inside) for frame in shown]
        return shown

    def keyframe_before(self, stamp: int) -> int:
        return self.keyframes[bisect_right(self.keyframes, stamp) - 1]

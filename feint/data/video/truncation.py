"""Whether a video file was cut off, as by a broken download. FFmpeg reads what is there and says nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MAX_OGG_PAGE_BYTES = 65_307
_SLACK_SECONDS = 0.5
LAST_PACKETS = 16
"""Frames are stored out of order, but the last one is among these."""


def truncation(
    container: InputContainer, stream: VideoStream, last: Sequence[av.Packet], period: float
) -> str:
    """The evidence that a file is cut off, or empty, given its stream's last packets.

    A file that was written as a stream, and is cut between two packets, holds no such evidence.
    """
    kinds, tick = container.format.name.split(","), float(stream.time_base or 0)
    end = max((packet.pts or 0) + (packet.duration or 0) for packet in last) * tick
    if "mp4" in kinds:  # its count of frames is no guide, since an edit list may leave many out
        listed = stream.index_entries
        if len(listed) and (entry := listed[len(listed) - 1]).pos + entry.size > (container.size or 0) > 0:
            return f"it lists frames up to byte {entry.pos + entry.size:,}, but has {container.size:,}"
    elif "avi" in kinds:
        # FFmpeg shortens the duration of a file that is smaller than it says. A still ending has no packets.
        whole, held = stream.frames * tick, ((last[-1].dts or 0) + 1) * tick
        if held < whole * (1 if (stream.duration or 0) < stream.frames else 0.5) - 3 * period:
            return f"it holds {held:.1f} of its {whole:.1f} s"
    elif "matroska" in kinds or "flv" in kinds:
        # Where a stream has a duration, FFmpeg has guessed it from the bit rate.
        whole = (container.duration or 0) / av.time_base if stream.duration is None else 0
        enough = whole - min(_SLACK_SECONDS, whole / 10) - 2 * period
        if end < enough and (held := _end_of_any_stream(container.name)) < enough:
            return f"it holds {held:.1f} of its {whole:.1f} s"
    elif _ends_early(Path(container.name), kinds[0]):
        return "its end is missing"
    return "its last frame is incomplete" if any(packet.is_corrupt for packet in [*last][-2:]) else ""


def _end_of_any_stream(name: str) -> float:
    """Sound may go on after the last frame."""
    with av.open(name, options={"protocol_whitelist": "file", "max_pixels": "1"}) as container:
        packets = (packet for packet in container.demux() if packet.pts is not None)
        return max(
            (float(((p.pts or 0) + (p.duration or 0)) * (p.time_base or 0)) for p in packets), default=0
        )


def _ends_early(path: Path, kind: str) -> bool:
    """For containers whose length FFmpeg takes from the data that is there."""
    with path.open("rb") as file:
        head, size = file.read(1 << 16), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
        tail = file.read()
    match kind:
        case "mpegts":  # a recording may begin in mid-packet, so packets are counted from the end
            ends = ((step, step - 4 * (step == 192)) for step in _TRANSPORT_PACKET_BYTES)
            return not any(tail[-back::-step][:3] == b"GGG" for step, back in ends)
        case "asf":
            at = head.find(_ASF_FILE_PROPERTIES)
            is_broadcast = at < 0 or head[at + 88 : at + 89] in (b"\x01", b"\x03")
            return not is_broadcast and size < 0.95 * int.from_bytes(head[at + 40 : at + 48], "little")
        case "ogg":  # the last page ends its stream, and is as long as it says
            page = tail[tail.rfind(b"OggS\0") :]
            return (
                len(page) < 27 or not page[5] & 4 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
            )
        case "gif":
            return b"\0;" not in tail[-16:]
    return False

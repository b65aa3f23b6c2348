"""Search results as one self-contained page, on which every hit plays."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feint.data.pictures import data_url
from feint.data.video.browser_clips import write_clips
from feint.data.video.decoding import decode_clips
from feint.files import write_text
from feint.pages import render
from feint.progress import track
from feint.records import Clip, Unreadable
from feint.search.index import Hit

THUMBNAILS, THUMBNAIL_SIDE = 4, 120


def write_page(path: Path, text: str, hits: Sequence[Hit], videos: Path) -> None:
    """Hits are named by their path below `videos`. Each is a small copy, since browsers play few formats."""
    sources = [(hit.path, Clip(hit.path.name, hit.start, hit.end)) for hit in hits]
    strips = list(decode_clips(sources, THUMBNAILS, THUMBNAIL_SIDE))
    rows: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="feint-") as scratch:
        copies = [Path(scratch, f"{number}.webm") for number in range(len(hits))]
        written = write_clips([(*source, copy) for source, copy in zip(sources, copies, strict=True)])
        failures = track(written, "Copying the hits", len(hits), "clips")
        for hit, strip, copy, failure in zip(hits, strips, copies, failures, strict=True):
            rows.append({"hit": hit, "name": hit.path.relative_to(videos), "link": hit.path.as_uri()})
            if isinstance(shown := failure or strip, Unreadable):
                rows[-1]["problem"] = shown.reason
            else:
                rows[-1] |= {"pictures": map(data_url, shown), "clip": b64encode(copy.read_bytes()).decode()}
    write_text(path, render("search.html", text=text, rows=rows, videos=videos))

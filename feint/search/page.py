"""Search results as one self-contained page of thumbnails."""

from collections.abc import Sequence
from pathlib import Path

from feint.data.pictures import data_url
from feint.data.video.decoding import decode_clips
from feint.files import write_text
from feint.pages import render
from feint.records import Clip, Unreadable
from feint.search.index import Hit

THUMBNAILS, THUMBNAIL_SIDE = 4, 120


def write_page(path: Path, text: str, hits: Sequence[Hit]) -> None:
    sources = [(hit.path, Clip(hit.path.name, hit.start, hit.end)) for hit in hits]
    rows = [
        {"hit": hit, "link": f"{hit.path.absolute().as_uri()}#t={hit.start:.2f},{hit.end:.2f}"}
        | (
            {"problem": frames.reason}
            if isinstance(frames, Unreadable)
            else {"pictures": map(data_url, frames)}
        )
        for hit, frames in zip(hits, decode_clips(sources, THUMBNAILS, THUMBNAIL_SIDE), strict=True)
    ]
    write_text(path, render("search.html", text=text, rows=rows))

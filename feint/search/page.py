"""Search results as one self-contained page of thumbnails."""

import base64
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import simplejpeg
from jinja2 import Environment

from feint.data.decoding import decode_clips
from feint.files import write_text
from feint.records import Clip, Unreadable
from feint.search.index import Hit

THUMBNAILS, THUMBNAIL_SIDE = 4, 120


def write_page(path: Path, text: str, hits: Sequence[Hit]) -> None:
    sources = [(hit.path, Clip(hit.path.name, hit.start, hit.end)) for hit in hits]
    rows = [
        {"hit": hit, "link": f"{hit.path.absolute().as_uri()}#t={hit.start:.2f},{hit.end:.2f}"}
        | ({"problem": frames.reason} if isinstance(frames, Unreadable) else {"pictures": map(_jpeg, frames)})
        for hit, frames in zip(hits, decode_clips(sources, THUMBNAILS, THUMBNAIL_SIDE), strict=True)
    ]
    template = Environment(autoescape=True).from_string(
        Path(__file__).with_suffix(".html").read_text("utf-8")
    )
    write_text(path, template.render(text=text, rows=rows).encode(errors="replace").decode())


def _jpeg(frame: np.ndarray) -> str:
    return base64.b64encode(simplejpeg.encode_jpeg(frame)).decode()

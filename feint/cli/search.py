"""Commands that use a model."""

import math
from pathlib import Path

from feint.errors import InputError
from feint.files import write_json
from feint.outputs import Kind, check_output, html_page
from feint.progress import note, printable

HITS = Kind(
    "a search's hits", rb'\A\[\n  \{\n    "video": .*\n.*\n.*\n    "score": ', (".json",), disposable=True
)


def embed(
    model: str,
    videos: Path,
    *,
    out: Path,
    window: float = 10.0,
    stride: float | None = None,
    overwrite: bool = False,
    trust_model: bool = False,
) -> None:
    """Turn videos into vectors, for `feint search`, NumPy or a database. A rerun encodes only what changed.

    Args:
        model: A model folder, hub name or official checkpoint.
        videos: A folder of videos, with its subfolders, or one video.
        out: The file to write or update: NAME.npy, with NAME.rows.csv beside it; NAME.parquet; or under any
            other name feint's own index.
        window: Longer videos are indexed in windows of this many seconds.
        stride: The most seconds between the starts of two windows; half a window if unset.
        overwrite: Start again, replacing an index that was made with another model, folder or window.
        trust_model: Let the model import the custom encoder class that it names.
    """
    stride = window / 2 if stride is None else stride
    if not 0 < stride <= window < math.inf:
        raise InputError(
            f"--window {window:g} --stride {stride:g}: both must be positive, the stride no larger."
        )
    from feint.search.vector_files import check_writable, rows_file

    check_writable(out)
    from feint.search.indexing import update_index

    done = update_index(model, videos, out, window, stride, overwrite, trust_model)
    print(
        f"{out}: {done.windows} clips of {done.encoded + done.unchanged} videos ({done.encoded} encoded, "
        f"{done.unchanged} unchanged, {done.removed} removed, {done.unreadable} unreadable)"
    )
    if rows := rows_file(out):
        print(f"{rows}: each row's video, start and end")


def search(
    index: Path,
    text: str,
    *,
    top: int = 10,
    html: Path | None = None,
    json: Path | None = None,
    model: str | None = None,
    overwrite: bool = False,
    trust_model: bool = False,
) -> None:
    """Print the indexed clips that best fit a text: cosine, start and end in seconds, and file.

    Args:
        index: A file that `feint embed` wrote.
        text: What to look for.
        top: How many clips to show.
        html: Also write a page on which each clip plays.
        json: Also write the clips as JSON.
        model: Where the index's model is now, if it has moved.
        overwrite: Replace the page if it exists.
        trust_model: Let the index or its model import the custom encoder class that it names.
    """
    if top < 1:
        raise InputError(f"--top is {top}, but must be at least 1.")
    _require_words(text)
    check_output(json, HITS, inputs=[index, html])
    check_output(html, html_page("search", "feint search"), overwrite=overwrite, inputs=[index])
    from feint.search.index import Index
    from feint.search.whereabouts import located

    opened = located(Index.read(index), index)
    from feint.search import queries

    hits = queries.search(opened, queries.model_of(opened, model, trust_model), text, top)
    for hit in hits:
        print(f"{hit.score:.3f}  {hit.start:7.1f}  {hit.end:7.1f}  {printable(str(hit.path))}")
    if json:
        write_json(
            json,
            [{"video": hit.path, "start": hit.start, "end": hit.end, "score": hit.score} for hit in hits],
        )
    if html:
        from feint.search.page import write_page

        write_page(html, text, hits, Path(opened.origin.videos))
        note(f"Wrote {html}.")


def rank(
    model: str,
    video: Path,
    *caption: str,
    start: float | None = None,
    end: float | None = None,
    trust_model: bool = False,
) -> None:
    """Say which caption fits a video: each one's cosine and share, best first.

    Args:
        model: A model folder, hub name or official checkpoint.
        video: A video file.
        *caption: The captions to compare.
        start: Look only from this second on.
        end: Look only up to this second.
        trust_model: Let the model import the custom encoder class that it names.
    """
    if not video.is_file():
        raise InputError(f"The video {video} is not a file.")
    _require_words(*caption)
    from feint.search import queries

    ranked = queries.rank(queries.on_best_device(model, trust_model), video, caption, start, end)
    for text, cosine, share in ranked:
        print(f"{cosine:.3f}  {share:6.1%}  {printable(text)}")
    if len(ranked) > 1 and ranked[0][1] == ranked[1][1]:
        note("The best captions tie: the model cannot tell them apart.")


def _require_words(*texts: str) -> None:
    if not all(text.strip() for text in texts):
        raise InputError("A text is empty. Describe what the clip shows, in quotes.")

"""`feint diff`: how two performances of one action differ."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from feint.config.diff import DiffConfig
from feint.config.fields import deciding
from feint.errors import InputError
from feint.files import write_json
from feint.imports import require_extra
from feint.outputs import check_output, html_page, json_figures
from feint.progress import note

MAX_TEXT_CHARACTERS = 1000
MAX_COUNT = 100
PAGE = html_page("diff", "<title>feint diff: ")


def diff(
    a: Path,
    b: Path,
    *,
    action: str,
    statement: tuple[str, ...] = (),
    count: int = 6,
    json: Path | None = None,
    page: Path | None = None,
    overwrite: bool = False,
    settings: DiffConfig,
) -> None:
    """Say how two performances of one action differ.

    Each line gives the video that a statement is more true of (a or b; c for no clear difference,
    - for not judged), the statement, and what the answer rests on.

    Args:
        a: The first video.
        b: The second video.
        action: What both show, such as "a bodyweight squat".
        statement: A comparison that names neither video, such as "the squat is deeper"; may be repeated.
        count: The most statements to propose, if no statement is given.
        json: Write the answers, what they rest on and the frames used to this file.
        page: Write a page that shows those frames side by side; beside the JSON file if unset.
        overwrite: Replace the page if it exists.
    """
    for option, text in [("action", action), *(("statement", text) for text in statement)]:
        if not 0 < len(text.strip()) <= MAX_TEXT_CHARACTERS:
            raise InputError(
                f"--{option} has {len(text.strip())} characters. Give 1 to {MAX_TEXT_CHARACTERS}."
            )
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"--count is {count}, but must be from 1 to {MAX_COUNT}.")
    check_output(json, json_figures("differences"), inputs=[a, b, page])
    check_output(page, PAGE, overwrite=overwrite, inputs=[a, b])
    require_extra("cv2", "motion")
    from feint.tools.diff.footage import Footage

    pair = Footage.open(a), Footage.open(b)
    from feint.tools.diff.comparing import compare_videos
    from feint.tools.diff.side_by_side import lines, write_page

    comparison = compare_videos(pair, action, statement, count, settings)
    if json:
        write_json(json, {"model": settings.model, **comparison.as_json()})
        # The page beside a JSON file is replaced with it, but no one else's page is.
        beside = json.with_name(f"{json.stem}.html")
        page = page or (
            beside if beside != json and (not beside.exists() or PAGE.recognises(beside)) else None
        )
    if page:
        write_page(page, comparison, settings.model)
        note(f"The frames are in {page}.")
    print(*lines(comparison), sep="\n")


def benchmark(
    records: Path,
    *,
    videos: Path | None = None,
    task: Literal["closed", "open"] = "closed",
    split: str | None = None,
    matcher: str | None = None,
    frames: Path | None = None,
    json: Path | None = None,
    settings: DiffConfig,
) -> None:
    """Score `feint diff` on VidDiffBench records.

    Args:
        records: The records, as JSON, JSON Lines or CSV.
        videos: The folder at which their paths start; that of RECORDS if unset.
        task: closed judges the labelled statements; open proposes its own.
        split: Only this split, such as easy.
        matcher: The language model that matches open statements to labelled ones; as --planner if unset.
        frames: Judge on these frames instead of choosing them: rows of sample_key, key, a and b.
        json: Write the tables and every prediction to this file.
    """
    if frames and task == "open":
        raise InputError("--frames belongs to labelled statements, so it needs --task closed.")
    check_output(json, json_figures("mean_of_splits"), inputs=[records, frames])
    require_extra("cv2", "motion")
    from feint.llm import ChatClient
    from feint.tools.diff.comparing import Comparer
    from feint.tools.diff.labelled_pairs import read_marked_frames, read_records
    from feint.tools.diff.viddiffbench import run, tables

    pairs = read_records(records, videos or records.parent, split)
    marked = read_marked_frames(frames, pairs) if frames else {}
    comparer = Comparer(settings, forced=True)
    matching = ChatClient(matcher, settings.chat, settings.cache) if matcher else comparer.planner
    results = run(comparer, pairs, matching if task == "open" else None, marked)
    if json:
        write_json(json, {"settings": deciding(DiffConfig, asdict(settings)) | {"frames": frames}, **results})
    print(tables(results))

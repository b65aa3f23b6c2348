"""The page on which a person writes or answers RCAD questions. It needs no server."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import read_annotations
from feint.data.video.browser_clips import write_clips
from feint.data.video.lookup import VideoFolder
from feint.errors import InputError
from feint.eval.review.rows import identity, saved_lines
from feint.files import digest, write_text
from feint.negatives.candidates import slots
from feint.negatives.parsers.tagger import tag
from feint.outputs import Kind, check_output, html_page, replacing
from feint.pages import render
from feint.progress import note, track
from feint.records import Annotation, Clip
from feint.text.captions import caption_key

MAX_ITEMS = 10_000
"""A browser keeps about 5 MB for a page, which is the work on this many captions."""
MAX_TRUTHS = 100
"""A counterfactual is checked against this many of its clip's true captions."""
PAGE = html_page("review", "· feint (review|quiz)</title>")
CLIPS = Kind("a folder of a review page's clips", marker="span-*.webm", members=r"span-\d+\.webm")

Item = dict[str, Any]


def write_review(
    out: Path,
    annotations: Path,
    videos: Path,
    quiz: bool = False,
    suggestions: int = 8,
    limit: int | None = None,
    overwrite: bool = False,
    reading: AnnotationConfig = AS_FOUND,
) -> None:
    """Write the page `out`, and its clips into a folder beside it. See `feint review --help`."""
    folder = out.with_name(f"{out.stem}.clips")
    for path, kind in [(out, PAGE), (folder, CLIPS)]:
        check_output(path, kind, overwrite=overwrite, inputs=[annotations, videos])
    rows = [row for row in read_annotations(annotations, reading) if row.caption]
    clips: dict[object, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        clips[video_key(row.clip.video), row.clip.start, row.clip.end].append(number)
    shown = _in_turns([_to_show(rows, own, quiz) for own in clips.values()], annotations, quiz, limit)
    finder = VideoFolder(videos)
    paths = {rows[number].clip: finder.find(rows[number].clip.video) for number in shown}
    siblings = {number: own for own in clips.values() for number in own}
    with replacing(folder, CLIPS) as temporary:
        files = _playable(paths, temporary, videos)
        asked = {number: rows[number] for number in shown if rows[number].clip in files}
        items = _items(asked, paths, quiz)
        for item, row in zip(items, asked.values(), strict=True):
            item["source"] = f"./{quote(folder.name)}/{files[row.clip]}"
        if not quiz:
            wanted = 0 if any(row.counterfactuals for row in asked.values()) else suggestions
            made = _suggestions([row.caption for row in asked.values()], wanted)
            for item, (number, row), own in zip(items, asked.items(), made, strict=True):
                truths = [
                    text for at in siblings[number] for text in (rows[at].caption, *rows[at].paraphrases)
                ]
                item |= _for_writing(row, own, truths[:MAX_TRUTHS])
                item["key"] = digest(
                    [item["earlier_key"], annotations.resolve(), row.counterfactuals, row.origins]
                )
        # What is not shown is saved as it came: all of it from a quiz, and else the finished questions.
        lines = {
            number: line
            for number, (row, line) in enumerate(zip(rows, saved_lines(annotations, rows), strict=True))
            if quiz or row.origins or number in asked
        }
        page = render(
            "review.html",
            name=annotations.stem.removesuffix(".questions"),
            quiz=quiz,
            items=items,
            lines=list(lines.items()),
            page_id=digest([item["key"] for item in items]),
        )
    write_text(out, page)


def _to_show(rows: Sequence[Annotation], own: Sequence[int], quiz: bool) -> list[int]:
    """Of one clip's rows, its questions and, unless for a quiz, each of its other captions once."""
    questions = [number for number in own if rows[number].counterfactuals]
    plain = {rows[number].caption: number for number in reversed(own)}
    asked = {rows[number].caption for number in questions}
    return questions + sorted(number for caption, number in plain.items() if not (quiz or caption in asked))


def _in_turns(by_clip: list[list[int]], annotations: Path, quiz: bool, limit: int | None) -> list[int]:
    """The rows to show. Every clip comes once before any comes again, in case the person stops early."""
    if not (by_clip := list(filter(None, by_clip))):
        raise InputError(f"{annotations} holds no questions. Write some with feint review, without --quiz.")
    order = random.Random(0).sample(range(len(by_clip)), len(by_clip))[:limit]
    turns = [pair for at in (order if quiz else sorted(order)) for pair in enumerate(by_clip[at])]
    if len(turns) > MAX_ITEMS:
        raise InputError(
            f"{annotations} gives {len(turns):,} captions, and a page holds {MAX_ITEMS:,}. "
            "Choose fewer clips with --limit."
        )
    return [number for _, number in sorted(turns, key=lambda pair: pair[0])]


def _playable(paths: Mapping[Clip, Path | None], folder: Path, videos: Path) -> dict[Clip, str]:
    """Write the clips into `folder`, and return the names of those that could be read."""
    jobs = [
        (path, clip, folder / f"span-{at:05d}.webm") for at, (clip, path) in enumerate(paths.items()) if path
    ]
    problems = {clip: "no such video" for clip, path in paths.items() if not path}
    for (_, clip, _), failure in zip(
        jobs, track(write_clips(jobs), "Converting clips", len(jobs), "clips"), strict=True
    ):
        if failure:
            problems[clip] = failure.reason.rstrip(".")
    examples = "; ".join(f"{clip}: {reason}" for clip, reason in list(problems.items())[:3])
    if len(problems) == len(paths):
        raise InputError(f"None of the {len(paths)} clips could be read from {videos} ({examples}).")
    if problems:
        note(f"Left out {len(problems)} of {len(paths)} clips ({examples}).")
    return {clip: file.name for _, clip, file in jobs if clip not in problems}


def _suggestions(captions: Sequence[str], count: int) -> list[list[str]]:
    if not count:
        return [[] for _ in captions]
    from feint.negatives.swaps import swaps

    try:
        return [[negative.text for negative in own] for own in swaps(captions, count)]
    except InputError as error:
        raise InputError(
            f"{error} Or pass --suggestions 0, and write every counterfactual yourself."
        ) from error


def _items(asked: Mapping[int, Annotation], paths: Mapping[Clip, Path | None], quiz: bool) -> list[Item]:
    items = []
    repeats: Counter[tuple[Clip, str]] = Counter()
    for number, row in asked.items():
        repeats[row.clip, row.caption] += 1
        path = paths[row.clip]
        # The browser keeps work under a key, which must outlive new suggestions and a new page.
        key = digest(
            [
                path and path.resolve(),
                identity(row),
                repeats[row.clip, row.caption],
                quiz and row.counterfactuals,
            ]
        )
        item: Item = {"line": number, "clip": str(row.clip), "caption": row.caption}
        if quiz:
            options = [row.caption, *row.counterfactuals]
            shuffled = random.Random(key).sample(options, len(options))
            items.append(item | {"key": key, "options": shuffled, "video_key": video_key(row.clip.video)})
        else:
            items.append(item | {"earlier_key": key})
    return items


def _for_writing(row: Annotation, suggested: Sequence[str], truths: Sequence[str]) -> Item:
    action = next(iter(slots(tag(row.caption), "action")), None)
    true = set(map(caption_key, truths))
    return {
        "counterfactuals": row.counterfactuals,
        "origins": row.origins,
        "suggestions": [text for text in suggested if caption_key(text) not in true],
        "truths": truths,
        "action": action.text if action else "",
        "action_start": action.start if action else 0,
    }

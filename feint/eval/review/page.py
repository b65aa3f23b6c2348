"""The page on which a person writes or answers RCAD questions. It needs no server."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from feint.data.annotations.ids import video_key
from feint.data.annotations.reader import group_by_clip, read_annotations
from feint.data.video.folder import VideoFolder
from feint.errors import InputError
from feint.eval.review.browser_clips import write_clips
from feint.files import digest, write_text
from feint.negatives.candidates import slots
from feint.negatives.parsers.tagger import tag
from feint.outputs import Kind, check_output, html_page, replacing
from feint.pages import render
from feint.progress import note, track
from feint.records import Clip, Question, Sample

MAX_ITEMS = 10_000
"""A browser keeps about 5 MB for a page, which is the work on this many captions."""
PAGE = html_page("review", "· feint (review|quiz)</title>")
CLIPS = Kind("a folder of a review page's clips", marker="span-*.webm", members=r"span-\d+\.webm")


def write_review(
    out: Path,
    annotations: Path,
    videos: Path,
    quiz: bool = False,
    suggestions: int = 8,
    limit: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write the page `out`, and its clips into a folder beside it. See `feint review --help`."""
    folder = out.with_name(f"{out.stem}.clips")
    for path, kind in [(out, PAGE), (folder, CLIPS)]:
        check_output(path, kind, overwrite=overwrite, inputs=[annotations, videos])
    questions = _questions(annotations, quiz, limit)
    finder = VideoFolder(videos)
    paths = {question.clip: finder.find(question.clip.video) for question in questions}
    with replacing(folder, CLIPS) as temporary:
        files = _playable(paths, temporary, videos)
        questions = [question for question in questions if question.clip in files]
        if not quiz and suggestions and not any(question.counterfactuals for question in questions):
            questions = _with_suggestions(questions, suggestions)
        sources = {clip: f"./{quote(folder.name)}/{name}" for clip, name in files.items()}
        items = _items(questions, sources, paths, quiz)
        page_id = digest([item["key"] for item in items])
        page = render("review.html", name=annotations.stem, quiz=quiz, items=items, page_id=page_id)
    write_text(out, page)


def _questions(annotations: Path, quiz: bool, limit: int | None) -> list[Question]:
    """The captions to show. Every clip comes once before any comes again, in case the person stops early."""
    samples = group_by_clip(read_annotations(annotations))
    asked = [own for sample in samples if (own := sample.questions if quiz else _to_write(sample))]
    if not asked:
        raise InputError(f"{annotations} holds no questions. Write some with feint review, without --quiz.")
    generator = random.Random(0)
    order = generator.sample(range(len(asked)), len(asked))[:limit]
    turns = [
        (turn, question)
        for at in (order if quiz else sorted(order))
        for turn, question in enumerate(asked[at])
    ]
    if len(turns) > MAX_ITEMS:
        raise InputError(
            f"{annotations} gives {len(turns):,} captions, and a page holds {MAX_ITEMS:,}. "
            "Choose fewer clips with --limit."
        )
    return [question for _, question in sorted(turns, key=lambda pair: pair[0])]


def _to_write(sample: Sample) -> list[Question]:
    asked = {question.caption for question in sample.questions}
    plain = (caption for caption in dict.fromkeys(sample.captions) if caption not in asked)
    return [*sample.questions, *(Question(sample.clip, caption, ()) for caption in plain)]


def _playable(paths: Mapping[Clip, Path | None], folder: Path, videos: Path) -> dict[Clip, str]:
    """Write the clips into `folder`, and return the names of those that could be read."""
    jobs = [
        (path, clip, folder / f"span-{at:05d}.webm") for at, (clip, path) in enumerate(paths.items()) if path
    ]
    problems = {clip: "no such video" for clip, path in paths.items() if not path}
    for (_, clip, _), failure in zip(
        jobs, track(write_clips(jobs), "Converting clips", len(jobs)), strict=True
    ):
        if failure:
            problems[clip] = failure.reason.rstrip(".")
    examples = "; ".join(f"{clip}: {reason}" for clip, reason in list(problems.items())[:3])
    if len(problems) == len(paths):
        raise InputError(f"None of the {len(paths)} clips could be read from {videos} ({examples}).")
    if problems:
        note(f"Left out {len(problems)} of {len(paths)} clips ({examples}).")
    return {clip: file.name for _, clip, file in jobs if clip not in problems}


def _with_suggestions(questions: Sequence[Question], count: int) -> list[Question]:
    from feint.negatives.swaps import swaps

    try:
        suggested = swaps([question.caption for question in questions], count)
    except InputError as error:
        raise InputError(
            f"{error} Or pass --suggestions 0, and write every counterfactual yourself."
        ) from error
    return [
        Question(question.clip, question.caption, tuple(negative.text for negative in negatives))
        for question, negatives in zip(questions, suggested, strict=True)
    ]


def _items(
    questions: Sequence[Question], sources: Mapping[Clip, str], paths: Mapping[Clip, Path | None], quiz: bool
) -> list[dict[str, Any]]:
    items = []
    repeats: Counter[tuple[Clip, str]] = Counter()
    for question in questions:
        clip, caption = question.clip, question.caption
        row: dict[str, Any] = {"video": clip.video, "start": clip.start, "end": clip.end, "caption": caption}
        row = {name: value for name, value in row.items() if value is not None}
        row |= {"aspect": question.aspect} if question.aspect else {}
        # The browser keeps work under this key, which must outlive new suggestions and a new page.
        repeats[clip, caption] += 1
        path = paths[clip]
        key = digest(
            [path and path.resolve(), row, repeats[clip, caption], quiz and question.counterfactuals]
        )
        item: dict[str, Any] = {"key": key, "clip": str(clip), "source": sources[clip], "question": row}
        if quiz:
            row["counterfactual"] = question.counterfactuals
            options = [caption, *question.counterfactuals]
            item |= {
                "options": random.Random(key).sample(options, len(options)),
                "video_key": video_key(clip.video),
            }
        else:
            action = next(iter(slots(tag(caption), "action")), None)
            item |= {
                "suggestions": question.counterfactuals,
                "action": action.text if action else "",
                "action_start": action.start if action else 0,
            }
        items.append(item)
    return items

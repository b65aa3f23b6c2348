"""What the figures of one test set show, in plain words. Only differences beyond their interval count."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from feint.eval.figures import Figure, Figures, look_up
from feint.progress import counted

BEFORE, WITHOUT_NEGATIVES, AFTER = "before", "without negatives", "after"
"""The labels of a run's models."""
MIN_VIDEOS = 20
"""Fewer videos than this say little about a model's use, whatever their figures."""
LARGE_SHARE = 0.02
"""Ties or overlap beyond this share can move a figure as much as finetuning does."""

_FLOORS = {
    "chance": "by chance",
    "text_only": "from the text alone",
    "language_model": "by a language model",
    "wrong_video": "with the wrong video",
}
_DIRECTIONS = {"t2v": "finds the clip for a caption", "v2t": "finds the caption for a clip"}


class Finding(NamedTuple):
    tone: Literal["good", "bad", "unclear", "plain"]
    headline: str
    detail: str
    topic: str = ""
    """Where the advice depends on it, what the finding is about, such as `wording`."""


def findings(models: Mapping[str, Figures]) -> list[Finding]:
    """The main finding first. They concern the last model, against the first if there are several."""
    *others, name = models
    figures = models[name]
    if figures["protocol"]["videos"] < MIN_VIDEOS:
        return [_too_few(figures)]
    found = comparison(models, others[0]) if others else [*_unfair(name, figures)]
    found += [
        finding for other in others[1:] for finding in _gain(name, change_from(figures, other), figures)
    ]
    return found + abilities(name, figures, alone=not others)


def comparison(models: Mapping[str, Figures], other: str) -> list[Finding]:
    """The last model against another. The first finding says whether it is better, from one interval."""
    *_, name = models
    figures, change = models[name], change_from(models[name], other)
    if figures["protocol"]["videos"] < MIN_VIDEOS:
        return [_too_few(figures)]
    return [
        *_unfair(name, figures),
        *_gain(name, change, figures),
        *_retrieval(name, change, figures),
        *_paraphrases(name, change, figures),
    ]


def abilities(name: str, figures: Figures, alone: bool = False) -> list[Finding]:
    """What one model can do, whatever the others can. With none to compare it with, that is all there is."""
    if figures["protocol"]["videos"] < MIN_VIDEOS:
        return []
    found = [*_grounding(name, figures), *_order(name, figures)]
    if not alone:
        return found
    if to_video := figures.get("t2v"):
        headline = f'"{name}" ranks a right clip first for {to_video["r1"]:.1f}% of the captions.'
        found.append(Finding("plain", headline, f"Chance is {to_video['chance_r1']:.2g}%."))
    if reworded := figures.get("paraphrase"):
        headline = (
            f'"{name}" prefers a reworded true caption to the false ones {reworded["r1"]:.1f}% of the time.'
        )
        found.append(Finding("plain", headline, f"As first worded, it is {reworded['own_r1']:.1f}%."))
    return found


def main_task(figures: Figures) -> str:
    """The task by which a set judges a model. It depends on the set alone, never on the scores."""
    if "rcad" in figures:
        return "rcad"
    # Where many clips share a few captions, there are few distinct captions to learn anything from.
    return "v2t" if 2 * figures["t2v"]["resampled"] < figures["v2t"]["resampled"] else "t2v"


def is_unfair(figures: Figures) -> bool:
    protocol = figures["protocol"]
    return bool(protocol.get("overlap")) and protocol["overlap"] > LARGE_SHARE * protocol["clips_found"]


def cautions(models: Mapping[str, Figures]) -> Iterator[str]:
    """What makes the figures incomparable with others, or too good."""
    first = next(iter(models.values()))
    protocol = first["protocol"]
    if not protocol.get("complete", True):
        yield (
            f"only {protocol['clips_found']:,} of {protocol['clips_expected']:,} clips were found. These "
            "figures are not those of the whole set, and a smaller gallery is easier."
        )
    if protocol.get("chose_checkpoint"):
        yield "these are the validation clips, which chose the checkpoint. That flatters the trained model."
    if "train" in protocol.get("splits", ()):
        yield "some of these clips are marked as train. To leave them out, set split to test."
    if "t2v" in first and protocol.get("right_answers", "").startswith("only"):
        yield f"in retrieval, the right answer is {protocol['right_answers']}."
    for label, figures in models.items():
        if overlap := figures["protocol"].get("overlap"):
            yield f'"{label}" was trained on {overlap:,} of these clips, which flatters it.'
        if (rcad := figures.get("rcad")) and rcad["ties"] > LARGE_SHARE * rcad["questions"]:
            yield (
                f'"{label}" ties the true caption with a false one in {counted(rcad["ties"], "question")}. '
                "A tie counts as wrong. The captions may be equal, or differ only past its token limit."
            )


def change_from(figures: Figures, other: str) -> Figures:
    """The last model's paired differences from another."""
    return figures.get("difference_from", {}).get(other) or figures["difference"]


def _points(change: Figure) -> str:
    return f"{change.number(signed=True)} points {change.bounds()}"


def _too_few(figures: Figures) -> Finding:
    detail = (
        f"A verdict needs at least {MIN_VIDEOS} videos, and this set has {figures['protocol']['videos']}."
    )
    return Finding("unclear", "There are too few videos to conclude anything.", detail, "few videos")


def _unfair(name: str, figures: Figures) -> Iterator[Finding]:
    if is_unfair(figures):
        detail = "What follows may come from remembering them. Test on other videos."
        yield Finding("bad", f'This is no fair test: "{name}" was trained on these clips.', detail, "overlap")


def _gain(name: str, change: Figures, figures: Figures) -> Iterator[Finding]:
    if not (gain := look_up(change, "rcad", "r1")):
        return
    label, other, rcad = f'"{name}"', f'"{change["against"]}"', figures["rcad"]
    right, before = (round(r1 * rcad["questions"] / 100) for r1 in (rcad["r1"], rcad["r1"] - gain.value))
    detail = (
        f"It gets {right:,} of {counted(rcad['questions'], 'question')} right, against {before:,}: "
        f"{_points(gain)}."
    )
    if gain.sign == 0:
        headline = f"No clear difference between {label} and {other} at telling actions apart."
        yield Finding("unclear", headline, detail)
        return
    if gain.sign < 0:
        yield Finding("bad", f"{label} tells actions apart worse than {other}.", detail, "loss")
        return
    blind = look_up(change, "rcad", "controls", "wrong_video", "r1")
    seen = look_up(change, "rcad", "r1_over", "wrong_video")
    assert blind and seen
    detail += f" With the wrong video it changes by {_points(blind)},"
    detail += f" which leaves {_points(seen)} that need the right one."
    higher = f"{label} scores higher than {other}"
    if blind.sign > 0 and blind.value > gain.value / 2:
        yield Finding("bad", f"{higher}, but mostly from the wording.", detail, "wording")
    elif seen.sign <= 0:
        yield Finding("unclear", f"{higher}, but that may come from the wording.", detail, "wording")
    else:
        source = "partly from the wording" if blind.sign > 0 else "and the gain comes from the video"
        yield Finding("good", f"{label} tells actions apart better than {other}, {source}.", detail)


def _retrieval(name: str, change: Figures, figures: Figures) -> Iterator[Finding]:
    if "t2v" not in figures:
        return
    for direction in sorted(_DIRECTIONS, key=lambda direction: direction != main_task(figures)):
        gain = look_up(change, direction, "r1")
        assert gain
        does, other = f'"{name}" {_DIRECTIONS[direction]}', f'"{change["against"]}"'
        now, before = figures[direction]["r1"], figures[direction]["r1"] - gain.value
        detail = f"It does {now:.1f}% of the time, against {before:z.1f}%: {_points(gain)}."
        if gain.sign > 0:
            yield Finding("good", f"{does} more often than {other}.", detail)
        elif gain.sign < 0:
            yield Finding("bad", f"{does} less often than {other}.", detail, "retrieval loss")
        else:
            yield Finding("unclear", f"{does}: no clear difference from {other}.", detail)


def _paraphrases(name: str, change: Figures, figures: Figures) -> Iterator[Finding]:
    reworded, gap = (look_up(change, "paraphrase", key) for key in ("r1", "gap"))
    if not (reworded and gap):
        return
    detail = (
        f"A reworded true caption beats the false ones {figures['paraphrase']['r1']:.1f}% of the time, "
        f"against {figures['paraphrase']['r1'] - reworded.value:z.1f}%: {_points(reworded)}."
    )
    subject = "true captions that are worded differently"
    if reworded.sign < 0:
        headline = f'"{name}" rejects {subject} more often than "{change["against"]}".'
        yield Finding("bad", headline, detail, "paraphrases")
    elif reworded.sign > 0:
        yield Finding("good", f'"{name}" does better on {subject}.', detail)
    elif gap.sign < 0:
        yield Finding("unclear", f'The gain of "{name}" does not reach {subject}.', detail, "paraphrases")
    else:
        yield Finding("plain", f"No clear change on {subject}.", detail)


def _grounding(name: str, figures: Figures) -> Iterator[Finding]:
    if not (rcad := figures.get("rcad")):
        return
    label = f'"{name}"'
    leads = {floor: lead for floor in _FLOORS if (lead := look_up(rcad, "r1_over", floor))}
    listed = ", ".join(f"{rcad['controls'][floor]['r1']:.1f}% {_FLOORS[floor]}" for floor in leads)
    detail = f"It gets {rcad['r1']:.1f}% of the questions right, against {listed}."
    unbeaten = {floor for floor, lead in leads.items() if lead.sign <= 0}
    if "chance" in unbeaten:
        yield Finding("bad", f"{label} is not clearly better than chance.", detail)
    elif "wrong_video" in unbeaten:
        yield Finding(
            "bad", f"{label} is not clearly better with the right video than with a wrong one.", detail
        )
    elif unbeaten:
        ability = "uses the video" if "wrong_video" in leads else "beats chance"
        yield Finding(
            "unclear", f"{label} {ability}, but does not clearly beat a guess from the wording.", detail
        )
    else:
        beaten = (
            "every control that cannot see the clip"
            if "wrong_video" in leads
            else "chance and the text alone"
        )
        yield Finding("good", f"{label} beats {beaten}.", detail)


def _order(name: str, figures: Figures) -> Iterator[Finding]:
    shuffled, single = (look_up(figures, "rcad", "r1_over", key) for key in ("shuffled_frames", "one_frame"))
    if not (shuffled and single):
        return
    detail = (
        f"Frames in order are worth {_points(shuffled)} over shuffled ones, and {_points(single)} over one."
    )
    if shuffled.sign > 0 and single.sign > 0:
        yield Finding("good", f'"{name}" uses the order of frames.', detail)
    elif shuffled.sign > 0:
        headline = f'"{name}" is misled by shuffled frames, yet does not clearly do better than with one.'
        yield Finding("unclear", headline, detail)
    else:
        yield Finding("unclear", f'There is no clear sign that "{name}" uses the order of frames.', detail)

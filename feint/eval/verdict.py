"""What the figures of one test set show, in plain words. Only differences beyond their interval count."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from feint.eval.figures import Figure, Figures, look_up

MIN_VIDEOS = 20
"""With fewer videos to resample, intervals come out too narrow to conclude from."""
LARGE_SHARE = 0.02
"""Ties or overlap beyond this share can move a figure as much as finetuning does."""

_FLOORS = {
    "chance": "by chance",
    "text_only": "from the text alone",
    "language_model": "by a language model",
    "wrong_video": "with the wrong video",
}


class Finding(NamedTuple):
    tone: Literal["good", "bad", "unclear", "plain"]
    headline: str
    detail: str


def findings(models: Mapping[str, Figures]) -> list[Finding]:
    """The main finding first. They concern the last model, against the first if there are several."""
    *_, name = models
    label, figures = f'"{name}"', models[name]
    if (videos := figures["protocol"]["videos"]) < MIN_VIDEOS:
        detail = f"The intervals need at least {MIN_VIDEOS} videos to be trusted, and this set has {videos}."
        return [Finding("unclear", "There are too few videos to conclude anything.", detail)]
    found = [
        _gain(label, figures),
        _grounding(label, figures),
        _order(label, figures),
        _retrieval(label, figures),
    ]
    if (overlap := figures["protocol"].get("overlap")) and overlap > LARGE_SHARE * figures["protocol"][
        "clips_found"
    ]:
        detail = "What follows may come from remembering them. Test on other videos."
        found.insert(0, Finding("bad", f"This is no fair test: {label} was trained on these clips.", detail))
    return [finding for finding in found if finding]


def cautions(models: Mapping[str, Figures]) -> Iterator[str]:
    """What makes the figures incomparable with others, or too good."""
    protocol = next(iter(models.values()))["protocol"]
    if not protocol.get("complete", True):
        yield (
            f"only {protocol['clips_found']:,} of {protocol['clips_expected']:,} clips were found. These "
            "figures are not those of the whole set, and a smaller gallery is easier."
        )
    if "train" in protocol.get("splits", ()):
        yield "some of these clips are marked as train. To leave them out, set split to test."
    for label, figures in models.items():
        if overlap := figures["protocol"].get("overlap"):
            yield f'"{label}" was trained on {overlap:,} of these clips, which flatters it.'
        if (rcad := figures.get("rcad")) and rcad["ties"] > LARGE_SHARE * rcad["questions"]:
            yield (
                f'"{label}" ties the true caption with a false one in {rcad["ties"]:,} questions, which '
                "count as wrong. The captions may be equal, or differ only past its token limit."
            )


def _baseline(figures: Figures) -> str:
    return '"{}"'.format(figures["difference"]["against"])


def _points(change: Figure) -> str:
    return f"{change.number(signed=True)} points {change.bounds()}"


def _gain(label: str, figures: Figures) -> Finding | None:
    if not (gain := look_up(figures, "difference", "rcad", "r1")):
        return None
    other = _baseline(figures)
    detail = f"RCAD R@1 changes by {_points(gain)}, to {figures['rcad']['r1']:.1f}."
    if gain.sign == 0:
        return Finding(
            "unclear", f"No clear difference between {label} and {other} at telling actions apart.", detail
        )
    if gain.sign < 0:
        return Finding("bad", f"{label} tells actions apart worse than {other}.", detail)
    blind = look_up(figures, "difference", "rcad", "controls", "wrong_video", "r1")
    seen = look_up(figures, "difference", "rcad", "r1_over", "wrong_video")
    assert blind and seen
    detail += f" With the wrong video it changes by {_points(blind)},"
    detail += f" which leaves {_points(seen)} that need the right one."
    if blind.sign > 0 and blind.value > gain.value / 2:
        return Finding("bad", f"{label} scores higher than {other}, but mostly from the wording.", detail)
    if seen.sign <= 0:
        return Finding(
            "unclear", f"{label} scores higher than {other}, but that may come from the wording.", detail
        )
    source = "partly from the wording" if blind.sign > 0 else "and the gain comes from the video"
    return Finding("good", f"{label} tells actions apart better than {other}, {source}.", detail)


def _grounding(label: str, figures: Figures) -> Finding | None:
    if not (rcad := figures.get("rcad")):
        return None
    leads = {name: lead for name in _FLOORS if (lead := look_up(rcad, "r1_over", name))}
    listed = ", ".join(f"{rcad['controls'][name]['r1']:.1f} {_FLOORS[name]}" for name in leads)
    detail = f"It gets {rcad['r1']:.1f}% of the questions right, against {listed}."
    unbeaten = {name for name, lead in leads.items() if lead.sign <= 0}
    if "chance" in unbeaten:
        return Finding("bad", f"{label} is not clearly better than chance.", detail)
    if "wrong_video" in unbeaten:
        return Finding("bad", f"{label} does about as well with the wrong video.", detail)
    if unbeaten:
        ability = "uses the video" if "wrong_video" in leads else "beats chance"
        return Finding(
            "unclear",
            f"{label} {ability}, but these questions can be answered as well from their wording.",
            detail,
        )
    beaten = (
        "every control that cannot see the clip" if "wrong_video" in leads else "chance and the text alone"
    )
    return Finding("good", f"{label} beats {beaten}.", detail)


def _order(label: str, figures: Figures) -> Finding | None:
    shuffled, single = (
        look_up(figures, "rcad", "r1_over", name) for name in ("shuffled_frames", "one_frame")
    )
    if not (shuffled and single):
        return None
    detail = (
        f"Frames in order are worth {_points(shuffled)} over shuffled ones, and {_points(single)} over one."
    )
    if shuffled.sign > 0:
        return Finding("good", f"{label} uses the order of frames.", detail)
    return Finding("unclear", f"There is no sign that {label} uses the order of frames.", detail)


def _retrieval(label: str, figures: Figures) -> Finding | None:
    if "t2v" not in figures:
        return None
    to_video, to_text = (look_up(figures, "difference", direction, "r1") for direction in ("t2v", "v2t"))
    if not (to_video and to_text):
        headline = f"{label} ranks the right clip first for {figures['t2v']['r1']:.1f}% of the captions."
        return Finding("plain", headline, f"Chance is {100 / figures['protocol']['clips_found']:.2g}%.")
    other = _baseline(figures)
    detail = f"Text-to-video R@1 changes by {_points(to_video)}, and video-to-text by {_points(to_text)}."
    signs = {to_video.sign, to_text.sign} - {0}
    if signs == {1}:
        return Finding("good", f"{label} retrieves better than {other}.", detail)
    if signs == {-1}:
        return Finding("bad", f"{label} retrieves worse than {other}.", detail)
    return Finding("unclear", f"No clear difference between {label} and {other} at retrieval.", detail)

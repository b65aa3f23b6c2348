"""Counts and audits as text for a terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

from feint.negatives.overview import by_cause, describe_coverage
from feint.progress import printable


def describe_counts(counts: dict[str, int]) -> str:
    sections = {
        "Negatives by kind": "kind",
        "Negatives that are true of the clip when it is": "true when",
        "Captions without negatives": "skipped",
        "Candidates rejected": "rejected",
    }
    lines = (
        line for title, outcome in sections.items() for line in _section(title, by_cause(counts, outcome))
    )
    return "\n".join([describe_coverage(counts), *lines])


def describe_audit(report: Mapping[str, Any], counts: dict[str, int]) -> str:
    lines = [f"Corpus {report['corpus']}", describe_counts(counts)]
    if not report["negatives"]:
        return "\n".join(lines)
    blind = {"word counts": f"{report['frequency_scorer']:.1f}%"}
    if scorer := report.get("language_model"):
        blind[scorer["model"]] = _estimate(scorer)
    flawed = {"same verb": f"{report['same_verb']:.1f}%", "not a verb": f"{report['not_a_verb']:.1f}%"}
    if false := report.get("false_negatives"):
        flawed["entailed by its caption"] = _estimate(false["by_own_caption"])
        flawed["by that or another of the clip"] = _estimate(false)
    verbs = report["verbs"]
    shares = {
        verb: "{positive:.1f}% and {negative:.1f}%".format(**both)
        for verb, both in verbs["commonest"].items()
    }
    if plausible := report.get("plausibility"):
        natural = {"negatives": _estimate(plausible), "random verbs": _estimate(plausible["random_verbs"])}
        lines += _section(
            f"Plausible to {plausible['model']}: at least a hundredth as likely as the caption", natural
        )
    lines += _section("Likely false negatives", flawed)
    lines += _section("True caption picked without the video (chance is 50%)", blind)
    lines += [
        "",
        f"{verbs['distinct']} distinct verbs, as varied as {verbs['perplexity']:.0f} equally common ones",
    ]
    lines += _section("Share of true captions' verbs, and of negatives'", shares)
    lines += _examples("Examples", report["examples"])
    lines += _examples("The least plausible", plausible["examples"] if plausible else [])
    lines += _examples("Examples judged to be entailed", false["examples"] if false else [])
    return "\n".join(lines)


def _estimate(figure: Mapping[str, Any]) -> str:
    return "{percent:.1f}% ({interval[0]:.1f} to {interval[1]:.1f}, {pairs} pairs)".format(**figure)


def _section(title: str, rows: Mapping[str, Any]) -> list[str]:
    return ["", title, *(f"  {name:<32} {value}" for name, value in rows.items())] if rows else []


def _examples(title: str, examples: Iterable[Mapping[str, str]]) -> list[str]:
    lines = [f"  {printable(pair['caption'])}\n    ✗ {printable(pair['negative'])}" for pair in examples]
    return ["", title, *lines] if lines else []

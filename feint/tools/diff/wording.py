"""Which measurable quantity a statement is about, and whether it claims more of it or less.

A clause has one head, such as "slow" or "distance", which gives the quantity and a sign. Each
negation or lessening elsewhere in the clause turns the sign over: "is not any less slow".
"""

import re
from typing import NamedTuple

from feint.tools.diff.vocabulary import (
    AMOUNTS,
    AXES,
    BODY,
    HEADS,
    MOTION,
    PHASES,
    SHRINKS,
    STATIC,
    TURNS,
    Quantity,
)

_PHRASES = {"up and down": "vertically", "back and forth": "around", "left and right": "sideways"}
# Words that only say which thing is meant, or what it is set against, would pass for comparisons.
_NAMING = rf"\b(lower (?={BODY})|the (small|larg|bigg|long|short|high|low)er (?=\w+ \w+s\b))"
_AGAINST = (
    r" ((rather )?than|instead of|compared|relative to|as (in )?the other|(when|while) the other)\b.*|"
    r"((?<=before)|(?<=after)) (the other|its counterpart).*|"
    r" (overall|in total|altogether|on average|here|of the two|in (this|one) (video|clip|take))$"
)
_FOOTAGE = "(video|clip|recording|footage|film)"


class Claim(NamedTuple):
    quantity: Quantity
    sign: int
    """1 if the statement is truer of the video with more of the quantity, and -1 if of the one with less."""


def read_by_rule(statement: str) -> Claim | None:
    """The reading of the first clause that has one."""
    readings = (_read(clause) for clause in _clauses(statement) if not _has(STATIC, clause))
    return next(filter(None, readings), None)


def is_static(statement: str) -> bool:
    """Whether the statement is known to compare pose or looks."""
    return any(_has(STATIC, clause) for clause in _clauses(statement))


def is_about_motion(statement: str) -> bool:
    return _has(MOTION, statement.lower()) or bool(read_by_rule(statement))


def names_a_phase(statement: str, name: str | None = None) -> bool:
    """Whether the statement is about one part of the action or, given a stage's name, about that one."""
    if name is None:
        return _has(PHASES, statement.lower())
    # A stage called "movement" must not capture "pauses during the movement".
    is_general = re.fullmatch(r"mov\w+|motion|action|start|end|pause", name)
    return not is_general and _has(re.escape(name), statement.lower())


def _has(words: str, text: str) -> bool:
    return bool(re.search(rf"\b({words})\b", text))


def _clauses(statement: str) -> list[str]:
    text = " ".join(re.sub("n['’]t|anything but", " not", statement.lower()).split())
    text = re.sub("|".join(_PHRASES), lambda found: _PHRASES[found[0]], re.sub(_NAMING, "the ", text))
    parts = re.split(r"[,;:.!?()]|(?<!goes on) (?:and|but|because|so that|whereas|although) ", text)
    return [re.sub(_AGAINST, "", part.strip()) for part in parts]


def _read(clause: str) -> Claim | None:
    for pattern, quantity, sign in HEADS:
        if found := re.search(pattern, clause):
            rest = f"{clause[: found.start('head')]}@{clause[found.end('head') :]}"
            turns = len(re.findall(rf"\b({TURNS}|by the other|^the other)\b", rest))
            turns += bool(re.fullmatch(AMOUNTS, found["head"])) and _has(SHRINKS, rest)
            return Claim(_narrowed(quantity, clause), sign * (-1) ** turns)
    return None


def _narrowed(quantity: Quantity, clause: str) -> Quantity:
    if quantity == "duration" and _has(rf"^(\w+ )?(\w+ )?{_FOOTAGE}|\w+er {_FOOTAGE}|frames", clause):
        return "length"
    if quantity in ("range", "distance"):
        return next((axis for axis, words in AXES.items() if _has(words, clause)), quantity)
    return quantity

"""The table of opposite actions, and the words for opposite directions."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from feint.text.lexicon import table_lines, word_set

NO_PLACE = "."
NO_OBJECT = "-"
SAME_VERB = "="
IN_OR_ON = "in|on"


def _both_ways(text: str) -> dict[str, str]:
    """Each word's opposite. Of a word's several pairs, the first counts."""
    opposite: dict[str, str] = {}
    for pair in text.split():
        one, other = pair.replace("_", " ").split("/")
        opposite.setdefault(one, other)
        opposite.setdefault(other, one)
    return opposite


SIDES = _both_ways(
    "left/right leftward/rightward leftwards/rightwards leftmost/rightmost left-most/right-most "
    "left-hand/right-hand left-handed/right-handed left-to-right/right-to-left top-left/top-right "
    "bottom-left/bottom-right clockwise/counterclockwise clockwise/anticlockwise "
    "clockwise/counter-clockwise clockwise/anti-clockwise"
)
"""What a mirror exchanges."""
DIRECTIONS = SIDES | _both_ways(
    "up/down upward/downward upwards/downwards forward/backward forwards/backwards upstairs/downstairs "
    "uphill/downhill inward/outward inwards/outwards upstream/downstream together/apart towards/away_from "
    "toward/away_from closer_to/away_from closer_to/farther_from closer_to/further_from upside_down/upright"
)
SLOPES = word_set(
    "stair staircase stairway step hill slope ramp ladder mountain wall cliff tree rope pole slide escalator"
)
"""Up these differs from down them. Up the street does not."""


class Wording(NamedTuple):
    verb: str
    particle: str
    preposition: str
    """Empty where any will do."""


class Opposite(NamedTuple):
    given: Wording
    opposite: Wording
    reversed: bool
    """Whether the one, played backwards, is the other."""


@cache
def opposites() -> dict[str, list[Opposite]]:
    """For each verb, the table's lines in their order."""
    table, section = defaultdict(list), ""
    for line in table_lines("opposites.txt"):
        if line.startswith("["):
            section = line
        else:
            left, right = (_wordings(side) for side in line.replace("<>", ">").split(">"))
            pairs = [(given, right[0]) for given in left]
            if "<>" in line and right[0].verb == SAME_VERB:
                pairs += [(right[0]._replace(verb=given.verb), given) for given in left]
            elif "<>" in line:
                pairs += [(given, left[0]) for given in right]
            for given, opposite in pairs:
                verb = given.verb if opposite.verb == SAME_VERB else opposite.verb
                table[given.verb].append(
                    Opposite(given, opposite._replace(verb=verb), section == "[reversed]")
                )
    return dict(table)


def _wordings(side: str) -> list[Wording]:
    words, _, prepositions = side.partition("_")
    verbs, _, particles = words.strip().partition(" ")
    return [
        Wording(verb, particle.replace("-", " "), preposition.replace("-", " ").strip() or preposition)
        for verb in verbs.split("/")
        for particle in particles.split("/")
        for preposition in prepositions.strip().split("/")
    ]


@cache
def phrasal_verbs() -> frozenset[tuple[str, str]]:
    """Verbs with a particle that belongs to them, and not to the noun after it."""
    listed = {
        "up": "cut chop slice wake hold set put clean tear blow warm heat dress line mix sit wash fill scoop "
        "sweep wipe dry hang tie wrap pack break rip tidy stir pile",
        "down": "lay knock slow wipe rinse cut break take tear nail pat",
        "off": "show cut wipe rinse dry wash peel tear break shake scrape dust",
        "out": "work hang make try check cut pour squeeze wring rinse wash scoop roll spread throw spit",
        "away": "throw take pull",
        "over": "knock turn flip tip fall roll",
    }
    pairs = {(verb, particle) for particle, verbs in listed.items() for verb in verbs.split()}
    given = (line.given for lines in opposites().values() for line in lines)
    return frozenset(pairs | {(wording.verb, wording.particle) for wording in given if wording.particle})


def are_opposites(verb: str, other: str) -> bool:
    return any(line.opposite.verb == other != verb for line in opposites().get(verb, ()))

"""Edits that follow from a caption's own words: the opposite action, direction and order of events.

Some are what the clip would show if it were played backwards or mirrored. Training takes those for true
captions of the changed clip, so a mark is given only where the whole caption is understood.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from feint.negatives.candidates import Candidate, as_edit, editable_clauses
from feint.negatives.clauses import AND_THEN, PATHS, PRONOUNS, Clause, Phrase, clauses, head, in_capitals_of
from feint.negatives.parsing import Parse
from feint.records import EditKind, Playback
from feint.text import lexicon as lex
from feint.text.lexicon import word_set
from feint.text.opposites import DIRECTIONS, IN_OR_ON, NO_OBJECT, NO_PLACE, SIDES, SLOPES, opposites

EDGES = word_set("left right top bottom")
SAME_BACKWARDS = word_set("move slide shift rotate turn roll spin swing tilt drift pan scroll twist transfer")
"""Played backwards these are still themselves, in the other direction. Walking and pushing are not."""
MOTIONS = SAME_BACKWARDS | word_set(
    "back bend carry climb crawl cross curl cut cycle dive drag drive fall flick flip float fly fold go hike "
    "jog jump kick lean look march pass point press pull push race reach reverse ride run sail skate "
    "ski steer step sweep swerve swim swipe throw travel veer walk wipe"
)
TURNS = word_set("turn veer swerve steer")
HANDLINGS = word_set(
    "take put pick get grab drop give place set lay rest stick slip load pass hand throw toss catch"
)
IDIOMS = word_set(
    "picture photo photograph selfie shot bite sip drink seat look shower bath walk break turn step ride nap "
    "part place care time breath lead test tour trip note order question interview call hit swing "
    "video effort show light attention stage field fire rebound"
)
"""What is taken or put in name only."""
_IN_TIME = re.compile(r"\b(?:then|before|after|until|again|first|finally|twice|back)\b", re.IGNORECASE)
_BOTH_SIDES = re.compile(r"\b(left|right) (and|or) (to )?(the )?(left|right)\b", re.IGNORECASE)
_NOT_A_SIDE = word_set("way time amount answer thing choice decision moment place one size now angle")


class Contrast(NamedTuple):
    kind: EditKind
    clause: Clause
    text: str
    verb: str = ""
    """The new verb, if there is one."""
    true_when: tuple[Playback, ...] = ()


def contrasts(parse: Parse) -> list[Candidate]:
    """The marked ones first. A replacement may hold IN_OR_ON, for a language model to settle."""
    editable = editable_clauses(parse)
    if not editable:
        return []
    found: dict[str, Contrast] = {}
    backwards = list(_played_backwards(parse, editable))
    for each in (
        *backwards,
        *_mirrored(parse, editable[0]),
        # Of events that belong together, one undone by itself makes no sense.
        *(each for each in _of_one_clause(parse, editable) if not (backwards and each.kind == "opposite")),
        *_reordered(parse, editable),
    ):
        first = found.setdefault(" ".join(each.text.split()), each._replace(true_when=()))
        found[" ".join(each.text.split())] = first._replace(true_when=first.true_when + each.true_when)
    found.pop(" ".join(parse.caption.split()), None)
    return [
        as_edit(parse.caption, each.text, each.kind, each.clause.action, each.verb)._replace(
            true_when=each.true_when
        )
        for each in found.values()
    ]


def recognised(parse: Parse, text: str) -> Candidate | None:
    """The contrast that a text from elsewhere words, if it is one."""
    for contrast in contrasts(parse):
        for preposition in ("in", "on"):
            known = contrast.text(parse.caption).replace(IN_OR_ON, preposition)
            if _gist(known) == _gist(text):
                return contrast._replace(replacement=contrast.replacement.replace(IN_OR_ON, preposition))
    return None


def _gist(text: str) -> list[str]:
    same = {"into": "in", "inside": "in", "onto": "on", "toward": "towards"}
    return [same.get(word, word) for word in lex.WORD.findall(text.lower())]


def _of_one_clause(parse: Parse, editable: Sequence[Clause]) -> Iterator[Contrast]:
    for clause in editable:
        others = {other.verb for other in clauses(parse) if other is not clause}
        opposite, _ = _opposite(clause)
        # "Closes the door and closes it" is no story.
        if opposite and not others & lex.synonyms().get(opposite.verb, {opposite.verb}):
            yield from _rewritten(parse, "opposite", [clause], [opposite])
        if turned := _turned_round(clause):
            yield from _rewritten(parse, "direction", [clause], [turned])


def _played_backwards(parse: Parse, editable: Sequence[Clause]) -> Iterator[Contrast]:
    """Every event undone, the last first."""
    events = [clause for clause in clauses(parse) if clause.verb not in lex.TIMELESS_VERBS]
    if not events or events[0] not in editable or not _in_a_row(parse.caption, events):
        return
    elsewhere = parse.caption[: events[0].start] + parse.caption[events[-1].end :]
    named = _with_nouns(events)
    undone = [backwards for clause in reversed(named) if (backwards := _undone(clause))]
    things = [(head(clause.object), [head(phrase.noun) for phrase in clause.phrases]) for clause in named]
    there_and_back = len(things) % 2 == 0 and things == things[::-1]
    if len(undone) == len(events) and not there_and_back and not _IN_TIME.search(elsewhere):
        same_verbs = {clause.name for clause in events} == {clause.name for clause in undone}
        kind: EditKind = "direction" if same_verbs and events[0].verb in SAME_BACKWARDS else "opposite"
        for contrast in _rewritten(parse, kind, events, _with_pronouns(undone)):
            yield contrast._replace(true_when=("reversed",))


def _undone(clause: Clause) -> Clause | None:
    """The clause played backwards, if there are words for that."""
    form = clause.action.form
    is_state = (
        form == "VBN"
        or (form == "VBD" and not clause.object)
        or (form == "VBG" and clause.verb in lex.POSTURES)
    )
    if is_state or any(_IN_TIME.search(text) for text in (clause.object, *(p.noun for p in clause.phrases))):
        return None
    opposite, is_reversed = _opposite(clause)
    if opposite and is_reversed:
        kept = [phrase for phrase in opposite.phrases if phrase in clause.phrases]
        is_switch = clause.verb in ("turn", "switch")  # "the second from the left" goes nowhere
        return None if any(map(_is_path, kept)) and not is_switch else opposite
    if clause.verb in SAME_BACKWARDS and not clause.particle and (turned := _turned_round(clause)):
        return (
            None
            if any(_is_path(phrase) and phrase in clause.phrases for phrase in turned.phrases)
            else turned
        )
    return None


def _is_path(phrase: Phrase) -> bool:
    return phrase.preposition in PATHS or phrase.preposition in DIRECTIONS or phrase.preposition == "out"


def _opposite(clause: Clause) -> tuple[Clause | None, bool]:
    """The opposite action, and whether it is the clause played backwards."""
    if not _is_literal(clause):
        return None, False
    places = [phrase for phrase in clause.phrases if phrase.noun and phrase.noun.split()[-1] not in EDGES]
    place = next((phrase for phrase in places if phrase.preposition in PATHS), places[0] if places else None)
    for given, opposite, is_reversed in opposites().get(clause.verb, ()):
        if given.preposition == NO_PLACE:
            fits = not any(phrase.preposition != "with" for phrase in clause.phrases)
        elif given.preposition == NO_OBJECT:
            fits = not clause.has_object
        elif given.preposition:
            fits = place is not None and place.preposition == given.preposition
        else:
            fits = place is None or place.preposition not in PATHS
        if given.particle != clause.particle or not fits:
            continue
        phrases = clause.phrases
        if place and given.preposition not in ("", NO_PLACE, NO_OBJECT):
            new = place._replace(preposition=opposite.preposition)
            phrases = tuple(new if p is place else p for p in phrases if p is not place or new.preposition)
        return replace(clause, verb=opposite.verb, particle=opposite.particle, phrases=phrases), is_reversed
    return None, False


def _is_literal(clause: Clause) -> bool:
    """Whether the words mean what the table takes them to: not so in "takes a picture" or "lays in bed"."""
    words = set(lex.WORD.findall(clause.object.lower()))
    if clause.takes_clause or clause.object.lower().startswith(("it ", "them ")):
        return False
    if words & {"together", "asleep"} or "in love" in map(" ".join, clause.phrases):
        return False
    if clause.verb not in HANDLINGS:
        return not (
            clause.verb in ("open", "close") and head(clause.object) in ("credit", "scene", "ceremony")
        )
    is_command = clause.action.form == "VB" and not clause.subject  # "put in dishwasher"
    has_thing = clause.has_object or is_command
    return has_thing and head(clause.object) not in IDIOMS


def _turned_round(clause: Clause) -> Clause | None:
    """The same motion in the other direction."""
    if clause.verb not in MOTIONS or re.search(r"\b(and|or)$", " ".join(p.noun for p in clause.phrases[:1])):
        return None  # "up and down" has no direction
    if _BOTH_SIDES.search(clause.text() or "") or (clause.verb == "pull" and not clause.object):  # "pulls up"
        return None
    phrases = list(clause.phrases)
    for at, (source, goal) in enumerate(pairwise(phrases)):
        if source.preposition == "from" and goal.preposition == "to" and source.noun and goal.noun:
            phrases[at : at + 2] = Phrase("from", goal.noun), Phrase("to", source.noun)
            return replace(clause, phrases=tuple(phrases))
    thing, _, last = clause.object.rpartition(" ")
    is_side = last in ("left", "right") and thing.lower() not in lex.DETERMINERS and not (thing and phrases)
    if is_side and (last == "left" or not phrases or clause.verb in TURNS):  # not "walks right into it"
        return replace(clause, object=f"{thing} {SIDES[last]}".strip())
    turned = replace(clause, phrases=tuple(map(_other_way, phrases)))
    sides = {word for phrase in turned.phrases for word in phrase.noun.split() if word in SIDES}
    was_both = {"left", "right"} <= {word for phrase in phrases for word in phrase.noun.split()}
    return None if turned == clause or (was_both and len(sides) == 1) else turned  # "on the left to the left"


def _other_way(phrase: Phrase) -> Phrase:
    preposition, noun = phrase
    if preposition in ("to", "toward", "towards") and (side := re.match(r"(\w+ )?(left|right)\b", noun)):
        rest = noun[side.end() :]
        if rest.split()[:1] in ([], ["side"], ["of"]):
            return Phrase(preposition, f"{side[1] or ''}{SIDES[side[2]]}{rest}")
    if preposition in ("up", "down") and noun and head(noun) not in SLOPES:
        return phrase
    return Phrase(DIRECTIONS.get(preposition, preposition), noun)


def _mirrored(parse: Parse, clause: Clause) -> Iterator[Contrast]:
    """Every left and right exchanged, if each is certainly a side."""
    caption, verbs = parse.caption, {span.start for span in parse.actions}
    words = list(lex.WORD.finditer(caption))
    lower = ["", *(word[0].lower() for word in words), ""]
    text = caption
    if _BOTH_SIDES.search(caption):
        return
    for word, before, side, after in reversed(list(zip(words, lower, lower[1:], lower[2:], strict=False))):
        if word.start() in verbs or not re.search(r"\b(left|right)|clockwise", side):
            continue
        if side not in SIDES or (side in ("left", "right") and not _is_side(before, after)):
            return
        text = text[: word.start()] + in_capitals_of(word[0], SIDES[side]) + text[word.end() :]
    yield Contrast("direction", clause, text, true_when=("mirrored",))


def _is_side(before: str, after: str) -> bool:
    if after in _NOT_A_SIDE:
        return False
    if before in lex.DETERMINERS or before in word_set("to from on top bottom upper lower far front back"):
        return True
    is_turn = any(entry.lemma in TURNS for entry in lex.verb_readings(before))
    return is_turn or (before not in ("all", "is", "just") and after in ("", "and", "then"))


def _reordered(parse: Parse, editable: Sequence[Clause]) -> Iterator[Contrast]:
    """Two events in the other order, where the caption says which came first."""
    for first, second in pairwise(clauses(parse)):
        joint = parse.caption[first.end : second.start]
        if first not in editable or second.verb in lex.VAGUE_VERBS or first.name == second.name:
            continue
        if joint.strip(" ,") in ("before", "after"):
            other = joint.replace(*(("before", "after") if "before" in joint else ("after", "before")))
            yield Contrast("order", first, parse.caption[: first.end] + other + parse.caption[second.start :])
        elif "then" in joint.lower() and _in_a_row(parse.caption, [first, second]):
            named = _with_nouns([first, second])
            if not any(word in PRONOUNS for word in (second.text() or "").split()) or named[1] != second:
                yield from _rewritten(parse, "order", [first, second], _with_pronouns(named[::-1]))


def _in_a_row(caption: str, events: Sequence[Clause]) -> bool:
    """Whether one subject does these, joined by nothing but "and", "then" and commas."""
    return all(
        AND_THEN.fullmatch(caption, one.end, other.start) and one.action.form == other.action.form
        for one, other in pairwise(events)
    )


def _with_nouns(events: Sequence[Clause]) -> list[Clause]:
    """Each "it" replaced by what it stands for."""
    named = list(events[:1])
    for clause in events[1:]:
        before, noun = named[-1], clause.object
        if noun.lower() in ("it", "them") or (not noun and clause.verb in ("put", "place")):
            # In "puts a pen in the drawer and closes it", it is the drawer.
            is_inside = before.phrases and before.phrases[-1].preposition in (
                "in",
                "into",
                "inside",
                "out of",
                "from",
            )
            is_place = is_inside and clause.verb in ("open", "close", "shut", "cover", "lock")
            noun = (before.phrases[-1].noun.replace(" open ", " ") if is_place else before.object) or noun
        named.append(replace(clause, object=noun))
    return named


def _with_pronouns(events: Sequence[Clause]) -> list[Clause]:
    short = list(events[:1])
    for before, clause in pairwise(events):
        if clause.object and clause.object == before.object:
            is_plural = head(clause.object) not in clause.object.lower().split() or " and " in clause.object
            clause = replace(clause, object="them" if is_plural else "it")
        short.append(clause)
    return short


def _rewritten(
    parse: Parse, kind: EditKind, old: Sequence[Clause], new: Sequence[Clause]
) -> Iterator[Contrast]:
    text = parse.caption
    for place, clause in reversed(list(zip(old, new, strict=True))):
        if (words := clause.text()) is None:
            return
        text = text[: place.start] + in_capitals_of(place.action.text, words) + text[place.end :]
    yield Contrast(kind, old[0], text, new[0].verb if kind == "opposite" else "")

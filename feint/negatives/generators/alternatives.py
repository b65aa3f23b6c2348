"""Other actions for a clause: what the corpus does with the same things, and what the table offers."""

import math
from collections.abc import Callable
from dataclasses import replace

from feint.negatives.candidates import NATURAL, Candidate, Vocabulary, as_edit
from feint.negatives.clauses import Clause, head
from feint.text.lexicon import FILM_NOUNS, GENERAL_VERBS, VAGUE_VERBS, alternatives

POSSIBLE = -9.0
"""The least log-probability, among verbs, of one that is proposed."""
TRUST = 2.0
"""What the word of a table is worth, in log-probability."""


def other_actions(
    caption: str, clause: Clause, vocabulary: Vocabulary, score: Callable[[str], float], has_contrast: bool
) -> list[Candidate]:
    """`score` is a language model's log-probability of a verb in the place of the clause's.

    Args:
        has_contrast: The caption has a surer negative, so a guess must be better to be worth its risk.
    """
    if activities := _other_activities(caption, clause):
        return activities
    scores = _attested(clause, vocabulary, score)
    ceiling = NATURAL - TRUST if len(scores) > 1 else math.inf  # the corpus knows its things best
    is_passive = clause.action.form == "VBN"
    # The tables know nothing of the tool: one cuts with scissors, and does not eat with them.
    has_tool = clause.has_object and any(phrase.preposition == "with" for phrase in clause.phrases)
    is_reported = caption[clause.end :].split()[:1] in (["that"], ["to"])
    for name, listed_trust in _listed(clause).items():
        trust = min(listed_trust, 0) - 1 if has_tool else listed_trust
        verb, _, preposition = name.partition(" ")
        # The mask has no room for a preposition, so the table vouches for those.
        value = (NATURAL if preposition else score(verb)) + TRUST * trust
        if (
            value >= POSSIBLE - TRUST * (trust >= 0)
            and verb != clause.verb
            and not (preposition and is_reported)
        ):
            scores.setdefault((verb, preposition), min(value - TRUST * has_contrast, ceiling))
    could_speak = clause.subject and clause.subject not in FILM_NOUNS
    if could_speak and clause.object and clause.pattern == "with an object" and not (is_passive or has_tool):
        # Where the corpus's people talk or sing, they could do so about anything in place of handling it.
        is_physical = clause.verb not in VAGUE_VERBS | GENERAL_VERBS and not clause.phrases
        for verb in sorted({"talk", "sing"}.intersection(vocabulary.get("action", ()))):
            if verb == "sing" or is_physical:
                scores.setdefault((verb, "about"), POSSIBLE if verb == "sing" else NATURAL - TRUST / 2)
    found = []
    for (verb, particle), value in scores.items():
        if words := replace(clause, verb=verb, particle=particle).text():
            text = caption[: clause.start] + words + caption[clause.end :]
            found.append(as_edit(caption, text, "action", clause.action, verb)._replace(score=value))
    return found


def _other_activities(caption: str, clause: Clause) -> list[Candidate]:
    """In "does jumping jacks", no other verb would change what is done."""
    found = []
    if clause.verb in ("do", "perform", "practice", "practise"):
        for name in sorted(alternatives().get(("by activity", head(clause.object)), ())):
            text = f"{caption[: clause.start]}{replace(clause, object=name).text()}{caption[clause.end :]}"
            if head(name) != head(clause.object):
                found.append(as_edit(caption, text, "action", clause.action, head(name)))
    return found


def _attested(
    clause: Clause, vocabulary: Vocabulary, score: Callable[[str], float]
) -> dict[tuple[str, str], float]:
    """A verb that one caption alone uses may be a slip, so the model must not object to it."""
    has_nouns = clause.has_object or clause.phrases
    least = NATURAL if clause.subject else NATURAL - TRUST  # commands read oddly to it anyway
    # A noun that the parser takes for a verb, as in "installs flooring", recurs too.
    floor = POSSIBLE - TRUST if clause.subject and not clause.has_object else -math.inf
    return {
        (verb, particle): max(score(verb), NATURAL) + math.log1p(count)
        for (verb, particle), count in vocabulary.done_like(clause).items()
        if (count > 1 and score(verb) >= floor) or (has_nouns and (particle or score(verb) >= least))
    }


def _listed(clause: Clause) -> dict[str, int]:
    """The table's verbs: 1 for those that suit the object, 0 for the verb's own, and -1 for the rest."""
    table, pattern = alternatives(), clause.pattern
    is_bare_command = not (clause.subject or clause.object) and clause.action.form == "VB"  # "stir"
    if is_bare_command and (pattern, clause.verb) not in table:
        pattern = "with an object"
    thing = clause.subject if clause.action.form == "VBN" else head(clause.object)
    for_verb = table.get((pattern, clause.verb), frozenset())
    for_thing = table.get(("by object", thing), ()) if pattern == "with an object" else ()
    trusts = dict.fromkeys(table.get((pattern, "*"), ()), -1 if for_verb or "somewhere" not in pattern else 0)
    trusts |= {verb: -1 if for_thing and " " not in verb else 0 for verb in for_verb}
    preposition = clause.phrases[0].preposition if clause.phrases and not clause.has_object else ""
    if fitting := table.get(("by preposition", preposition)):
        trusts = {verb: trust + (verb in for_verb) for verb, trust in trusts.items() if verb in fitting}
    return dict(sorted((trusts | dict.fromkeys(for_thing, 1)).items()))

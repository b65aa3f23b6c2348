"""From a meaning graph, which holds no positions, to the characters of its caption."""

import logging
import re
from collections import Counter
from collections.abc import Iterator

import penman
from penman.models import amr

from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Parse, Span
from feint.text import lexicon as lex

PREDICATE = re.compile(r"(.+)-\d{2,3}")
OBJECT_ROLES = re.compile(
    r":(ARG\d|location|instrument|destination|source|path|direction|accompanier|beneficiary)"
)

logging.getLogger("penman").setLevel(logging.ERROR)  # a bad graph is counted, not logged


def align(caption: str, graph_text: str | None) -> Parse:
    """The graph's predicates as actions and their arguments as objects, where the caption has the word."""
    graph = decode(graph_text)
    if graph is None:
        return Parse(caption, problem="invalid graph")
    concepts = {instance.source: str(instance.target).lower() for instance in graph.instances()}
    words = list(lex.WORD.finditer(caption))
    tagged = {span.start: span for span in tag(caption).actions}
    taken: set[int] = set()
    actions, objects = [], []
    for concept in concepts.values():
        if (match := PREDICATE.fullmatch(concept)) and (span := _find_action(match[1], words, tagged, taken)):
            actions.append(span)
            taken.add(span.start)
    for lemma, count in Counter(concepts[variable] for variable in _arguments(graph, concepts)).items():
        found = [span for word in words if word.start() not in taken and (span := _as_noun(word, lemma))]
        objects += found[:count]
        taken.update(span.start for span in found[:count])
    named = {piece for concept in concepts.values() for piece in concept.split("-")}
    if not taken and not any(word[0].lower() in named for word in words):
        return Parse(caption, problem="invalid graph")  # well formed, but not about this caption
    actions.sort(key=lambda span: span.start)
    objects.sort(key=lambda span: span.start)
    return Parse(caption, tuple(actions), tuple(objects))


def decode(text: str | None) -> penman.Graph | None:
    """The graph, if it is well formed and each variable has one concept."""
    try:
        graph = penman.decode(text or "", model=amr.model)
    except (penman.PenmanError, RecursionError):
        return None
    instances = graph.instances()
    whole = instances and all(instance.target for instance in instances)
    return graph if whole and len(instances) == len(graph.variables()) else None


def _arguments(graph: penman.Graph, concepts: dict[str, str]) -> Iterator[str]:
    """Variables that fill a predicate's role, directly or as members of an "and"."""
    edges = graph.edges()
    direct = [
        e.target for e in edges if PREDICATE.fullmatch(concepts[e.source]) and OBJECT_ROLES.fullmatch(e.role)
    ]
    members = [edge.target for edge in edges if edge.source in direct and edge.role.startswith(":op")]
    return iter(dict.fromkeys(direct + members))


def _find_action(
    name: str, words: list[re.Match[str]], tagged: dict[int, Span], taken: set[int]
) -> Span | None:
    lemma, *particles = name.split("-")
    if lemma in ("be", "have"):
        return None
    found = []
    for at, word in enumerate(words):
        forms = [entry.form for entry in lex.verb_readings(word[0].lower()) if entry.lemma == lemma]
        if forms and word.start() not in taken and (word.start() in tagged or not _is_nominal(words, at)):
            after = words[at + 1 : at + 1 + len(particles)]
            end = (
                after[-1].end()
                if after and [other[0].lower() for other in after] == particles
                else word.end()
            )
            guess = tagged.get(word.start())
            form = guess.form if guess and guess.form in forms else forms[0]
            found.append(Span(word.string[word.start() : end], word.start(), end, lemma, form))
    # Of "a cook cooks", or "picks a flower and picks up a vase", take the word that fits best.
    return max(found, key=lambda span: (len(span.text.split()), span.start in tagged), default=None)


def _is_nominal(words: list[re.Match[str]], at: int) -> bool:
    """AMR makes predicates of "green" and "the rain" too, where no verb could take their place."""
    text, before = words[at][0].lower(), words[at - 1][0].lower() if at else ""
    if text.endswith(("ing", "ed")):
        return False
    return bool(lex.readings(text, "JJ")) or before in lex.DETERMINERS or before in lex.PREPOSITIONS - {"to"}


def _as_noun(word: re.Match[str], concept: str) -> Span | None:
    text = word[0].lower()
    if text in lex.FUNCTION_WORDS:
        return None
    name = match[1] if (match := PREDICATE.fullmatch(concept)) else concept
    for entry in lex.readings(text, "NN") or [lex.Entry(text, "NN")]:
        if entry.lemma == name or (text, name) == ("people", "person"):
            return Span(word[0], *word.span(), *entry)
    return None

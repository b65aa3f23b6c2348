"""English words: their forms, from lemminflect's tables, and the verbs that mean alike."""

import csv
import gzip
import re
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

WORD = re.compile(r"[^\W_]+(?:[-'’][^\W_]+)*")
VERB_FORMS = ("VB", "VBD", "VBN", "VBG", "VBZ")
NOUN_FORMS = ("NN", "NNS")
FORMS = {"action": VERB_FORMS, "object": NOUN_FORMS}


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


BE = word_set("am is are was were be been being isn't aren't wasn't weren't")
HAVE = word_set("have has had having")
MODALS = word_set("can could will would shall should may might must cannot can't won't don't doesn't didn't")
SINGULAR_DETERMINERS = word_set("a an another each every one this")
PLURAL_DETERMINERS = word_set(
    "two three four five six seven eight nine ten several many few these those both various multiple"
)
DETERMINERS = (
    SINGULAR_DETERMINERS | PLURAL_DETERMINERS | word_set("the some any no his her its their my your our")
)
PREPOSITIONS = word_set(
    "about above across after against along among around at before behind below beneath beside between by "
    "down during for from in inside into like near of off on onto out outside over past through throughout "
    "to toward towards under underneath up upon via with within without"
)
SUBJECTS = word_set(
    "i you he she it we they someone somebody something anything everything nothing everyone everybody "
    "nobody who which that"
)
OBJECTS = word_set("me him her them us it himself herself itself themselves something someone")
CONJUNCTIONS = word_set("and or but then")
SUBORDINATORS = word_set("while whilst as when where because if how what why until so although whether")
ADVERBS = word_set("not also just still now again very all together always never almost there here away")
FUNCTION_WORDS = (
    BE
    | HAVE
    | MODALS
    | DETERMINERS
    | PREPOSITIONS
    | SUBJECTS
    | OBJECTS
    | CONJUNCTIONS
    | SUBORDINATORS
    | ADVERBS
)

VAGUE_VERBS = word_set(
    "appear attempt be become begin call cause come contain continue depict display do end engage enjoy "
    "feature find get go happen have include involve keep know learn let like look love mean name need "
    "regard relate remain remember see seem show showcase start stay think try use want wear wonder"
)
"""Verbs that are true of almost any clip or name nothing visible, so they make no negative."""


GENERAL_VERBS = word_set(
    "act add address adjust advise aim announce apply approach arrange assist attach bring capture "
    "change check choose collect combine comment communicate complete conduct connect control cover craft "
    "create deliver demonstrate describe design dress endorse engage enter entertain examine exhibit "
    "explore feel fill finish follow form gather generate gesture give grab grasp grip guide handle head "
    "hear help hold host illustrate imitate increase insert inspect interact introduce join judge launch "
    "lay lead leave load lose make meet mention model move note observe offer operate participate pass "
    "pick place portray pose position practice practise present press pretend produce promote provide "
    "pursue put reach receive reduce replace report respond rest reveal review say select serve set share "
    "signal solve speed spread state stop struggle study support surround switch take tell test touch "
    "train transform travel turn view visit wait wear work sit stand smile listen perform "
    "prepare analyze photograph discuss explain narrate speak record film"
)
"""Verbs that a more exact one often implies: whoever plays a guitar also holds it."""
POSTURES = word_set("sit stand lie kneel crouch squat lean bend")
TIMELESS_VERBS = word_set("show depict feature see wear use hold look contain")
"""Verbs that are as true of a clip played backwards."""
FILM_NOUNS = word_set(
    "video clip footage film scene shot frame camera angle lens view focus background foreground backdrop "
    "setting lighting light tone mood atmosphere palette color colour composition style movement overall "
    "audio music soundtrack sequence perspective we viewer"
)
"""Subjects whose verbs tell how a clip is made, and not what happens in it."""
VAGUE_NOUNS = word_set(
    "person people individual human adult character figure group thing item object stuff something one other "
    "video clip footage scene image picture front top side kind type lot"
)
VAGUE = {"action": VAGUE_VERBS, "object": VAGUE_NOUNS}


class Entry(NamedTuple):
    """One reading of a word."""

    lemma: str
    form: str
    """A Penn Treebank tag."""


@cache
def inflections() -> dict[Entry, tuple[str, ...]]:
    """The spellings of every form of every word, the usual one first."""
    # Importing lemminflect would import spaCy and torch, where installed, to read these two files.
    spec = find_spec("lemminflect")
    assert spec and spec.origin
    resources = Path(spec.origin).parent / "resources"
    tags = {"verb": VERB_FORMS, "noun": NOUN_FORMS, "adj": ("JJ", "JJR", "JJS"), "adv": ("RB", "RBR", "RBS")}
    table = {}
    with gzip.open(resources / "infl_lu.csv.gz", "rt", encoding="utf-8") as file:
        for lemma, category, *forms in csv.reader(file):
            if category in tags and lemma.islower():
                if category == "verb":
                    forms[1] = forms[1] or forms[0]
                for tag, spellings in zip(tags[category], [lemma, *forms], strict=False):
                    if spellings:
                        table[Entry(lemma, tag)] = tuple(spellings.split("/"))
    with (resources / "infl_overrides.csv").open(encoding="utf-8") as file:
        for lemma, tag, spelling in csv.reader(file):
            if tag in ("VBD", "VBN") and (entry := Entry(lemma, tag)) in table:
                table[entry] = (spelling, *table[entry])
    return table


@cache
def _readings() -> dict[str, list[Entry]]:
    readings = defaultdict(list)
    for entry, spellings in inflections().items():
        for spelling in dict.fromkeys(spellings):
            readings[spelling].append(entry)
    return dict(readings)


def known_words() -> list[str]:
    return sorted(_readings().keys() | FUNCTION_WORDS)


def is_known(word: str) -> bool:
    return word in _readings() or word in FUNCTION_WORDS


def readings(word: str, prefix: str) -> list[Entry]:
    """The readings of a lower-case word whose tag starts with `prefix`: VB, NN, JJ or RB."""
    return [entry for entry in _readings().get(word, ()) if entry.form.startswith(prefix)]


def verb_readings(word: str) -> list[Entry]:
    """The word as a verb, the likeliest lemma first. Any word in -ing may be one."""
    found = readings(word, "VB")
    if not found and word.startswith("un") and not is_known(word):  # the tables lack "unstack"
        found = [Entry(f"un{lemma}", form) for lemma, form in readings(word[2:], "VB")]
    if not found and word.endswith("ing") and len(word) > 5 and word.isascii() and word not in FUNCTION_WORDS:
        stem = word[:-3]
        stems = [
            lemma for lemma in (stem, stem + "e", stem[:-1]) if lemma in synonyms() or readings(lemma, "VB")
        ]
        found = [Entry(stems[0] if stems else stem, "VBG")]
    # "fell" and "found" are more often forms of a common verb than verbs of their own.
    return sorted(
        found, key=lambda entry: (entry.lemma not in synonyms(), entry.form != "VB", len(entry.lemma))
    )


def inflect(lemma: str, form: str) -> str | None:
    if spellings := inflections().get(Entry(lemma, form)):
        return spellings[0]
    stem = inflections().get(Entry(lemma[2:], form)) if lemma.startswith("un") else None
    return f"un{stem[0]}" if stem else None


@cache
def synonyms() -> dict[str, frozenset[str]]:
    """For each common verb, the verbs that can describe the same event, itself included."""
    related = defaultdict(set)
    for line in table_lines("verbs.txt"):
        general, specific = _around_colon(line)
        for verb in general:
            for other in general + specific:
                related[verb].add(other)
                related[other].update((verb, other))
    return {verb: frozenset(others) for verb, others in related.items()}


@cache
def alternatives() -> dict[tuple[str, str], frozenset[str]]:
    """For a section of the table and a verb, the verbs that could take its place and look different."""
    table, section = defaultdict(set), ""
    for line in table_lines("alternatives.txt"):
        if line.startswith("["):
            section = line.strip("[]")
            continue
        replaced, family = _around_colon(line)
        for word in replaced:
            table[section, word].update(set(family) - {word})
    return {key: frozenset(others) for key, others in table.items()}


@cache
def common_verbs() -> frozenset[str]:
    """The verbs that the tables list."""
    replaced = (verb for section, verb in alternatives() if not section.startswith("by "))
    return frozenset(verb for verb in (*synonyms(), *replaced) if verb.isalpha())


def table_lines(name: str) -> list[str]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [kept for line in lines if (kept := line.partition("#")[0].strip())]


def _around_colon(line: str) -> tuple[list[str], list[str]]:
    before, after = ([verb.replace("_", " ") for verb in side.split()] for side in line.partition(":")[::2])
    return before, after

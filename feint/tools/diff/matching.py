"""Matching the open task's own statements to the labelled ones, by a language model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from more_itertools import chunked

from feint.llm import ChatClient

PAIRS_PER_CHECK = 6


class Match(NamedTuple):
    proposal: int
    is_opposite: bool
    """The two speak of one thing from opposite ends, as straighter and more bent do."""


def match(
    chat: ChatClient, action: str, labelled: Sequence[str], proposals: Sequence[str]
) -> dict[int, Match]:
    """Labelled statements' matches, by number. No proposal serves twice; an invalid reply matches none."""
    if not (labelled and proposals):
        return {}
    request = (
        f"These statements compare two videos of {action}.\nReferences:\n{_numbered(labelled)}\n"
        f"Candidates:\n{_numbered(proposals)}\nFor each reference, find the candidate that is about the same "
        "visual difference, even if worded as its opposite. Use no candidate twice. "
        "Reply with one line for each "
        "reference, as 'reference number: candidate number' or 'reference number: none'."
    )
    chosen: dict[int, int] = {}
    for reference, word in _answers(chat, request, len(labelled)).items():
        if word.isdecimal() and 0 < int(word) <= len(proposals) and int(word) - 1 not in chosen.values():
            chosen[reference] = int(word) - 1
    matches = {}
    for some in chunked(chosen.items(), PAIRS_PER_CHECK):
        listed = _numbered(
            [f"{labelled[reference]!r} and {proposals[proposal]!r}" for reference, proposal in some]
        )
        request = (
            f"Does each pair of statements point the same way, or opposite ways?\n{listed}\n"
            "Reply with one line for each pair, as 'number: same' or 'number: opposite'."
        )
        for number, word in _answers(chat, request, len(some)).items():
            if word in ("same", "opposite"):
                matches[some[number][0]] = Match(some[number][1], word == "opposite")
    return matches


def _numbered(texts: Sequence[str]) -> str:
    return "\n".join(f"{number}. {' '.join(text.split())}" for number, text in enumerate(texts, start=1))


def _answers(chat: ChatClient, request: str, count: int) -> dict[int, str]:
    """The word after each number from 1 to `count`, by number from 0."""
    reply = chat.complete([[{"role": "user", "content": request}]])[0].text.lower()
    lines = re.findall(
        r"^\W*?(?:reference |pair )?(\d{1,4})[^\w\n]+(?:candidate )?(\w{1,9})[^\w\n]*$", reply, re.MULTILINE
    )
    return {int(number) - 1: word for number, word in lines if 0 < int(number) <= count}

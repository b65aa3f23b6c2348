"""The language model's part: it proposes differences, splits the action into stages and links the two.

Replies are plain lines after one worked example, which small models manage where they fail at JSON.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from feint.llm import ChatClient, Messages

MAX_STAGES = 5
MAX_WORDS = 25
NAME_SIMILARITY = 0.8

_EXAMPLE = "opening an umbrella"
_EXAMPLE_DIFFERENCES = """the umbrella is held higher
the elbows are more bent
the canopy opens faster
the feet are wider apart"""
_EXAMPLE_STAGES = """\
holding: a hand grips a closed umbrella; a thin rolled canopy; both hands low; folded ribs; a loose strap
pushing: a hand slides up the shaft; a half-spread canopy; one arm stretched; a cone of cloth; slanting ribs
sheltering: a round canopy overhead; taut cloth; one hand on the handle; a head in shade; an upright shaft"""
_COMPARATIVE = re.compile(r"\b(more|less|fewer|(?:is|are|\w+s) (?:\w+ )?\w{2,}er)\b")
_NAMES_A_VIDEO = re.compile(r"\b((video|clip) [ab12]|(first|second) (video|clip))\b")


@dataclass(frozen=True)
class Stage:
    name: str
    captions: tuple[str, ...]
    """How single frames of the stage look."""


def propose(chat: ChatClient, action: str, count: int) -> list[str]:
    """At most `count` comparative statements. The model sees neither video."""

    def request(action: str, count: int) -> str:
        return (
            f"Two videos show this action: {action}. List {count} visible ways in which "
            "two performances of it "
            "often differ, one on each line. Each line is a short comparative statement "
            "that names neither video."
        )

    lines = _lines(_ask(chat, request(_EXAMPLE, 4), _EXAMPLE_DIFFERENCES, request(action, count)))
    valid = [
        line
        for line in lines
        if _COMPARATIVE.search(line) and not _NAMES_A_VIDEO.search(line) and len(line.split()) <= MAX_WORDS
        if not _is_copied(line, action)
    ]
    return list(dict.fromkeys(valid))[:count]


def split_into_stages(chat: ChatClient, action: str) -> list[Stage]:
    """Two to five stages in order, or none if the reply holds none."""

    def request(action: str) -> str:
        return (
            f"Split this action into at most {MAX_STAGES} stages, in order: {action}. "
            "Write one line for each: its "
            "name, a colon, then five captions of how a single frame of it looks, separated by semicolons. "
            "Leave the action's own name out of the captions."
        )

    stages: dict[str, list[str]] = {}
    for line in _lines(_ask(chat, request(_EXAMPLE), _EXAMPLE_STAGES, request(action))):
        name, _, captions = line.partition(":")
        if 0 < len(name.split()) <= 6 and not _is_copied(line, action) and len(stages) < MAX_STAGES:
            stages.setdefault(
                name.strip(), list(dict.fromkeys(filter(None, map(str.strip, captions.split(";")))))
            )
    uses = Counter(caption for captions in stages.values() for caption in captions)
    distinct = [Stage(name, tuple(c for c in captions if uses[c] == 1)) for name, captions in stages.items()]
    described = [stage for stage in distinct if stage.captions]
    return _pruned(chat, described) if len(described) > 1 else []


def generic_stages(action: str) -> list[Stage]:
    """What stands in when the model gives no stages."""
    moments = {
        "start": ("about to begin", "at rest before"),
        "middle": ("in the middle of", "at the peak of"),
    }
    moments["end"] = ("at the end of", "at rest after")
    return [
        Stage(name, tuple(f"{phrase} {action}" for phrase in phrases)) for name, phrases in moments.items()
    ]


def link(
    chat: ChatClient, action: str, stages: Sequence[Stage], statements: Sequence[str]
) -> list[list[int]]:
    """For each statement, the stages in which it shows: the middle one if the reply names none."""
    names = [stage.name for stage in stages]
    requests = [
        f"The action {action!r} has these stages: {', '.join(names)}. In which of them can one judge whether "
        f"{statement!r}? Reply with their names only, separated by commas."
        for statement in statements
    ]
    links = []
    for reply in chat.complete([[{"role": "user", "content": request}] for request in requests]):
        words = [word.strip() for line in _lines(reply.text) for word in line.split(",")]
        named = {
            names.index(name) for word in words for name in get_close_matches(word, names, 1, NAME_SIMILARITY)
        }
        links.append(sorted(named) or [len(stages) // 2])
    return links


def _pruned(chat: ChatClient, stages: list[Stage]) -> list[Stage]:
    """Without the captions that the model says fit several stages; each stage keeps at least one."""
    if all(len(stage.captions) == 1 for stage in stages):
        return stages
    listed = "\n".join(f"{stage.name}: {'; '.join(stage.captions)}" for stage in stages)
    request = (
        f"These captions should tell the stages of an action apart:\n{listed}\n"
        "Copy those that would fit several of the stages, one on each line, or reply none."
    )
    vague = set(_lines(chat.complete([[{"role": "user", "content": request}]])[0].text))
    return [Stage(s.name, tuple(c for c in s.captions if c not in vague) or s.captions) for s in stages]


def _ask(chat: ChatClient, example: str, example_reply: str, request: str) -> str:
    turns = [("user", example), ("assistant", example_reply), ("user", request)]
    messages: Messages = [{"role": role, "content": text} for role, text in turns]
    return chat.complete([messages])[0].text


def _lines(reply: str) -> list[str]:
    """In lower case, without bullets, numbers, emphasis or full stops."""
    lines = (
        re.sub(r"^\s*([-•]|\d+[.):])\s*", "", line.replace("*", "")) for line in reply.lower().splitlines()
    )
    return [text for line in lines if (text := line.strip(" .\"'`"))]


def _is_copied(line: str, action: str) -> bool:
    return any(word in line for word in ("umbrella", "canopy")) and "umbrella" not in action.lower()

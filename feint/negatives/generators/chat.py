"""Negatives from a chat model, which can also change the preposition after a verb."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from feint.config.negatives import NegativesConfig
from feint.errors import InputError
from feint.llm import ChatClient, Messages, Reply
from feint.negatives.candidates import Proposal, Vocabulary, from_rewrite, slots
from feint.negatives.parsing import Parse

LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+")
RANK_STEP = 0.2
"""How much less plausible each line of a reply is taken to be than the one before."""


def read_prompt(path: Path | None) -> Template:
    path = path or Path(__file__).with_name("prompt.txt")
    try:
        prompt = Template(path.read_text(encoding="utf-8-sig").strip())
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the prompt {path}: {error}. Name a UTF-8 text file.") from error
    names = set(prompt.get_identifiers())
    if not prompt.is_valid() or "caption" not in names or names - {"caption", "action", "count"}:
        raise InputError(
            f"{path} must hold $caption, and may hold $action and $count. Write any other $ as $$."
        )
    return prompt


class ChatGenerator:
    def __init__(self, settings: NegativesConfig) -> None:
        self.count = settings.count
        self.prompt = read_prompt(settings.prompt)
        self.client = ChatClient(settings.model_name, settings.chat, settings.cache)

    def conversation(self, parse: Parse) -> Messages:
        caption = " ".join(parse.caption.split())  # a line break would pass for a line of the prompt
        text = self.prompt.substitute(
            caption=caption,
            action=next((s.text for s in slots(parse, "action")), "the main one"),
            count=self.count,
        )
        return [{"role": "user", "content": text}]

    def propose(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[Proposal]:
        replies = self.client.complete([self.conversation(parse) for parse in parses])
        return [_read_reply(parse, reply) for parse, reply in zip(parses, replies, strict=True)]


def _read_reply(parse: Parse, reply: Reply) -> Proposal:
    """The lines that are the caption with one action changed; greetings and remarks are not."""
    if reply.problem:
        return Proposal(problem=reply.problem)
    lines = (LIST_MARK.sub("", line) for line in reply.text.splitlines())
    edits = [edit for line in lines if (edit := from_rewrite(parse, line))]
    ranked = [edit._replace(score=-RANK_STEP * rank) for rank, edit in enumerate(edits)]
    return Proposal(ranked, "" if ranked else "chatty reply")

"""Negatives from a chat model, which also writes a paraphrase as a hard positive."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from feint.config.negatives import NegativesConfig
from feint.errors import InputError
from feint.llm import FAILED, ChatClient, Messages, Reply
from feint.negatives.candidates import Candidate, Proposal, Vocabulary, from_rewrite, slots
from feint.negatives.generators.contrasts import recognised
from feint.negatives.parsers.tagger import tag
from feint.negatives.parsing import Parse
from feint.text import lexicon as lex
from feint.text.captions import caption_key

LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+")
KIND_MARK = re.compile(r"^\W*(opposite|direction|order|action|same)\W*:\W*", re.IGNORECASE)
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
        if failed := sum(reply.problem == FAILED for reply in replies):
            raise InputError(
                f"{failed:,} of {len(replies):,} requests to {self.client.settings.endpoint} failed, so the "
                "negatives are not finished. Run again: the other replies are saved, and only these are sent."
            )
        return [_read_reply(parse, reply) for parse, reply in zip(parses, replies, strict=True)]


def _read_reply(parse: Parse, reply: Reply) -> Proposal:
    """The lines that are edits of the caption; greetings and remarks are not."""
    if reply.problem:
        return Proposal(problem=reply.problem)
    edits: list[Candidate] = []
    same = []
    for line in reply.text.splitlines():
        line = LIST_MARK.sub("", line)
        kind, line = (mark[1].lower(), line[mark.end() :]) if (mark := KIND_MARK.match(line)) else ("", line)
        if kind == "same":
            same.append(line.strip(' "*'))
        elif edit := recognised(parse, line) or from_rewrite(parse, line):
            edits.append(edit._replace(score=-RANK_STEP * len(edits)))
    false = {caption_key(edit.text(parse.caption)) for edit in edits}
    paraphrases = [text for text in same if caption_key(text) not in false and _is_paraphrase(parse, text)]
    return Proposal(edits, "" if edits else "chatty reply", paraphrases[:1])


def _is_paraphrase(parse: Parse, text: str) -> bool:
    """Small models repeat the caption, or go on falsifying it. So the things and the events must stay."""
    own, new = tag(parse.caption), tag(text)
    if caption_key(text) == caption_key(parse.caption) or len(own.actions) != len(new.actions):
        return False
    for one, other in zip(own.actions, new.actions, strict=True):
        are_listed = one.lemma in lex.synonyms() and other.lemma in lex.synonyms()
        if are_listed and other.lemma not in lex.synonyms()[one.lemma]:
            return False
    edit = recognised(parse, text) or from_rewrite(parse, text)
    same_things = {span.lemma for span in own.objects} == {span.lemma for span in new.objects}
    return same_things and bool(new.actions) and not (edit and edit.is_contrast)

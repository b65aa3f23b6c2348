"""What a corpus would cost, before any of it is made."""

from collections.abc import Iterable

from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import slots
from feint.negatives.components import is_usable, load_parser
from feint.negatives.generators.chat import ChatGenerator
from feint.negatives.parsers.tagger import Tagger
from feint.progress import printable

CHARACTERS_PER_TOKEN = 4
"""The usual figure for English. A remote model's tokenizer is not at hand."""


def dry_run(captions: Iterable[str], settings: NegativesConfig) -> str:
    """The requests and tokens that are still to be paid for, and the first request."""
    # A model is too slow for an estimate, and the rules find nearly the same actions.
    parser = Tagger() if settings.amr_model or settings.parser_name == "tagger" else load_parser(settings)
    parses = parser.parse(list(dict.fromkeys(captions)))
    if settings.generator != "chat":
        blanks = sum(len(slots(parse, kind)) for parse in parses for kind in settings.quotas)
        return f"{blanks:,} words to replace in {len(parses):,} distinct captions, and no requests"
    generator = ChatGenerator(settings)
    usable = [parse for parse in parses if is_usable(parse, settings)]
    conversations = [generator.conversation(parse) for parse in usable]
    prompts = [messages[0]["content"] for messages in generator.client.unanswered(conversations).values()]
    reply = settings.count * sum(len(parse.caption) + 1 for parse in usable) / max(len(usable), 1)
    sent, received = (round(n / CHARACTERS_PER_TOKEN) for n in (sum(map(len, prompts)), reply * len(prompts)))
    lines = [
        f"{len(prompts):,} requests to {settings.chat.endpoint or 'a local model'} ({settings.model_name}); "
        f"{len(conversations) - len(prompts):,} more are answered already",
        f"about {sent:,} prompt tokens and {received:,} reply tokens "
        f"(at most {settings.chat.max_reply_tokens * len(prompts):,})",
    ]
    return "\n".join(
        lines + (["", "The first request:", *map(printable, prompts[0].splitlines())] if prompts else [])
    )

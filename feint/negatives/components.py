"""The parser and generator that the settings name."""

from typing import TYPE_CHECKING

from feint.config.negatives import NegativesConfig
from feint.imports import import_named
from feint.negatives.candidates import NegativeGenerator, slots
from feint.negatives.parsers.masked import MaskedTagger
from feint.negatives.parsers.tagger import Tagger
from feint.negatives.parsing import CaptionParser, Parse, screen

if TYPE_CHECKING:
    from feint.negatives.masked_model import MaskedModel

PARSERS = {"amr": "feint.negatives.parsers.amr.AmrParser"}
GENERATORS = {
    "mask": "feint.negatives.generators.mask.MaskGenerator",
    "chat": "feint.negatives.generators.chat.ChatGenerator",
}


def load_components(settings: NegativesConfig) -> tuple[CaptionParser, NegativeGenerator]:
    generator = import_named(GENERATORS.get(settings.generator, settings.generator))(settings)
    if settings.generator == "mask" and settings.parser_name == "tagger":
        return MaskedTagger(lambda: generator.model), generator
    return load_parser(settings), generator


def load_parser(settings: NegativesConfig) -> CaptionParser:
    """The tagger asks a masked model only where mask filling needs one anyway."""
    name = settings.parser_name
    if name == "tagger" and settings.generator == "mask":
        return MaskedTagger(lambda: _masked_model(settings.model_name))
    return Tagger() if name in ("tagger", "rules") else import_named(PARSERS.get(name, name))(settings)


def _masked_model(name: str) -> "MaskedModel":
    from feint.negatives.masked_model import MaskedModel

    return MaskedModel(name)


def is_usable(parse: Parse, settings: NegativesConfig) -> bool:
    """Whether the generator is asked about this caption. A chat model finds the action by itself."""
    if settings.generator == "chat":
        return not screen(parse.caption)
    return not parse.problem and any(slots(parse, kind) for kind in settings.quotas)

"""The parser and generator that the settings name."""

from feint.config.negatives import NegativesConfig
from feint.imports import import_named
from feint.negatives.candidates import NegativeGenerator
from feint.negatives.parsers.tagger import Tagger
from feint.negatives.parsing import CaptionParser

PARSERS = {"amr": "feint.negatives.parsers.amr.AmrParser"}
GENERATORS = {
    "mask": "feint.negatives.generators.mask.MaskGenerator",
    "chat": "feint.negatives.generators.chat.ChatGenerator",
}


def load_parser(settings: NegativesConfig) -> CaptionParser:
    name = settings.parser_name
    return Tagger() if name == "tagger" else import_named(PARSERS.get(name, name))(settings)


def load_generator(settings: NegativesConfig) -> NegativeGenerator:
    return import_named(GENERATORS.get(settings.generator, settings.generator))(settings)

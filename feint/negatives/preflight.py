"""What would stop a corpus, found before any long work."""

from feint.config.negatives import NegativesConfig
from feint.hub import model_folder
from feint.imports import import_named
from feint.llm import ChatClient
from feint.negatives.generators.chat import read_prompt
from feint.negatives.parsers.amr import amr_tokenizer, check_amr
from feint.text_models import teacher_folder


def check_files(settings: NegativesConfig) -> None:
    """Stop on a missing extra, AMR folder or class, or a bad prompt. Loads no model and sends nothing."""
    if settings.parser_name == "amr":
        check_amr(settings)
    if settings.generator == "chat":
        read_prompt(settings.prompt)
    for name in {settings.parser_name, settings.generator} - {"tagger", "rules", "amr", "mask", "chat"}:
        import_named(name)


def fetch_models(settings: NegativesConfig) -> None:
    """Download what is not cached, on this machine, since a cluster's nodes may have no network."""
    teacher_folder(settings.teacher)
    if settings.runs_its_model:
        model_folder(settings.model_name)
    if settings.parser_name == "amr" and settings.amr_model:
        amr_tokenizer(settings.amr_model)


def preflight(settings: NegativesConfig) -> None:
    """`check_files`, and a short request that proves the endpoint, its model and the key."""
    check_files(settings)
    if settings.generator == "chat" and settings.chat.endpoint:
        ChatClient(settings.model_name, settings.chat, settings.cache).check()

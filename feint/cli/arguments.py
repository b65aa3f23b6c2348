"""A function's signature as a command line.

Ordinary parameters are positional, `*rest` takes one or more, and keyword-only ones are options:
a `bool` is a flag, and a dataclass gives one option per field. `**overrides` takes recipe keys.
"""

import argparse
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NoReturn, get_args, get_origin, get_type_hints

import docstring_parser

from feint.config.fields import build, convert, leaf_fields, nest
from feint.config.recipe import Recipe
from feint.errors import InputError, suggestion

Command = Callable[..., None]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def summary(command: Command) -> str:
    return (command.__doc__ or "").partition("\n")[0]


def bind(command: Command, name: str, arguments: Sequence[str]) -> partial[None]:
    """`command`, ready to call, with `arguments` parsed by its signature."""
    parameters = inspect.signature(command).parameters.values()
    types = get_type_hints(command)
    parser = _parser(command, name)
    namespace, unknown = parser.parse_known_intermixed_args(arguments)
    given = vars(namespace)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        unknown = _take_mapping_entries(unknown, given)
    if unknown:
        word = unknown[0].partition("=")[0]
        hint = suggestion(word, parser._option_string_actions) if word[:1] == "-" else parser.format_usage()
        raise InputError(f"Unknown argument {word}. {hint.strip()}")

    positional: list[Any] = []
    keyword: dict[str, Any] = {}
    for parameter in parameters:
        key, kind = parameter.name, types[parameter.name]
        if parameter.kind is parameter.VAR_KEYWORD:
            keyword |= given
        elif parameter.kind is parameter.VAR_POSITIONAL:
            positional += convert(given.pop(key), list[kind], key.upper())  # type: ignore[valid-type]
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(convert(given.pop(key), kind, key.upper()))
        elif dataclasses.is_dataclass(kind):
            keys = [dotted for dotted, _, _ in leaf_fields(kind) if dotted in given]  # type: ignore[arg-type]
            keyword[key] = build(kind, nest({dotted: given.pop(dotted) for dotted in keys}))
        elif key in given:
            keyword[key] = convert(given.pop(key), kind, _spellings(key)[0])
    return partial(command, *positional, **keyword)


def _take_mapping_entries(unknown: list[str], given: dict[str, Any]) -> list[str]:
    """Move `--section.key VALUE` pairs into `given`: the recipe knows names such as data.test.NAME."""
    words = [piece for word in unknown for piece in (word.split("=", 1) if word[:2] == "--" else [word])]
    while len(words) > 1 and words[0].startswith("--") and "." in words[0]:
        given[words[0][2:]] = words[1]
        words = words[2:]
    return words


def _parser(command: Command, name: str) -> _Parser:
    docs = docstring_parser.parse(command.__doc__ or "", docstring_parser.Style.GOOGLE)
    helps = {parameter.arg_name.lstrip("*"): parameter.description or "" for parameter in docs.params}
    parser = _Parser(
        name, description=docs.description, allow_abbrev=False, argument_default=argparse.SUPPRESS
    )
    types = get_type_hints(command)
    usage = [name]
    for parameter in inspect.signature(command).parameters.values():
        key, kind = parameter.name, types[parameter.name]
        if parameter.kind is parameter.VAR_KEYWORD:
            _add_settings(parser, Recipe)
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            many: dict[str, Any] = {"nargs": "+"} if parameter.kind is parameter.VAR_POSITIONAL else {}
            parser.add_argument(key, metavar=key.upper(), help=_help(helps.get(key, "")), **many)
            usage.append(key.upper() + "..." * bool(many))
        elif dataclasses.is_dataclass(kind):
            _add_settings(parser, kind)
        else:
            required = parameter.default is parameter.empty
            _add_option(
                parser, key, kind, helps.get(key, ""), None if required else parameter.default, required
            )
            usage += [f"--{key} {key.upper()}"] * required
    parser.usage = " ".join([*usage, "[options]"])
    return parser


def _add_settings(parser: _Parser, settings: Any) -> None:
    for key, section, field in leaf_fields(settings):
        default = None if field.default is dataclasses.MISSING else field.default
        _add_option(parser, key, field.type, _field_docs(section).get(field.name, ""), default)


def _add_option(
    parser: _Parser, key: str, kind: Any, text: str, default: Any, required: bool = False
) -> None:
    options: dict[str, Any] = {"metavar": key.rpartition(".")[2].upper()}
    if kind is bool or ("." in key and bool in get_args(kind)):
        # Settings can be switched off again (`--train.compile false`); plain flags take no value.
        takes_value = default is True or "." in key
        options = (
            {"nargs": "?", "const": "true", "metavar": "BOOL"} if takes_value else {"action": "store_true"}
        )
    elif get_origin(kind) in (list, tuple):
        options["action"] = "append"
    shown, *hidden = _spellings(key)
    parser.add_argument(shown, *hidden, dest=key, required=required, help=_help(text, default), **options)


def _spellings(key: str) -> list[str]:
    """Recipe keys are spelt as in the recipe; other options take dashes or underscores."""
    key = key.rstrip("_")  # as a word of Python's must be spelt
    return [f"--{key}"] if "." in key else list(dict.fromkeys([f"--{key.replace('_', '-')}", f"--{key}"]))


def _help(text: str, default: Any = None) -> str:
    stated = "" if default is None or default is False or default in ("", ()) else f" Default: {default}."
    return (text + stated).replace("%", "%%")


@cache
def _field_docs(section: type) -> dict[str, str]:
    return {
        field.arg_name: field.description or ""
        for owner in section.__mro__[-2::-1]
        for field in docstring_parser.parse_from_object(owner).params
    }

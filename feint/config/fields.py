"""Field types that several sections share, and the conversion of typed text into settings."""

import dataclasses
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar, get_type_hints

from feint.errors import InputError, suggestion

MAX_FRAMES = 1024
"""Of one clip, which a worker holds at once."""

TrainedLayers = int | Literal["all", "head", "frozen"]
"""How much of a tower learns: all, its top N layers and head, only its head, or nothing."""

INCIDENTAL = {"incidental": True}

Value = TypeVar("Value")


def incidental(default: Value) -> Value:
    """The default of a setting that says where or how fast work is done, and does not change its result.

    Such a setting may change while a run goes on, and never reaches a model card.
    """
    return dataclasses.field(default=default, metadata=INCIDENTAL)


def deciding(section: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Of a section's nested plain values, those that change the result."""
    types = get_type_hints(section)
    return {
        name: deciding(types[name], values[name]) if dataclasses.is_dataclass(types[name]) else values[name]
        for field in dataclasses.fields(section)
        if (name := field.name) in values and field.metadata != INCIDENTAL
    }


def require_at_least(minimum: float, settings: object, *names: str) -> None:
    """For `__post_init__`: each named field is `minimum` or more, or is not a number."""
    for name in names:
        value = getattr(settings, name)
        if isinstance(value, int | float) and not value >= minimum:
            raise InputError(f"{name} is {value}, but must be at least {minimum:g}.")


def require_at_most(maximum: float, settings: object, *names: str) -> None:
    """For `__post_init__`: each named field is `maximum` or less, or is not a number."""
    for name in names:
        if isinstance(value := getattr(settings, name), int | float) and value > maximum:
            raise InputError(f"{name} is {value}, but must be at most {maximum:,}.")


def require_share(settings: object, *names: str) -> None:
    """For `__post_init__`: each named field lies between 0 and 1."""
    for name in names:
        if not 0 <= (value := getattr(settings, name)) <= 1:
            raise InputError(f"{name} is {value}, but must be between 0 and 1.")


def leaf_fields(section: type, prefix: str = "") -> Iterator[tuple[str, type, dataclasses.Field[Any]]]:
    """Every setting below a dataclass: its dotted key, the class that declares it, and its field."""
    types = get_type_hints(section)
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(types[field.name]):
            yield from leaf_fields(types[field.name], f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, section, field


def convert(text: Any, kind: Any, name: str) -> Any:
    """Text (or lists and mappings of it) as the type `kind`.

    The type decides, not the spelling, so `007` stays a name and `1e-4` becomes a number.
    """
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(kind)
    if text in ("", "null", "~") and type(None) in getattr(kind, "__args__", ()):
        return None
    try:
        return adapter.validate_python(text)
    except ValidationError as error:
        expected = dict.fromkeys(problem["msg"].removeprefix("Input ") for problem in error.errors())
        raise InputError(f"{name} is {_shown(text)}, but {', or '.join(expected)}.") from error


def _shown(value: Any) -> str:
    """Cut short, since a few lines of YAML aliases can stand for billions of items."""
    limits = reprlib.Repr()
    limits.maxlevel, limits.maxstring = 2, 200
    return limits.repr(value)


def build(section: Any, values: Any, prefix: str = "") -> Any:
    """The dataclass `section` from nested mappings of text, with unknown and missing keys named."""
    if not isinstance(values, Mapping):
        raise InputError(
            f"{prefix.rstrip('.') or 'A recipe'} must hold `key: value` lines, not {_shown(values)}."
        )
    types = get_type_hints(section)
    for key in values.keys() - types.keys():
        known = [prefix + name for name in types] + [dotted for dotted, _, _ in leaf_fields(section, prefix)]
        misplaced = " or ".join(name for name in known if name.endswith(f".{key}"))
        hint = f"Did you mean {misplaced}?" if misplaced else suggestion(prefix + key, dict.fromkeys(known))
        raise InputError(f"Unknown key {prefix}{key}. {hint}")
    arguments = {}
    for field in dataclasses.fields(section):
        kind, key = types[field.name], prefix + field.name
        if dataclasses.is_dataclass(kind):
            arguments[field.name] = build(kind, values.get(field.name) or {}, key + ".")
        elif field.name in values:
            arguments[field.name] = convert(values[field.name], kind, key)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise InputError(f"{key} is required. Set it in the recipe, or pass --{key} VALUE.")
    try:
        return section(**arguments)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error


def nest(dotted: Mapping[str, Any], into: dict[str, Any] | None = None) -> dict[str, Any]:
    """Set `{"a.b": 1}` as `{"a": {"b": 1}}`, in a new mapping or over an existing one."""
    nested = {} if into is None else into
    for key, value in dotted.items():
        *sections, name = key.split(".")
        level = nested
        for section in sections:
            if not isinstance(level.get(section), dict):
                level[section] = {}
            level = level[section]
        level[name] = value
    return nested

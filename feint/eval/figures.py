"""Nested figures whose leaves are estimates: their paired differences, and their form in JSON."""

from typing import Any, NamedTuple

from feint.eval.bootstrap import Estimate

Figures = dict[str, Any]

ROUNDING = 1e-9


def difference(after: Figures, before: Figures) -> Figures:
    """The paired difference of every estimate that both hold, in the same layout."""
    changes: Figures = {}
    for key, value in after.items():
        if isinstance(value, Estimate) and key in before:
            changes[key] = value - before[key]
        elif isinstance(value, dict) and (inner := difference(value, before.get(key, {}))):
            changes[key] = inner
    return changes


def as_json(figures: Figures) -> Figures:
    """Plain values. Each estimate becomes its number, with `[low, high]` under `intervals` beside it."""
    plain: Figures = {}
    intervals = {}
    for key, value in figures.items():
        if isinstance(value, Estimate):
            plain[key], intervals[key] = value.value, list(value.interval)
        else:
            plain[key] = as_json(value) if isinstance(value, dict) else value
    return plain | ({"intervals": intervals} if intervals else {})


def compared(models: dict[str, Figures]) -> dict[str, Figures]:
    """Each model's figures as JSON. All but the first also get their `difference` from the first.

    The last also gets `difference_from` each model in between, by label.
    """
    first, *others = models

    def change(label: str, against: str) -> Figures:
        return {"against": against} | difference(models[label], models[against])

    changes: dict[str, Figures] = {label: {"difference": change(label, first)} for label in others}
    if between := others[:-1]:
        changes[others[-1]]["difference_from"] = {label: change(others[-1], label) for label in between}
    return {label: as_json(figures | changes.get(label, {})) for label, figures in models.items()}


class Figure(NamedTuple):
    """A figure read back from JSON."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, else 0."""
        return (self.low > ROUNDING) - (self.high < -ROUNDING)

    def number(self, digits: int = 1, signed: bool = False) -> str:
        return f"{self.value:{'+' * signed}z.{digits}f}"

    def bounds(self, digits: int = 1) -> str:
        return f"[{self.low:z.{digits}f}, {self.high:z.{digits}f}]"

    def text(self, digits: int = 1, signed: bool = False) -> str:
        return f"{self.number(digits, signed):>5} {self.bounds(digits)}"


def look_up(figures: Figures, *path: str) -> Figure | None:
    """The figure at a path through the JSON form, or None if there is none."""
    for key in path[:-1]:
        figures = figures.get(key, {})
    return Figure(figures[path[-1]], *figures["intervals"][path[-1]]) if path[-1] in figures else None

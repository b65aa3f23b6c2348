"""Further cards for the report, or for a page of their own, made of plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from feint.files import write_text
from feint.pages import render


@dataclass(frozen=True)
class Panel:
    """A card with a title and any of a sentence, named facts, a table and a chart."""

    title: str
    lead: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    chart: Markup | None = None
    """Inline SVG, or an image with a data URL. Unlike all else here, it is not escaped."""
    test_set: str | None = None
    """The name of the test set that it is shown with. Unset, it is shown with the training."""


def write_page(path: Path, title: str, panels: Sequence[Panel], kind: str = "comparison") -> None:
    """A page that holds nothing but panels, under the heading `feint KIND`."""
    write_text(path, render("panels.html", title=title, panels=panels, kind=kind))

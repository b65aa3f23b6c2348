"""The classes that a model chooses among."""

from dataclasses import dataclass

from feint.config.annotations import TEMPLATES, AnnotationConfig


@dataclass(frozen=True)
class Classes:
    labels: tuple[str, ...]
    """As the user spells them."""
    templates: tuple[str, ...] = TEMPLATES
    """A class's vector is the mean of those of its captions, one for each template."""

    def __post_init__(self) -> None:
        AnnotationConfig(templates=self.templates)  # which checks them

"""Negatives for captions in memory."""

from collections.abc import Sequence
from dataclasses import replace

from feint.config.negatives import NegativesConfig
from feint.negatives.selection.census import draw, items_of
from feint.records import Clip, Negative, Sample


def swaps(
    captions: Sequence[str], actions: int = 5, objects: int = 0, settings: NegativesConfig | None = None
) -> list[list[Negative]]:
    """For each caption, up to `actions` action swaps, then up to `objects` object swaps.

    They are filtered and balanced among these captions, so most captions get fewer than the most.
    """
    from feint.negatives.selection.selector import Selector

    samples = [Sample(Clip(str(number)), (caption,)) for number, caption in enumerate(captions)]
    settings = replace(settings or NegativesConfig(), count=actions + objects, objects=objects)
    return Selector(settings, draw(samples)).negatives(items_of(samples)).negatives

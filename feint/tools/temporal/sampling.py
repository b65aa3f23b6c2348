"""Training examples: a target frame, the frames around it, and frames that do not belong there."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from feint.config.temporal import TemporalConfig

CANDIDATES_PER_HARD_NEGATIVE = 4


class Example(NamedTuple):
    """Frame numbers, counted through all the videos."""

    target: int
    context: list[int]
    negatives: list[int]


def examples(lengths: Sequence[int], settings: TemporalConfig) -> Iterator[Example]:
    """An endless stream from videos of these lengths, each at least `frames_per_example`.

    Frames are drawn from anywhere in a video, so their spacing runs from tight to video-wide.
    """
    draw, count = random.Random(settings.seed), settings.frames_per_example
    *starts, total = accumulate(lengths, initial=0)
    while True:
        video = draw.randrange(len(lengths))
        start, length = starts[video], lengths[video]
        wanted = count + CANDIDATES_PER_HARD_NEGATIVE * settings.hard_negatives
        drawn = draw.sample(range(start, start + length), min(length, wanted))
        context = sorted(drawn[:count])
        place = {"full": count // 2, "no-future": count - 1, "pairwise": draw.randrange(2)}[settings.context]
        target = context.pop(place)
        # Frames between the nearest context frames fit as well as the target. A lone neighbour is mirrored.
        low = context[place - 1] if place else 2 * target - context[0]
        high = context[place] if place < len(context) else 2 * target - low
        negatives = [frame for frame in drawn[count:] if not low <= frame <= high][: settings.hard_negatives]
        while len(negatives) < settings.negatives:
            other = draw.randrange(total - length)
            negatives.append(other + length * (other >= start))
        yield Example(target, context, negatives)

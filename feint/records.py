"""The plain records that every stage passes on. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Literal

from feint.errors import InputError

EditKind = Literal["opposite", "direction", "order", "action", "object"]
"""What a negative changes: `action` is any other action than the opposite one."""
Playback = Literal["reversed", "mirrored"]


class LooseEnd(float):
    """An end that its data set may put well past the video's own. The clip then ends with the video."""


@dataclass(frozen=True, slots=True)
class Clip:
    """A video, or the part of it between two times in seconds from its first frame."""

    video: str
    """The user's own id: a path below the videos folder, with or without its extension."""
    start: float | None = None
    end: float | None = None

    def __str__(self) -> str:
        if self.start is None and self.end is None:
            return self.video
        end = "end" if self.end is None else f"{self.end:g} s"
        return f"{self.video} ({self.start or 0:g} s to {end})"


@dataclass(frozen=True, slots=True)
class Annotation:
    """One caption as an annotation file gives it. With counterfactuals it is a question too."""

    clip: Clip
    caption: str
    counterfactuals: tuple[str, ...] = ()
    aspect: str = ""
    split: str = ""
    label: str = ""
    """The clip's class, as the user spells it."""
    paraphrases: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    """For each counterfactual, how it came about on the review page: accepted, edited or written."""


@dataclass(frozen=True, slots=True)
class Question:
    """An RCAD question: which caption is true of the clip?"""

    clip: Clip
    caption: str
    counterfactuals: tuple[str, ...]
    aspect: str = ""
    """What the counterfactuals change, where the benchmark says (VITATECS)."""
    paraphrases: tuple[str, ...] = ()
    """The true caption in other words."""


@dataclass(frozen=True, slots=True)
class Negative:
    """A caption edited to be false of its clip."""

    text: str
    start: int
    end: int
    """The characters `caption[start:end]` of the true caption were replaced."""
    kind: EditKind
    generator: str
    similarity: float
    """The teacher's cosine between this text and the true caption."""
    true_when: tuple[Playback, ...] = ()
    """The ways to play the clip, each by itself, under which this text is true and the caption false."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A clip with all that is said about it."""

    clip: Clip
    captions: tuple[str, ...]
    questions: tuple[Question, ...] = ()
    split: str = ""
    """train, validation, test, or empty where the annotations do not say."""
    labels: tuple[str, ...] = ()
    """The clip's class, or classes. Clips that share one are never each other's negatives."""


@dataclass(frozen=True, slots=True)
class Unreadable:
    """What stands in for the frames of a clip that is missing or damaged."""

    reason: str

    def message(self, source: object) -> str:
        return f"Cannot read {source}: {self.reason}."


@dataclass(frozen=True, slots=True)
class Part:
    """One of several jobs that share a stage's shards, counted from 0 as in a job array."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Part":
        index, _, count = text.partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
            raise InputError(f"--part {text}: write I/N with I from 0 to N-1, such as 0/4.")
        return cls(int(index), int(count))

    def owns(self, shard: int) -> bool:
        return shard % self.count == self.index


WHOLE = Part()

"""What an evaluation returns."""

from dataclasses import dataclass, field

import numpy as np

from feint.data.clips import Clips
from feint.eval.controls.sensitivity import Changes
from feint.eval.figures import Figures
from feint.records import Question


@dataclass(frozen=True)
class SetResult:
    """Every model's result on one test set, with what a report needs to show single cases."""

    figures: dict[str, Figures]
    """JSON-ready figures by model label. All but the first hold their `difference` from the first."""
    clips: Clips
    questions: list[Question]
    candidate_scores: dict[str, np.ndarray] = field(default_factory=dict)
    """By model label, the cosine of each question's candidates, true caption first, end to end."""
    changes: dict[str, Changes] = field(default_factory=dict)
    """By model label, and by the text-only encoder's name, the values behind the sensitivity figures."""
    resamples: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By model label and headline figure, what `feint compare` needs to pair it with another run's."""


@dataclass(frozen=True)
class Results:
    sets: dict[str, SetResult]

    @property
    def figures(self) -> dict[str, dict[str, Figures]]:
        """JSON-ready figures, as `figures[set name][model label]`."""
        return {name: result.figures for name, result in self.sets.items()}

    def of(self, label: str) -> dict[str, Figures]:
        """One model's figures by set name."""
        return {name: result.figures[label] for name, result in self.sets.items()}

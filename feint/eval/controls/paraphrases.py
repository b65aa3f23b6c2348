"""The paraphrase control: does a true caption still beat the false ones when it is worded differently?

Training on hard negatives can teach a model to reject every edit of a caption, the true ones too.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feint.data.annotations.ids import video_key
from feint.eval.bootstrap import Bootstrap
from feint.eval.controls.random_swaps import Swap
from feint.eval.figures import Figures
from feint.eval.ranks import as_array
from feint.records import Question, Sample
from feint.text.captions import caption_key

MOST_PARAPHRASES = 5


class _Reworded(NamedTuple):
    question: Question
    paraphrases: list[str]


class Paraphrases:
    """The questions that can be asked in other words. A set with none asks about its action swaps."""

    def __init__(self, samples: Sequence[Sample], swaps: Sequence[Swap]) -> None:
        # A labelled clip's captions are the templates that it was trained with, which prove nothing.
        captions = {sample.clip: () if sample.labels else sample.captions for sample in samples}
        questions = [question for sample in samples for question in sample.questions]
        self._rivals = "counterfactuals" if questions else "action swaps"
        self.asked = [
            _Reworded(question, others)
            for question in questions or [Question(swap.clip, swap.caption, (swap.text,)) for swap in swaps]
            if (others := _other_wordings(question, captions[question.clip]))
        ]

    @property
    def texts(self) -> list[str]:
        return [text for reworded in self.asked for text in reworded.paraphrases]

    def figures(self, texts: Mapping[str, Any], clips: Mapping[Any, Any]) -> Figures:
        """R@1 of the paraphrases, of the same questions' own captions, and the `gap` between the two."""
        own, reworded = [], []
        for question, paraphrases in self.asked:
            candidates = (question.caption, *paraphrases, *question.counterfactuals)
            scores = (
                np.stack([as_array(texts[t]) for t in candidates]) * as_array(clips[question.clip])
            ).sum(1)
            true, false = np.split(scores, [1 + len(paraphrases)])
            own.append(true[0] > false.max())
            reworded.append(np.mean(true[1:] > false.max()))
        bootstrap = Bootstrap([video_key(question.clip.video) for question, _ in self.asked])
        figures: Figures = {"r1": bootstrap.percent(reworded), "own_r1": bootstrap.percent(own)}
        gap = figures["r1"] - figures["own_r1"]
        return figures | {"gap": gap, "questions": len(self.asked), "against": self._rivals}


def _other_wordings(question: Question, captions: Sequence[str]) -> list[str]:
    """The file's own paraphrases first, then the clip's other captions."""
    taken = set(map(caption_key, (question.caption, *question.counterfactuals)))
    others: dict[str, str] = {}
    for text in (*question.paraphrases, *captions):
        if len(others) == MOST_PARAPHRASES:
            break
        if (key := caption_key(text)) not in taken:
            others.setdefault(key, text)
    return list(others.values())

"""RCAD figures from scores, with the controls that show where a score comes from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from feint.data.annotations.ids import video_key
from feint.eval.bootstrap import PERCENT, Bootstrap, Limits
from feint.eval.controls.text_only import blind_scores
from feint.eval.figures import Figures
from feint.eval.groups import Group, commonest, recalls
from feint.eval.ranks import rcad_ranking, rcad_ranks
from feint.negatives.parsers.tagger import tag
from feint.records import Question

RECALLS = (1, 2, 3)
OUTCOMES = (*(f"r{k}" for k in RECALLS), "mean_rank")
WRONG_VIDEOS = 256
"""The wrong-video control averages over this many clips, or over all if there are fewer."""
LISTED_ASPECTS = 50

Likelihoods = Callable[[Sequence[str]], Mapping[str, float]]
"""A language model's score for each of some texts."""


class QuestionSet:
    """Questions, and all that can be known about them without the model under test."""

    def __init__(self, questions: Sequence[Question], likelihoods: Likelihoods | None = None) -> None:
        self.questions, self._likelihoods = questions, likelihoods
        self.candidates = [text for q in questions for text in (q.caption, *q.counterfactuals)]
        self.counts = np.array([1 + len(question.counterfactuals) for question in questions])
        self.videos = np.unique([video_key(q.clip.video) for q in questions], return_inverse=True)[1]
        self._whole = Bootstrap(self.videos)

    @cached_property
    def wrong_pool(self) -> np.ndarray:
        """The questions whose clips stand in as wrong videos, drawn from as many videos as possible."""
        one_per_clip = {question.clip: number for number, question in enumerate(self.questions)}
        shuffled = np.random.default_rng(0).permutation(list(one_per_clip.values()))
        taken: Counter[int] = Counter()
        turns = []
        for video in self.videos[shuffled]:
            taken[video] += 1
            turns.append(taken[video])
        return shuffled[np.argsort(turns, kind="stable")[:WRONG_VIDEOS]]

    @property
    def other_video(self) -> np.ndarray:
        """(Q, pool) whether a clip of the pool comes from another video than the question's."""
        return self.videos[:, None] != self.videos[self.wrong_pool]

    def figures(
        self, scores: np.ndarray, pool_scores: np.ndarray | None, altered: Mapping[str, np.ndarray]
    ) -> Figures:
        """The figures of one model.

        Args:
            scores: (candidates,) each candidate's score with its own clip.
            pool_scores: (candidates, pool) its scores with the clips of `wrong_pool`, if known.
            altered: For each further control, (candidates,) scores with the clip altered that way.
        """
        ranks, tied = rcad_ranking(scores, self.counts)
        controls = dict(self._blind_controls)
        if pool_scores is not None and self.videos.max() > 0:
            wrong = _outcomes(rcad_ranks(pool_scores, self.counts))
            controls["wrong_video"] = np.array([row.mean(axis=1, where=self.other_video) for row in wrong])
        controls |= {name: _outcomes(rcad_ranks(other, self.counts)) for name, other in altered.items()}

        def of(rows: np.ndarray | slice, bootstrap: Bootstrap) -> Figures:
            limits = [*[PERCENT] * len(RECALLS), (1, self.counts[rows].max())]
            figures: Figures = _means(bootstrap, _outcomes(ranks[rows]), limits)
            figures |= {
                "median_rank": bootstrap.median(ranks[rows], limits[-1]),
                "questions": len(ranks[rows]),
                "ties": int(tied[rows].sum()),
                "controls": {},
            }
            for name, values in controls.items():
                own = values[:, rows]
                # Chance depends on the number of candidates alone, so no unseen video can take it further.
                known = list(zip(own.min(axis=1), own.max(axis=1), strict=True))
                figures["controls"][name] = _means(bootstrap, own, known if name == "chance" else limits)
            lead = {name: figures["r1"] - control["r1"] for name, control in figures["controls"].items()}
            return figures | {"r1_over": lead}

        figures = of(slice(None), self._whole)
        if self._aspects:
            figures["aspects"] = {aspect: of(*group) for aspect, group in self._aspects.items()}
        return figures | {"verbs": recalls(self._verbs, ranks == 1)}

    @cached_property
    def _blind_controls(self) -> dict[str, np.ndarray]:
        """Chance and the text-only baselines. They guess among ties, so as not to understate a floor."""
        scorers = {
            "chance": np.zeros(len(self.candidates)),
            "text_only": blind_scores(self.questions, self.videos),
        }
        if self._likelihoods:
            likelihood = self._likelihoods(self.candidates)
            scorers["language_model"] = np.array([likelihood[text] for text in self.candidates])
        return {
            name: _guessed(
                self.counts + 1 - rcad_ranks(-scores, self.counts), rcad_ranks(scores, self.counts)
            )
            for name, scores in scorers.items()
        }

    @cached_property
    def _aspects(self) -> dict[str, Group]:
        return commonest([question.aspect for question in self.questions], self.videos, LISTED_ASPECTS, 1)

    @cached_property
    def _verbs(self) -> dict[str, Group]:
        return commonest([tested_verb(q) for q in self.questions], self.videos)


def tested_verb(question: Question) -> str:
    """The true caption's action that the first counterfactual drops, or else its first action."""
    actions = tag(question.caption).actions
    kept = set(question.counterfactuals[0].split())
    dropped = [action for action in actions if action.text.split()[0] not in kept]
    return next((action.lemma for action in (*dropped, *actions)), "")


def _outcomes(ranks: np.ndarray) -> np.ndarray:
    """(outcomes, ...) the values whose means are `OUTCOMES`."""
    return np.array([*(100 * (ranks <= k) for k in RECALLS), ranks], np.int32)


def _guessed(best: np.ndarray, worst: np.ndarray) -> np.ndarray:
    """The expected outcomes when every rank from `best` to `worst` is as likely."""
    expected = (100 * np.clip((k + 1 - best) / (worst + 1 - best), 0, 1) for k in RECALLS)
    return np.array([*expected, (best + worst) / 2])


def _means(bootstrap: Bootstrap, outcomes: np.ndarray, limits: Sequence[Limits]) -> Figures:
    return dict(zip(OUTCOMES, map(bootstrap.mean, outcomes, limits), strict=True))

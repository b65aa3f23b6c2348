"""A test set that scores ready embeddings. Nothing here decodes a video or runs a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feint.config.evaluation import EvalConfig
from feint.data.annotations.ids import video_key
from feint.eval.bootstrap import Bootstrap
from feint.eval.controls.sensitivity import Changes, Swaps
from feint.eval.figures import Figures
from feint.eval.ranks import Ranking, as_array, distinct_rows, finite, retrieval_rankings
from feint.eval.rcad import Likelihoods, QuestionSet
from feint.records import Clip, Sample

RECALLS = (1, 5, 10)


@dataclass(frozen=True)
class Embeddings:
    """One model's unit-length vectors, as arrays or tensors."""

    clips: Mapping[Clip, Any]
    texts: Mapping[str, Any]
    altered: Mapping[str, Mapping[Clip, Any]] = field(default_factory=dict)
    """For each control that alters the frames, the vectors of the clips that have questions."""
    scale: float = 100.0
    """The factor that turns cosines into logits, which dual softmax needs."""


@dataclass(frozen=True)
class Scored:
    """One model on one test set."""

    figures: Figures
    """With estimates as leaves: see `feint.eval.figures`."""
    candidate_scores: np.ndarray | None
    """The cosine of every candidate of every question with its clip."""
    changes: Changes


class Benchmark:
    """Samples to test on: RCAD where they hold questions, and retrieval unless they hold nothing else."""

    def __init__(
        self,
        samples: Sequence[Sample],
        config: EvalConfig | None = None,
        likelihoods: Likelihoods | None = None,
    ) -> None:
        self.samples, self.config = samples, config or EvalConfig()
        questions = [question for sample in samples for question in sample.questions]
        self.questions = QuestionSet(questions, likelihoods) if questions else None
        retrieval = any(len(sample.captions) > len(sample.questions) for sample in samples)
        self.captions = [caption for sample in samples for caption in sample.captions] if retrieval else []
        self.swaps = Swaps(samples, self.config.sensitivity_captions)

    @property
    def texts(self) -> list[str]:
        """Every text that `score` needs a vector for."""
        candidates = self.questions.candidates if self.questions else []
        return list(dict.fromkeys([*self.captions, *candidates, *self.swaps.texts]))

    def score(self, embeddings: Embeddings) -> Scored:
        figures: Figures = {}
        scores = None
        if self.questions:
            figures["rcad"], scores = _rcad(self.questions, embeddings)
        if self.captions:
            figures |= self._retrieval(embeddings)
        changes = self.swaps.changes(embeddings.texts, embeddings.clips)
        if changes:
            figures["sensitivity"] = self.swaps.figures(changes)
        return Scored(figures, scores, changes)

    def _retrieval(self, embeddings: Embeddings) -> Figures:
        clips = [sample.clip for sample in self.samples]
        owners = np.repeat(np.arange(len(clips)), [len(sample.captions) for sample in self.samples])
        videos = np.array([video_key(clip.video) for clip in clips])
        by_caption, by_clip = Bootstrap(videos[owners]), Bootstrap(videos)
        vectors = _stacked(embeddings.texts, self.captions), _stacked(embeddings.clips, clips)
        rescorings = {"": None} | ({"_dual_softmax": embeddings.scale} if self.config.dual_softmax else {})
        figures = {}
        for suffix, scale in rescorings.items():
            to_video, to_text = retrieval_rankings(*vectors, owners, scale)
            figures[f"t2v{suffix}"] = _recalls(to_video, by_caption)
            figures[f"v2t{suffix}"] = _recalls(to_text, by_clip)
        return figures


def _rcad(questions: QuestionSet, embeddings: Embeddings) -> tuple[Figures, np.ndarray]:
    texts = _stacked(embeddings.texts, questions.candidates)
    clips = [question.clip for question in questions.questions]

    def own_scores(vectors: Mapping[Clip, Any]) -> np.ndarray:
        return (texts * np.repeat(_stacked(vectors, clips), questions.counts, axis=0)).sum(axis=1)

    distinct, inverse = distinct_rows(texts)
    pool = _stacked(embeddings.clips, [clips[number] for number in questions.wrong_pool])
    scores = own_scores(embeddings.clips)
    altered = {name: own_scores(vectors) for name, vectors in embeddings.altered.items()}
    return questions.figures(scores, (distinct @ pool.T)[inverse], altered), scores


def _recalls(ranking: Ranking, bootstrap: Bootstrap) -> Figures:
    return {f"r{k}": bootstrap.mean(100 * (ranking.ranks <= k)) for k in RECALLS} | {
        "mean_rank": bootstrap.mean(ranking.ranks),
        "median_rank": bootstrap.median(ranking.ranks),
        "queries": len(ranking.ranks),
        "ties": int(ranking.tied.sum()),
    }


def _stacked(vectors: Mapping[Any, Any], keys: Sequence[Any]) -> np.ndarray:
    return finite(np.stack([as_array(vectors[key]) for key in keys]), "The embeddings")

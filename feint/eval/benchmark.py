"""A test set that scores ready embeddings. Nothing here decodes a video or runs a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feint.config.evaluation import EvalConfig
from feint.data.annotations.ids import video_key
from feint.eval.bootstrap import Bootstrap
from feint.eval.classification import scoring as classification
from feint.eval.controls.paraphrases import Paraphrases
from feint.eval.controls.sensitivity import Changes, Swaps
from feint.eval.figures import Figures
from feint.eval.ranks import Ranking, as_array, distinct_rows, finite, retrieval_rankings
from feint.eval.rcad import Likelihoods, QuestionSet
from feint.models.classes import Classes
from feint.records import Clip, Sample
from feint.text.captions import caption_key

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
    """Samples to test on: RCAD where they hold questions, and retrieval unless they hold nothing else.

    Args:
        samples: The clips, with their captions and questions.
        config: Settings; the defaults if None.
        likelihoods: A language model, for a second text-only baseline.
        published: The retrieval benchmark that the samples are, if they are one. Its protocol is kept.
        remembered: Each model's classes, if it has any. They compete with those of labelled samples.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        config: EvalConfig | None = None,
        likelihoods: Likelihoods | None = None,
        published: str = "",
        remembered: Sequence[Classes | None] = (),
    ) -> None:
        self.samples, self.config = samples, config or EvalConfig()
        questions = [question for sample in samples for question in sample.questions]
        self.questions = QuestionSet(questions, likelihoods) if questions else None
        retrieval = any(len(sample.captions) > len(sample.questions) for sample in samples)
        self.captions = [caption for sample in samples for caption in sample.captions] if retrieval else []
        self.swaps = Swaps(samples, self.config.sensitivity_captions)
        self.paraphrases = Paraphrases(samples, self.swaps.kinds.get("action", ()))
        self.published = published
        self.classes = classification.classes_for(samples, remembered)
        self.own_clip_only = self.config.right_answers == "own" or (
            self.config.right_answers == "auto" and bool(published)
        )

    @property
    def texts(self) -> list[str]:
        """Every text that `score` needs a vector for."""
        candidates = self.questions.candidates if self.questions else []
        named = classification.captions_of(self.classes) if self.classes else []
        return list(
            dict.fromkeys([*self.captions, *candidates, *named, *self.swaps.texts, *self.paraphrases.texts])
        )

    def score(self, embeddings: Embeddings) -> Scored:
        figures: Figures = {}
        scores = None
        if self.classes:
            clips = _stacked(embeddings.clips, [sample.clip for sample in self.samples])
            best = classification.cosines(self.classes, embeddings.texts, clips).argmax(1)
            figures["classification"] = classification.figures(self.samples, self.classes.labels, best)
        if self.questions:
            figures["rcad"], scores = _rcad(self.questions, embeddings)
        if self.captions:
            figures |= self._retrieval(embeddings)
        if self.paraphrases.asked:
            figures["paraphrase"] = self.paraphrases.figures(embeddings.texts, embeddings.clips)
        changes = self.swaps.changes(embeddings.texts, embeddings.clips)
        if changes:
            figures["sensitivity"] = self.swaps.figures(changes)
        return Scored(figures, scores, changes)

    def _retrieval(self, embeddings: Embeddings) -> Figures:
        clips = [sample.clip for sample in self.samples]
        owners = np.repeat(np.arange(len(clips)), [len(sample.captions) for sample in self.samples])
        videos = np.array([video_key(clip.video) for clip in clips])
        keys = range(len(owners)) if self.own_clip_only else map(caption_key, self.captions)
        numbers: dict[object, int] = {}
        wordings = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        # Equal captions are one query asked many times, so they are resampled together.
        first_owners = owners[np.unique(wordings, return_index=True)[1]]
        by_caption, by_clip = Bootstrap(videos[first_owners[wordings]]), Bootstrap(videos)
        right_clips = np.bincount(np.unique(wordings * len(clips) + owners) // len(clips))[wordings]
        vectors = _stacked(embeddings.texts, self.captions), _stacked(embeddings.clips, clips)
        rescorings = {"": None} | ({"_dual_softmax": embeddings.scale} if self.config.dual_softmax else {})
        figures = {}
        for suffix, scale in rescorings.items():
            to_video, to_text = retrieval_rankings(*vectors, owners, scale, wordings)
            figures[f"t2v{suffix}"] = _recalls(to_video, by_caption, len(clips)) | {
                "chance_r1": 100 * float(right_clips.mean()) / len(clips),
                "shared": int((right_clips > 1).sum()),
            }
            figures[f"v2t{suffix}"] = _recalls(to_text, by_clip, len(clips))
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


def _recalls(ranking: Ranking, bootstrap: Bootstrap, gallery: int) -> Figures:
    return {f"r{k}": bootstrap.percent(ranking.ranks <= k) for k in RECALLS} | {
        "mean_rank": bootstrap.mean(ranking.ranks, (1, gallery)),
        "median_rank": bootstrap.median(ranking.ranks, (1, gallery)),
        "queries": len(ranking.ranks),
        "resampled": bootstrap.videos,
        "ties": int(ranking.tied.sum()),
    }


def _stacked(vectors: Mapping[Any, Any], keys: Sequence[Any]) -> np.ndarray:
    return finite(np.stack([as_array(vectors[key]) for key in keys]), "The embeddings")

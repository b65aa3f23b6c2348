"""The losses. They take the global batch's embeddings, so they know nothing of models or devices."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from feint.config.train import TrainConfig
from feint.errors import InputError, suggestion
from feint.imports import import_named

EXCLUDED = -1e9
"""The logit of an empty slot: no weight in a softmax, yet no NaN as infinity would give."""


class Embeddings(NamedTuple):
    """B clips with up to C captions each, and up to K negatives for each caption, all in fp32."""

    video: Tensor
    """(B, D), unit length."""
    text: Tensor
    """(B, C, 1 + K, D), unit length, the true caption first; zero in empty slots."""
    present: Tensor
    """(B, C, 1 + K) bool: which slots hold a text."""
    similarity: Tensor
    """(B, C, 1 + K): the teacher's cosine with the true caption, 1 for that itself."""
    wording: Tensor
    """(B, C) int64, equal where two captions read the same or name the same class."""
    scale: Tensor
    """The scalar that turns cosines into logits."""
    altered: Tensor | None = None
    """(B, 2, D), unit length: each clip reversed, and mirrored; zero where that makes no negative true."""
    true_of_altered: Tensor | None = None
    """(B, C, 1 + K, 2) bool: the negatives that are true of those, and of which the caption is false."""


class Objective(ABC):
    """Subclass this and name its import path as `train.objective` to train with a loss of your own."""

    uses_negatives = True

    def __init__(self, settings: TrainConfig) -> None:
        self.settings = settings

    @abstractmethod
    def __call__(self, batch: Embeddings) -> dict[str, Tensor]:
        """Named scalar terms. Their sum is minimised, and each is logged."""


class Contrastive(Objective):
    """The baseline: tell each clip's caption from the other clips' captions, and the reverse."""

    uses_negatives = False

    def __call__(self, batch: Embeddings) -> dict[str, Tensor]:
        return {"in_batch": in_batch_loss(batch)}


class HardLabels(Objective):
    """lbl: also rank each caption above its own negatives, all of which count as wholly false."""

    def __call__(self, batch: Embeddings) -> dict[str, Tensor]:
        own = centred(batch) if self.settings.centre_videos else batch
        logits = batch.scale * torch.einsum("bd,bckd->bck", own.video, batch.text)
        divergence = candidate_loss(logits, self.targets(batch), batch.present)
        weight = self.settings.negatives_weight
        terms = {"in_batch": in_batch_loss(batch), "negatives": weight * divergence}
        if self.settings.counterfactual_videos:
            terms["counterfactual_videos"] = weight * counterfactual_video_loss(own)
        if self.settings.wrong_video_weight:
            terms["wrong_video"] = self.settings.wrong_video_weight * wrong_video_loss(batch)
        return terms

    def targets(self, batch: Embeddings) -> Tensor:
        """(B, C, 1 + K) probabilities for the model to match."""
        targets = torch.zeros_like(batch.similarity)
        targets[..., 0] = 1
        return targets


class SoftLabels(HardLabels):
    """lgt: match the teacher's softmax, which spares negatives that mean nearly the same as the caption."""

    def targets(self, batch: Embeddings) -> Tensor:
        logits = batch.similarity / self.settings.teacher_temperature
        return logits.masked_fill(~batch.present, EXCLUDED).softmax(-1)


def centred(batch: Embeddings) -> Embeddings:
    """Without the batch's mean clip. What a text scores with every clip alike then counts for nothing."""
    mean = batch.video.mean(0)
    return batch._replace(
        video=batch.video - mean, altered=None if batch.altered is None else batch.altered - mean
    )


def candidate_loss(logits: Tensor, targets: Tensor, present: Tensor) -> Tensor:
    """KL(targets || softmax(logits)) over the last axis, averaged over the captions that have negatives."""
    log_probabilities = logits.masked_fill(~present, EXCLUDED).log_softmax(-1)
    terms = (torch.xlogy(targets, targets) - targets * log_probabilities).masked_fill(~present, 0)
    return _mean_where(terms.sum(-1), present[..., 1:].any(-1))


def counterfactual_video_loss(batch: Embeddings) -> Tensor:
    """On a clip reversed or mirrored, rank the negative that has become true above the caption.

    Each wording is then true once and false once, so only the video can settle it. The sum is divided
    as `candidate_loss`'s is, so that an altered clip weighs as much as the clip itself.
    """
    assert batch.altered is not None and batch.true_of_altered is not None
    logits = batch.scale * torch.einsum("bvd,bckd->bckv", batch.altered, batch.text)
    terms = functional.softplus(logits[:, :, :1] - logits).masked_fill(~batch.true_of_altered, 0)
    return _mean_where(terms.sum((2, 3)), batch.present[..., 1:].any(-1))


def wrong_video_loss(batch: Embeddings) -> Tensor:
    """On the other clips, a caption and each of its negatives should be even: KL from a coin toss.

    A liking for the way true captions are worded shows on every clip, and so costs more than it earns.
    """
    logits = batch.scale * batch.text @ batch.video.T  # (B, C, 1 + K, B)
    leads = logits[:, :, :1] - logits[:, :, 1:]
    terms = (functional.softplus(leads) + functional.softplus(-leads)) / 2 - math.log(2)
    return _mean_where(terms, batch.present[:, :, 1:, None] & ~_also_true(batch)[:, :, None])


def in_batch_loss(batch: Embeddings) -> Tensor:
    """The mean of the text-to-video and video-to-text cross-entropies.

    A caption is no negative for its own clip, nor for a clip that brings the same wording.
    """
    clips, per_clip = batch.wording.shape
    present = batch.present[..., 0].flatten()
    owner = torch.arange(clips, device=present.device).repeat_interleave(per_clip)
    logits = batch.scale * batch.text[:, :, 0].flatten(0, 1) @ batch.video.T  # (B * C, B)
    true = logits.gather(1, owner[:, None]).squeeze(1)
    rivals = logits.masked_fill(_also_true(batch).flatten(0, 1) | ~present[:, None], EXCLUDED)
    # -log(e^true / (e^true + sum of e^rival)), in each direction.
    to_video = functional.softplus(rivals.logsumexp(1) - true)
    to_text = functional.softplus(rivals.logsumexp(0)[owner] - true)
    return _mean_where((to_video + to_text) / 2, present)


def _also_true(batch: Embeddings) -> Tensor:
    """(B, C, B) bool: the clips that bring each caption, its own among them."""
    return ((batch.wording[..., None, None] == batch.wording) & batch.present[..., 0]).any(-1)


def _mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return values.masked_fill(~counted, 0).sum() / counted.sum().clamp(min=1)


def make_objective(settings: TrainConfig) -> Objective:
    built_in: dict[str, type[Objective]] = {"contrastive": Contrastive, "lbl": HardLabels, "lgt": SoftLabels}
    name = settings.objective
    if name not in built_in and not {".", ":"} & set(name):
        raise InputError(f"train.objective is {name}. {suggestion(name, built_in)}")
    chosen = built_in.get(name) or import_named(name)
    if not (isinstance(chosen, type) and issubclass(chosen, Objective)):
        raise InputError(f"train.objective names {name}, which is not a subclass of {__name__}.Objective.")
    return chosen(settings)

"""Scoring the model on the held-out clips, the same on any number of ranks."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from feint.data.sampler import share
from feint.eval.ranks import rcad_ranks, retrieval_rankings
from feint.train.data.batches import Batch, chunk_count
from feint.train.module import Finetuning
from feint.train.objectives import Embeddings

FIGURES = ("validation/t2v_r1", "validation/v2t_r1", "validation/rcad_r1", "validation/score")


def validate(module: Finetuning, batches: Iterable[tuple[Batch, int]]) -> dict[str, float]:
    """Recalls in percent, and `score`, by which the best checkpoint is chosen.

    The score is the mean reciprocal rank, averaged over retrieval and, where there are any, the
    clips' own negatives. On a few dozen clips it is steadier than a recall.
    """
    if not len(module.plan.splits.validation):
        return {}
    video, text, present, wording = _embed(module, batches)
    true = present[..., 0]
    rankings = retrieval_rankings(text[:, :, 0][true], video, true.nonzero()[:, 0], wordings=wording[true])
    to_video, to_text = (ranking.ranks for ranking in rankings)
    ranks = {"t2v": to_video, "v2t": to_text}
    reciprocal = [np.mean(1 / to_video) / 2 + np.mean(1 / to_text) / 2]
    if (asked := present[..., 1:].any(-1)).any():
        scores = torch.einsum("bd,bckd->bck", video, text)[asked]
        ranks["rcad"] = rcad_ranks(scores[present[asked]], present[asked].sum(-1))
        reciprocal.append(np.mean(1 / ranks["rcad"]))
    recalls = {f"validation/{name}_r1": 100 * float(np.mean(values == 1)) for name, values in ranks.items()}
    return {**recalls, "validation/score": 100 * float(np.mean(reciprocal))}


def held_out_batches(module: Finetuning) -> Iterator[tuple[Batch, int]]:
    """This rank's part of each batch, and the clips in the whole of it."""
    plan, ranks = module.plan, module.trainer.world_size
    numbers, size = plan.splits.validation, plan.sampler.batch_size
    for first in range(0, len(numbers), size):
        wanted = numbers[first : first + size]
        # Every rank must take part in each pass; the repeats that ensure it are dropped at the end.
        padded = np.resize(wanted, max(len(wanted), ranks))
        chunks = chunk_count(len(padded), ranks, plan.settings.chunk_size)
        mine = padded[share(len(padded), module.global_rank, ranks)].tolist()
        yield plan.batcher.batch(mine, chunks, None), len(padded)


@torch.no_grad()
def _embed(module: Finetuning, batches: Iterable[tuple[Batch, int]]) -> list[torch.Tensor]:
    parts = []
    module.eval()
    for batch, clips in batches:
        embedded: Embeddings = module(module.trainer.strategy.batch_to_device(batch), clips)
        parts.append(
            [part.cpu() for part in (embedded.video, embedded.text, embedded.present, embedded.wording)]
        )
    module.train()
    return [torch.cat(column)[: len(module.plan.splits.validation)] for column in zip(*parts, strict=True)]

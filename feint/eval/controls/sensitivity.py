"""How far a cosine moves when a caption's action, or its object, is swapped for another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feint.data.annotations.ids import video_key
from feint.eval.bootstrap import Bootstrap
from feint.eval.controls.random_swaps import KINDS, swapped_captions
from feint.eval.figures import Figures
from feint.eval.groups import commonest, recalls
from feint.eval.ranks import as_array
from feint.records import Clip, Sample

Changes = dict[str, dict[str, np.ndarray]]
"""For each side (video, text) and kind of swap (action, object), one change in cosine for each swap."""


class Swaps:
    """Captions of a test set, each with one word swapped. Every model meets the same ones."""

    def __init__(self, samples: Sequence[Sample], most: int) -> None:
        found = {kind: swapped_captions(samples, kind, most) for kind in KINDS}
        self.kinds = {kind: swaps for kind, swaps in found.items() if swaps}

    @property
    def texts(self) -> list[str]:
        return [text for swaps in self.kinds.values() for swap in swaps for text in (swap.caption, swap.text)]

    def changes(self, texts: Mapping[str, Any], clips: Mapping[Clip, Any] | None = None) -> Changes:
        """On the video side cos(v, t′) − cos(v, t), and on the text side cos(t, t′) − 1."""
        changes: Changes = {}
        for kind, swaps in self.kinds.items():
            true = np.stack([as_array(texts[swap.caption]) for swap in swaps])
            step = np.stack([as_array(texts[swap.text]) for swap in swaps]) - true
            if clips is not None:
                videos = np.stack([as_array(clips[swap.clip]) for swap in swaps])
                changes.setdefault("video", {})[kind] = (videos * step).sum(axis=1)
            changes.setdefault("text", {})[kind] = (true * step).sum(axis=1)
        return changes

    def figures(self, changes: Changes) -> Figures:
        """The mean change. Rescaling a model moves that, but neither `effect` nor `not_lower`."""
        figures: Figures = {side: {} for side in changes}
        for kind, swaps in self.kinds.items():
            videos = np.array([video_key(swap.clip.video) for swap in swaps])
            bootstrap = Bootstrap(videos)
            if kind == "action" and "video" in changes:
                verbs = commonest([swap.lemma for swap in swaps], videos)
                figures["verbs"] = recalls(verbs, changes["video"][kind] < 0)
            for side in changes:
                values = changes[side][kind].astype(np.float64)
                figures[side][kind] = {
                    "mean": bootstrap.mean(values),
                    "effect": bootstrap.effect(values),
                    "swaps": len(values),
                }
                if side == "video":
                    figures[side][kind]["not_lower"] = bootstrap.percent(values >= 0)
        return figures

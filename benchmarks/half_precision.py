"""How far bf16 moves X-CLIP's scores from fp32's, on MSR-VTT clips and VITATECS's pairs of captions.

python -m benchmarks.half_precision MSRVTT [CLIPS]

The CPU's autocast stands in for a GPU's, and the layers take the path that they take on a GPU.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import torch

import feint
from feint.device import autocast


def main(source, count=40):
    pairs = [json.loads(line) for line in (source / "vitatecs.jsonl").read_text().splitlines()]
    videos = list(dict.fromkeys(pair["video"] for pair in pairs))[:count]
    pairs = [pair for pair in pairs if pair["video"] in videos]
    owners = [videos.index(pair["video"]) for pair in pairs]
    model, found = feint.load("microsoft/xclip-base-patch32"), []
    for dtype in (torch.float32, torch.bfloat16):
        with autocast(model.device, dtype), mock.patch("feint.models.layers.is_memory_bound", lambda _: True):
            video = model.encode_video([source / "clips" / f"{name}.mp4" for name in videos])
            true, false = (
                model.encode_text([pair[key] for pair in pairs]) for key in ("caption", "counterfactual")
            )
        found.append((true @ video.T, ((true - false) * video[owners]).sum(1)))
    (exact, lead), (rough, rough_lead) = found
    print(f"{len(videos)} clips, {len(pairs)} pairs")
    print(f"cosines differ by {(exact - rough).abs().mean():.5f}, at most {(exact - rough).abs().max():.5f}")
    print(f"captions whose best clip changes: {(exact.argmax(1) != rough.argmax(1)).sum()}")
    flipped = ((lead > 0) != (rough_lead > 0)).sum()
    print(f"pairs whose winner changes: {flipped}; the median lead is {lead.abs().median():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))

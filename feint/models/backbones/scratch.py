"""InternVideo1 models that no checkpoint holds: random ones, and those started from CLIP."""

from dataclasses import asdict
from typing import Any

import torch

from feint.errors import InputError
from feint.models.backbones import clip, internvideo
from feint.models.backbones.internvideo import Sizes
from feint.models.initialisation import described_by, randomise, seeded
from feint.models.layers import Stack
from feint.models.towers import TwoTowers


def random_internvideo(sizes: Sizes, frames: int = 8, seed: int = 0) -> TwoTowers:
    """An InternVideo1 to train from scratch. `feint.models.io.folder.save` writes it as a model folder."""
    with seeded(seed), described_by(sizes):
        model = internvideo.build(asdict(sizes))
        randomise(model.video)
        randomise(model.text)
    model.set_frames(frames)
    return model.eval()


@torch.no_grad()
def internvideo_from_clip(source: TwoTowers, name: str) -> TwoTowers:
    """CLIP's towers under global blocks that start silent, so a still clip gets CLIP's own embedding."""
    if source.family != "clip":
        raise InputError(
            f"{name} is a {source.family} model, but only CLIP weights can start an InternVideo."
        )
    vision, text, embedding = clip.sections(source.architecture["config"])
    for stack in (clip.to_stack(vision), clip.to_stack(text)):
        if stack != Stack.standard(stack.width, stack.layers, vision["hidden_act"]):
            raise InputError(
                f"{name} cannot start an InternVideo, whose heads are 64 wide and whose MLPs are four times "
                f"the width: it has {stack}. Train it under its own name, with a temporal head."
            )
    sizes = Sizes(
        size=vision["image_size"],
        patch=vision["patch_size"],
        width=vision["hidden_size"],
        layers=vision["num_hidden_layers"],
        global_blocks=min(Sizes.global_blocks, vision["num_hidden_layers"]),
        text_width=text["hidden_size"],
        text_layers=text["num_hidden_layers"],
        context=text["max_position_embeddings"],
        vocabulary=text["vocab_size"],
        embedding=embedding,
        activation=vision["hidden_act"],
    )
    model = random_internvideo(sizes)
    shared = {key: value for key, value in source.state_dict().items() if ".temporal." not in key}
    model.load_state_dict(model.state_dict() | shared)
    head: Any = model.video.head
    head.query.zero_()
    for block in head.blocks:
        for silent in (block.motion, block.attention.out, block.mlp.down):
            silent.weight.zero_()
    model.preprocessing, model.tokenize = source.preprocessing, source.tokenize
    return model

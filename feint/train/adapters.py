"""LoRA through peft: adapters in place of the trained layers, and their merger."""

import re

from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder
from feint.models.initialisation import seeded


def add_adapters(encoder: VideoTextEncoder, rank: int, seed: int) -> None:
    """Adapt the layers that `freeze` left trained. The heads, new modules and temperature learn in full."""
    from peft import LoraConfig, inject_adapter_in_model

    heads = [name for name, _ in encoder.named_modules() if name in ("video.head", "text.head")]
    whole = tuple(f"{name}." for name in [*heads, *encoder.new_modules()])
    targets = [name for name in encoder.adapter_targets() if not f"{name}.".startswith(whole)]
    if not targets:
        raise InputError(
            "train.lora_rank is set, but no layer below the heads learns, so there is nothing to adapt. "
            "Set train.video_layers or train.text_layers to a number of layers, or to all."
        )
    kept = [
        parameter
        for name, parameter in encoder.named_parameters()
        if parameter.requires_grad and (name.startswith(whole) or parameter is encoder.log_scale)
    ]
    with seeded(seed):
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="|".join(map(re.escape, targets)))
        inject_adapter_in_model(config, encoder)
    for parameter in kept:
        parameter.requires_grad_(True)


def merge_adapters(encoder: VideoTextEncoder) -> None:
    """Leave plain linear layers that compute what the adapted ones did."""
    from peft.tuners.lora import LoraLayer

    for name, module in list(encoder.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge(safe_merge=True)
            encoder.set_submodule(name, module.get_base_layer())

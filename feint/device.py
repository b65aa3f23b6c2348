"""Which device, and which precision: every command asks here, and each stage says what it got.

torch is imported only once a device is needed.
"""

import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Literal

from feint.config.launcher import launched_part, local_rank
from feint.errors import InputError
from feint.progress import note

if TYPE_CHECKING:
    import torch

Half = Literal["never", "gpu", "anywhere"]
"""Where a stage's results hold in 16 bits. Elsewhere it gets TF32 on a GPU that has it, or fp32."""

ON_THE_CPU = "To use the CPU, set train.accelerator to cpu, or start the command with CUDA_VISIBLE_DEVICES=."
OLDER_WHEELS = (
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)

_accelerator = "auto"
_announced: set[str] = set()


@contextmanager
def using(accelerator: str | None) -> Iterator[None]:
    """Within the block, `local_device` follows a recipe's `train.accelerator`. None changes nothing."""
    global _accelerator
    before, _accelerator = _accelerator, accelerator or _accelerator
    try:
        yield
    finally:
        _accelerator = before


def local_device() -> "torch.device":
    """This process's GPU, once it has run a kernel; the CPU only if that was chosen or there is no GPU."""
    import torch

    if not (cards := card_count()):
        return torch.device("cpu")
    device = torch.device("cuda", local_rank() % cards if launched_part().count > 1 else 0)
    _prove(device)
    return device


def card_count() -> int:
    """The GPUs that this process is to use. It takes none of their memory."""
    import torch

    if _accelerator == "cpu":
        return 0
    # The driver's own count, which includes cards that this build of torch cannot use.
    cards = torch.cuda.device_count()
    granted = os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0" and os.environ.get("CUDA_VISIBLE_DEVICES")
    if not cards and (_accelerator == "cuda" or granted):
        asked = "train.accelerator is cuda" if _accelerator == "cuda" else "This job was given a GPU"
        remedy = (
            "Check that `nvidia-smi` lists one; a container needs --nv or --gpus."
            if torch.version.cuda or torch.version.hip
            else f"torch {torch.__version__} was built without CUDA: install a build with it."
        )
        raise InputError(f"{asked}, but torch finds no GPU. {remedy} {ON_THE_CPU}")
    return cards


@cache
def _prove(device: "torch.device") -> None:
    """A card can be counted and still be useless: under an old driver, too old itself, or taken."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_device(device)
            (torch.ones(8, device=device) + 1).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0].partition(" Please ")[0].rstrip(".")
        remedy = (
            "Another process holds it: see `nvidia-smi`, and choose a free one with CUDA_VISIBLE_DEVICES."
            if "busy" in cause or "out of memory" in cause
            else f"torch {torch.__version__} is built for CUDA {torch.version.cuda}. Update the driver, or "
            f"install a build for older drivers and cards, such as the V100: `{OLDER_WHEELS}`."
        )
        raise InputError(f"The GPU {device} cannot be used ({cause}). {remedy} {ON_THE_CPU}") from error


def free_bytes() -> int:
    """The card's memory that other processes have not taken."""
    import torch

    device = local_device()
    with suppress(RuntimeError):  # not every driver tells
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return torch.cuda.get_device_properties(device).total_memory


def compute_dtype(half: Half = "gpu", device: "torch.device | None" = None) -> "torch.dtype":
    """The type of matrix products on a device, by default this process's. Key cached results by it."""
    import torch

    if half != "never" and (device or local_device()).type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without instructions for it, a CPU is slower in bf16 than in fp32.
    return torch.bfloat16 if half == "anywhere" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: "torch.device", dtype: "torch.dtype", keep_casts: bool = True) -> "torch.autocast":
    """Products in `dtype`, with the weights left as they are."""
    import torch

    is_half = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_half else None, is_half, cache_enabled=keep_casts)


@contextmanager
def inference(stage: str, half: Half = "gpu", remedy: str = "") -> Iterator["torch.device"]:
    """Run models without gradients, as fast as `half` allows. Outputs may be 16-bit: take `.float()`.

    It is cheap enough to enter for each batch, and says where `stage` runs only the first time.
    Do not yield from within it, or the caller's own arithmetic changes too.

    Args:
        remedy: A sentence that names the setting to change if memory runs out.
    """
    import torch

    dtype = compute_dtype(half)
    with computing(stage, dtype, remedy) as device, torch.no_grad(), autocast(device, dtype):
        yield device


@contextmanager
def computing(stage: str, dtype: "torch.dtype", remedy: str = "") -> Iterator["torch.device"]:
    """Announce a stage whose products are in `dtype`, allow TF32, and explain a lack of memory."""
    import torch

    device, products = local_device(), torch.backends.cuda.matmul
    has_tf32 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    announce(stage, "TF32" if has_tf32 and dtype == torch.float32 else precision_name(dtype))
    switches = has_tf32 and not products.allow_tf32
    try:
        if switches:
            products.allow_tf32 = True
        with enough_memory(stage, remedy):
            yield device
    finally:
        if switches:
            products.allow_tf32 = False


@contextmanager
def lent(model: "torch.nn.Module") -> Iterator["torch.device"]:
    """Keep a model on this process's device for the block alone, so that it takes no memory there after."""
    home = next(model.parameters()).device
    model.to(device := local_device())
    try:
        yield device
    finally:
        model.to(home)


def precision_name(dtype: "torch.dtype") -> str:
    return str(dtype).removeprefix("torch.").replace("float", "f" if "bfloat" in str(dtype) else "fp")


def device_name() -> str:
    import torch

    device = local_device()
    return "the CPU" if device.type == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"


def announce(stage: str, precision: str) -> None:
    """Say once, on the first rank, where a stage runs."""
    part = launched_part()
    if stage not in _announced and part.index == 0:
        others = f", as the first of {part.count} ranks" * (part.count > 1)
        note(f"{stage} on {device_name()} in {precision}{others}.")
    _announced.add(stage)


@contextmanager
def enough_memory(stage: str, remedy: str = "") -> Iterator[None]:
    """Turn a device's refusal of memory into a message."""
    try:
        yield
    except RuntimeError as error:
        signs = ("out of memory", "ALLOC_FAILED", "can't allocate memory")  # CUDA's, cuBLAS's, the CPU's
        is_refusal = type(error).__name__ == "OutOfMemoryError" or any(sign in str(error) for sign in signs)
        if not is_refusal:
            raise
        others = " `nvidia-smi` shows whether another process holds some." * (local_device().type == "cuda")
        remedy = remedy or "Choose a smaller model, or a device with more memory."
        raise InputError(f"{stage} ran out of memory on {device_name()}. {remedy}{others}") from error


def release() -> None:
    """End a stage: hand back the card's memory that its models and batches, now dropped, had taken."""
    _announced.clear()
    if (torch := sys.modules.get("torch")) and _prove.cache_info().currsize:
        gc.collect()
        torch.cuda.empty_cache()

"""A card that holds no numbers: `Trainer.fit` runs on fake CUDA tensors, and each kernel is written down.

It changes torch for the rest of the process, and needs a CUDA build of torch but no driver.
"""

import contextlib
import ctypes
import mmap
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import pytorch_lightning as lightning
import torch
import torch._dynamo  # it lists torch.cuda's functions, so it comes before they are replaced
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

GIB = 2**30
CONTEXT_BYTES = GIB // 2
CUDA_HOOKS = "_ZN2at6detail12getCUDAHooksEv"
aten = torch.ops.aten


class Card(NamedTuple):
    name: str
    gibibytes: float
    products: float
    """FLOP/s of 16-bit matrix products."""
    attention: float
    fp32_products: float
    bandwidth: float
    """Bytes a second."""


A100 = Card("A100-40G", 39.4, 235e12, 110e12, 19.5e12, 1.35e12)
H100 = Card("H100-80G", 79.2, 650e12, 230e12, 50e12, 2.9e12)


class Kernel(NamedTuple):
    name: str
    flops: int
    moved: int
    """Bytes read and written."""
    is_half: bool

    def seconds(self, card):
        rate = card.attention if "attention" in self.name else card.products
        return max(self.flops / (rate if self.is_half else card.fp32_products), self.moved / card.bandwidth)


@dataclass
class Step:
    kernels: list[Kernel] = field(default_factory=list)
    peak: int = 0
    waits: int = 0
    """Copies that make the host wait. Reading a number off the card raises, since it holds none."""

    def seconds(self, card):
        return sum(kernel.seconds(card) for kernel in self.kernels)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.held, self.known = [Step()], 0, set()
        self.fake = FakeTensorMode(allow_non_fake_inputs=True)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        # The host's tensors stay real, so that the loader is the real one.
        with self.fake if "cuda" in str(options.get("device")) else contextlib.nullcontext():
            result = operation(*arguments, **options)
        read, written = (
            [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
            for values in ((arguments, options), result)
        )
        if operation.namespace != "aten" or not any(tensor.is_cuda for tensor in read + written):
            return result
        step, name = self.steps[-1], operation.overloadpacket.__name__
        for tensor in written:
            self.hold(tensor)
        crosses = any(not tensor.is_cuda and tensor.ndim for tensor in read + written)
        if crosses and "attention" not in name:  # whose random state is the host's
            step.waits += not (options.get("non_blocking") or arguments[-1] is True)
        elif not (operation.is_view or name == "_unsafe_view" or "empty" in name):
            count = flop_registry.get(operation.overloadpacket)
            flops = count(*arguments, **options, out_val=result) if count else 0
            if name == "convolution_backward":
                flops = 4 * arguments[0].numel() * arguments[2][0].numel()  # torch's formula ignores groups
            if name in ("new_zeros", "zeros_like", "ones_like"):
                read = []
            moved = sum(
                min(t.numel() * t.element_size(), t.untyped_storage().nbytes()) for t in read + written
            )
            is_half = any(tensor.element_size() == 2 for tensor in read)
            step.kernels.append(Kernel(name, flops, moved * (7 / 4 if "adam" in name else 1), is_half))
        return result

    def hold(self, tensor):
        storage = tensor.untyped_storage()
        if tensor.is_cuda and id(storage) not in self.known:
            self.known.add(id(storage))
            self.held += storage.nbytes()
            self.steps[-1].peak = max(self.steps[-1].peak, self.held)
            weakref.finalize(storage, self._drop, id(storage), storage.nbytes())

    def _drop(self, key, size):
        self.known.remove(key)
        self.held -= size


class _Enough(BaseException):
    pass


@ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)
def _has_context(hooks, index):
    return True


def _claim_a_context():
    """Before a backward pass, C++ asks the driver whether the card has a context. Python cannot answer that.

    The question is the fifth virtual method of `AcceleratorHooksInterface`, so its entry is rewritten.
    """
    hooks = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))[CUDA_HOOKS]
    hooks.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))
    methods = hooks()[0]
    page = (ctypes.addressof(methods.contents) + 4 * 8) // mmap.PAGESIZE * mmap.PAGESIZE
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    methods[4] = ctypes.cast(_has_context, ctypes.c_void_p)


def install():
    """Let autograd, autocast and Lightning believe in `cuda:0`."""
    _claim_a_context()
    FakeTensorMode.avoid_device_init = True
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": True,
        "get_device_capability": (8, 0),
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
        "memory_reserved": 0,
        "is_current_stream_capturing": False,
        **dict.fromkeys(
            ["_lazy_init", "init", "set_device", "set_rng_state", "manual_seed_all", "empty_cache"]
        ),
        **dict.fromkeys(["_exchange_device", "_maybe_exchange_device"], 0),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch._C._cuda_clearCublasWorkspaces = lambda: None
    torch.Tensor.pin_memory = lambda tensor: tensor
    plain = torch.nn.functional.scaled_dot_product_attention

    def attention(query, key, value, mask=None, is_causal=False):
        """The kernel that PyTorch would choose after asking the card."""
        if not query.is_cuda:
            return plain(query, key, value, mask, is_causal=is_causal)
        if mask is None:
            return aten._scaled_dot_product_flash_attention(query, key, value, is_causal=is_causal)[0]
        bias = torch.where(mask, 0, -torch.inf).to(query.dtype).expand(*query.shape[:3], -1)
        return aten._scaled_dot_product_efficient_attention(query, key, value, bias, True)[0]

    torch.nn.functional.scaled_dot_product_attention = attention


def traced(train, card, steps=2, taken=0):
    """The first steps of the training that `train()` starts.

    Args:
        taken: Bytes of the card that are held throughout.
    """
    recorder, fit = Recorder(), lightning.Trainer.fit
    total = int(card.gibibytes * GIB)

    class Steps(lightning.Callback):
        def on_train_batch_end(self, *_):
            if len(recorder.steps) == steps:
                raise _Enough
            recorder.steps.append(Step(peak=recorder.held))

    def fit_on_card(trainer, module):
        trainer.callbacks.append(Steps())
        with recorder:
            for part in module.modules():
                for name, parameter in part._parameters.items():
                    if parameter is not None:
                        blank = torch.empty(parameter.shape, device="cuda")
                        part._parameters[name] = torch.nn.Parameter(blank, parameter.requires_grad)
            _taken = torch.empty(taken, dtype=torch.uint8, device="cuda")
            fit(trainer, module)

    replaced = {
        "torch.cuda.get_device_name": lambda *_: card.name,
        "torch.cuda.get_device_properties": lambda *_: SimpleNamespace(total_memory=total, major=8, minor=0),
        "torch.cuda.mem_get_info": lambda *_: (total - CONTEXT_BYTES - taken, total),
        "torch.nn.Module._apply": lambda module, *_, **__: module,
        "torch.accelerator.is_available": lambda: False,  # or the loader would pin memory
        "pytorch_lightning.Trainer.fit": fit_on_card,
        "pytorch_lightning.Trainer._teardown": lambda _: None,
        "pytorch_lightning.loops.fit_loop.has_len_all_ranks": lambda *_: True,
        "feint.device._prove": mock.Mock(),
        "feint.train.logging.throughput.matrix_product_rate": lambda *_: card.products,
    }
    with contextlib.ExitStack() as patches, contextlib.suppress(_Enough):
        for name, value in replaced.items():
            patches.enter_context(mock.patch(name, value, create=True))
        train()
    return recorder.steps

"""DeepSpeed's ZeRO, on GPUs or CPUs, with nothing compiled.

DeepSpeed is shown an fp32 model, and bf16 comes from autocast as under DDP. So the weights, the
temperature and the teacher's similarities are never rounded, and all strategies compute the same.
"""

import logging
import os
import sys
import warnings
from contextlib import redirect_stdout
from typing import Any

import torch
from pytorch_lightning.strategies import DDPStrategy, DeepSpeedStrategy
from torch import Tensor, nn

from feint.config.train import TrainConfig
from feint.train.optimizer import MAX_GRADIENT_NORM, start_adamw

BUCKET_NUMBERS = 50_000_000
UNSPLIT_NUMBERS = 100_000
"""ZeRO-3 keeps parameters up to this size whole on every rank."""


class ZeroStrategy(DeepSpeedStrategy):
    def __init__(self, settings: TrainConfig, parallel_devices: list[torch.device], **options: Any) -> None:
        os.environ["DS_ACCELERATOR"] = parallel_devices[0].type
        with redirect_stdout(sys.stderr):  # its logger keeps the stream that it finds
            import deepspeed
        warnings.filterwarnings(
            "ignore", category=FutureWarning, module="torch.distributed"
        )  # about its calls
        # On the CPU it would compile this for inference, which training never uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        zero: dict[str, Any] = {
            "stage": int(settings.strategy[-1]),
            "reduce_bucket_size": BUCKET_NUMBERS,
            "allgather_bucket_size": BUCKET_NUMBERS,
            "stage3_param_persistence_threshold": UNSPLIT_NUMBERS,
        }
        if settings.offload_optimizer:
            zero["offload_optimizer"] = {"device": "cpu"}
        config = {
            "zero_optimization": zero,
            "gradient_clipping": MAX_GRADIENT_NORM,
            "train_micro_batch_size_per_gpu": 1,  # read only for its own throughput figures
            "zero_force_ds_cpu_optimizer": False,  # its own Adam is compiled at the first step
        }
        indexed = [torch.device(device.type, device.index or 0) for device in parallel_devices]
        super().__init__(config=config, parallel_devices=indexed, logging_level=logging.ERROR, **options)

    def setup_environment(self) -> None:
        DDPStrategy.setup_environment(self)  # skips the refusal of CPUs

    def setup_distributed(self) -> None:
        import deepspeed

        self.set_world_ranks()
        deepspeed.init_distributed(torch.distributed.get_backend(), auto_mpi_discovery=False)

    def scale_loss(self, scale: float) -> None:
        self.deepspeed_engine.optimizer.override_loss_scale(scale)

    def gradient_norm(self) -> Tensor:
        """Of the latest step, before clipping. A step that overflowed is skipped, and has none."""
        engine = self.deepspeed_engine
        return torch.tensor(float(engine.get_global_grad_norm() if engine.was_step_applied() else "nan"))

    def whole(self, parameter: Tensor, moment: str | None) -> Tensor:
        """A parameter, or one of its moments, joined from all ranks, which must all ask for it."""
        from deepspeed import utils

        if moment:
            return utils.safe_get_full_optimizer_state(parameter, moment)
        return utils.safe_get_full_fp32_param(parameter)

    def start_moments(self, step: int) -> None:
        """Make room for AdamW's moments. Left to itself, DeepSpeed can find only the first group's."""
        zero = self.deepspeed_engine.optimizer
        if self.zero_stage_3:
            start_adamw(zero.optimizer, zero.fp32_partitioned_groups_flat, step)
        else:
            start_adamw(zero.optimizer, zero.single_partition_of_fp32_groups, step)
            zero._lazy_init_hp_params_optimizer_state()

    def set_moment(self, parameter: Tensor, moment: str, value: Tensor) -> None:
        """Keep this rank's part of a whole moment."""
        from deepspeed import utils

        if not self.zero_stage_3:
            utils.safe_set_full_optimizer_state(parameter, value, moment)
            return
        # The function above fails on a size that the ranks do not divide.
        padded = nn.functional.pad(value.flatten(), (0, -value.numel() % self.world_size))
        utils.safe_set_local_optimizer_state(
            parameter, padded.chunk(self.world_size)[self.global_rank], moment
        )

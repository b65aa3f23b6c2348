"""What a recipe's training needs of this machine, checked before any data is read."""

import os
import shlex
import shutil

from feint.config.train import TrainConfig
from feint.errors import InputError
from feint.imports import require_extra


def require_installed(settings: TrainConfig) -> None:
    if settings.strategy != "ddp":
        require_extra("deepspeed", "deepspeed")
    compiler = os.environ.get("CXX") or "g++"  # as torch chooses it
    if settings.compile and not shutil.which(shlex.split(compiler)[0]):
        raise InputError(
            f"train.compile needs a C++ compiler, but {compiler} is not on the PATH. "
            "Install one, name it in CXX, or set train.compile to false."
        )

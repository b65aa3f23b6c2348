"""Starting this machine's ranks as subprocesses, so that the caller stays one process throughout."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from feint.config.launcher import BINDINGS
from feint.config.train import TrainConfig
from feint.data.video.workers import available_cores
from feint.device import release, using
from feint.distributed import is_joined
from feint.errors import InputError
from feint.train.distributed.signals import TRY_AGAIN, Interrupted, on_stop_signals

Result = TypeVar("Result")

TASK = "task"
POLL_SECONDS = 0.05
GRACE_SECONDS = 3
"""After one rank fails, how long the others have to say why before they are killed."""


def on_devices(settings: TrainConfig, work: Callable[..., Result], *arguments: Any) -> Result:
    """Call `work` on each of this machine's devices, or of the launcher's; `own_part` tells it its share.

    A process that starts ranks never touches a card itself, so it holds none while they run.
    """
    if not runs_here(settings):
        return launch(replace(settings, nodes=1), work, *arguments)
    try:
        with using(settings.accelerator):
            return work(*arguments)
    finally:
        release()


def runs_here(settings: TrainConfig) -> bool:
    """Whether this process does the work itself. DeepSpeed needs a process group even for one device."""
    return is_joined() or (settings.devices == 1 and settings.strategy == "ddp")


def launch(settings: TrainConfig, work: Callable[..., Result], *arguments: Any) -> Result:
    """Call a module's function in a new process for each device, and return the first one's result.

    The failure that came first is raised here.
    """
    count, ranks, warned = settings.devices, list[subprocess.Popen[bytes]](), list[bool]()
    environment = {
        "OMP_NUM_THREADS": str(max(1, available_cores() // count)),
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],  # loopback: no port opens to the network
        **os.environ,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),  # noqa: PTH100
        "WORLD_SIZE": str(count),
    }
    for name in BINDINGS:  # this one task's GPUs are shared out again
        environment.pop(name, None)

    def pass_on() -> None:
        warned.append(True)
        for rank in ranks:
            rank.send_signal(signal.SIGUSR1)

    with tempfile.TemporaryDirectory(prefix="feint-") as folder:
        Path(folder, TASK).write_bytes(pickle.dumps((settings, work, arguments)))
        command = [sys.executable, "-P", "-m", "feint.train.distributed.worker", folder]
        handlers = on_stop_signals(pass_on)
        try:
            for index in map(str, range(count)):
                place = {"RANK": index, "LOCAL_RANK": index}
                ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment | place))
            statuses = _statuses(ranks)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if any(statuses):
            raise _failure(Path(folder), statuses, bool(warned))
        return pickle.loads(Path(folder, "0.result").read_bytes())  # the folder is this user's alone


def _statuses(ranks: list[subprocess.Popen[bytes]]) -> list[int | None]:
    """Once all have ended, or soon after one has failed; None for those that still run."""
    deadline = float("inf")
    while None in (statuses := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
        if any(statuses):
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(POLL_SECONDS)
    return statuses


def _failure(folder: Path, statuses: list[int | None], warned: bool) -> BaseException:
    for mistake in sorted(folder.glob("*.mistake")):
        return InputError(mistake.read_text())
    if warned or TRY_AGAIN in statuses:
        return Interrupted()
    for index, status in enumerate(statuses):
        if status and status < 0:
            return InputError(
                f"Rank {index} was killed ({signal.strsignal(-status)}), perhaps for lack of memory. "
                "The same command continues from the last checkpoint; train.chunk_size saves memory."
            )
    crashes = sorted(folder.glob("*.crash"), key=lambda path: path.stat().st_mtime_ns)
    return RuntimeError(crashes[0].read_text() if crashes else f"The ranks ended with {statuses}.")

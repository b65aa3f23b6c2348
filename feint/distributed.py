"""The processes of a command: how they meet, and how they keep in step and fail together.

A lone process passes through all of this without importing torch.
"""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from ipaddress import ip_address
from typing import Any, TypeVar, cast

from feint.config.launcher import launched_part, local_rank
from feint.config.train import TrainConfig
from feint.device import card_count, local_device, using
from feint.errors import InputError
from feint.records import WHOLE, Part

Key = TypeVar("Key")
Value = TypeVar("Value")

COLLECTIVE_TIMEOUT = timedelta(minutes=30)
PATIENCE = timedelta(days=30)
"""For a rank that waits while another prepares data. A rank that dies is noticed at once."""
FIRST_PORT, PORTS = 15_000, 10_000

_control: Any = None
"""While joined, a gloo group for messages between the hosts, which leaves the devices alone."""


def is_joined() -> bool:
    return _control is not None


def is_first() -> bool:
    return launched_part().index == 0


def own_part() -> Part:
    """This process's share of work that the joined ranks divide."""
    return launched_part() if is_joined() else WHOLE


@contextmanager
def joined(settings: TrainConfig | None = None, address: str | None = None) -> Iterator[Part]:
    """Meet the launcher's other processes, if there are any, at `address` or where the launcher says.

    Args:
        settings: A recipe's, which say how many ranks there must be, and on which kind of device.
    """
    global _control
    part = launched_part()
    if settings:
        _require_matching_launch(settings, part.count)
    with using(settings.accelerator if settings else None):
        if is_joined() or (part.count == 1 and address is None):
            yield part
            return
        from torch import distributed

        place = address or _launcher_address()
        store, *_ = next(distributed.rendezvous(place, part.index, part.count, timeout=COLLECTIVE_TIMEOUT))
        _choose_interface(store, part)
        # Lightning and DeepSpeed read torchrun's variables, which srun does not set.
        os.environ.update(RANK=str(part.index), WORLD_SIZE=str(part.count), LOCAL_RANK=str(local_rank()))
        backend = "nccl" if settings and card_count() else "gloo"
        distributed.init_process_group(backend, None, COLLECTIVE_TIMEOUT, part.count, part.index, store)
        _control = distributed.new_group(backend="gloo", timeout=PATIENCE)
        try:
            with in_step():
                if (device := local_device()).type == "cuda":
                    # DeepSpeed selects cuda:$LOCAL_RANK, and a task that sees only its own card has cuda:0.
                    os.environ["LOCAL_RANK"] = str(device.index)
            yield part
            with in_step():
                pass
        finally:
            _control = None
        # Not after a failure, when the others may never answer.
        distributed.destroy_process_group()


@contextmanager
def in_step() -> Iterator[None]:
    """All ranks leave the block together, and bad input or a full disk on one stops them all."""
    try:
        yield
    except (InputError, OSError) as error:
        gathered(str(error) or repr(error))
        raise
    if problem := max(gathered("")):
        raise InputError(problem)


def gathered(mine: Value) -> list[Value]:
    """Each rank's value, on every rank."""
    if not is_joined():
        return [mine]
    from torch import distributed

    values = [mine] * distributed.get_world_size()
    distributed.all_gather_object(values, mine, group=_control)
    return values


def from_first(work: Callable[[], Value]) -> Value:
    """What the first rank alone finds or does, on every rank."""
    with in_step():
        result = work() if is_first() or not is_joined() else None
    return cast(Value, gathered(result)[0])


def merged(mine: dict[Key, Value], part: Part) -> dict[Key, Value]:
    """The entries of all parts, on every rank."""
    return mine if part.count == 1 else {key: value for each in gathered(mine) for key, value in each.items()}


def on_any_rank(flag: bool) -> bool:
    if not is_joined():
        return flag
    import torch

    count = torch.tensor(int(flag))
    torch.distributed.all_reduce(count, group=_control)
    return bool(count)


def _require_matching_launch(settings: TrainConfig, started: int) -> None:
    """Each process finds a mismatch on its own, so none is left waiting."""
    if started > 1 and started != (wanted := settings.devices * settings.nodes):
        raise InputError(
            f"The launcher started {started} processes, but train.devices × train.nodes is {wanted}. "
            "Start one process for each device, or change those settings."
        )
    if started == 1 and settings.nodes > 1:
        raise InputError(
            f"train.nodes is {settings.nodes}, but this is the only process. Use `feint submit`, "
            "or start one process for each device with srun or torchrun."
        )


def _launcher_address() -> str:
    if "RANK" in os.environ and "MASTER_PORT" in os.environ:
        return "env://"
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise InputError("RANK and WORLD_SIZE are set, but not MASTER_PORT. Use torchrun, or unset them.")
    # Only the static helper: the class itself refuses `srun -n`.
    from lightning_fabric.plugins.environments import SLURMEnvironment

    first_node = SLURMEnvironment.resolve_root_node_address(os.environ["SLURM_STEP_NODELIST"])
    # Steps of one job may run side by side, and jobs with neighbouring numbers on one node.
    job, step = (int(os.environ.get(f"SLURM_{name}_ID", 0)) for name in ("JOB", "STEP"))
    port = os.environ.get("MASTER_PORT", FIRST_PORT + (job + 997 * step) % PORTS)
    return f"tcp://{os.environ.get('MASTER_ADDR', first_node)}:{port}"


def _choose_interface(store: Any, part: Part) -> None:
    """gloo listens where the host's own name leads, which on many Linux systems is loopback.

    Such a host listens instead on its interface to the first node, at the address that others know it by.
    """
    meeting = _resolved(getattr(store, "host", "localhost"))
    store.set(f"meeting/{part.index}", meeting)
    if "GLOO_SOCKET_IFNAME" in os.environ or not ip_address(_resolved(socket.gethostname())).is_loopback:
        return
    known = [value.decode() for value in store.multi_get([f"meeting/{rank}" for rank in range(part.count)])]
    first_node = min([meeting, *known], key=lambda address: ip_address(address).is_loopback)
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((first_node, FIRST_PORT))  # looks the route up, and sends nothing
        own = probe.getsockname()[0]
    import psutil

    for name, addresses in psutil.net_if_addrs().items():
        if own in [entry.address for entry in addresses]:
            os.environ["GLOO_SOCKET_IFNAME"] = name


def _resolved(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except socket.gaierror:  # gloo then takes loopback too
        return "127.0.0.1"

"""Settings for a process that is feint's alone. A program that imports feint keeps its own."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_LOAD = Path("/proc/loadavg")

_glibc = None


def tune_process() -> None:
    # torch and its kin make a million objects that live to the end. Searching them for cycles, as they
    # are imported and again at exit, takes over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    shorten_spinning()
    if not os.environ.keys() & {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}:
        # Texts change their shapes at every step, which would fragment a card's memory.
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"


def shorten_spinning() -> None:
    """By default an idle thread spins for milliseconds, on a core that a busy machine needs for another.

    Sleeping too soon halves the speed of small steps on an idle one, so the spin suits the machine as it is
    at the start. OpenMP reads it when torch is imported.
    """
    if not os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"}:
        os.environ.update(GOMP_SPINCOUNT="3000" if _runs_alone() else "300", KMP_BLOCKTIME="0")


def _runs_alone() -> bool:
    """Linux counts the runnable tasks at this instant, where the load averages lag by a minute."""
    return _LOAD.exists() and _LOAD.read_text().split()[3].startswith("1/")


def peak_host_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again is a tenth of a CPU's step."""
    global _glibc
    if platform.libc_ver()[0] == "glibc":
        _glibc = ctypes.CDLL(None)
        _glibc.mallopt(_M_MMAP_MAX, 0)
        _glibc.mallopt(_M_TRIM_THRESHOLD, -1)


def trim_freed_memory() -> None:
    """Hand back what has been kept so far, where the next stage's tensors would not fit its holes."""
    if _glibc:
        _glibc.malloc_trim(0)


def return_freed_memory() -> None:
    """Undo `keep_freed_memory` where memory counts for more than time: its holes add half again."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_MAX, 2**16)
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**20)

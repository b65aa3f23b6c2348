"""Settings for a process that is feint's alone. A program that imports feint keeps its own."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def tune_process() -> None:
    # torch and its kin make a million objects that live to the end. Searching them for cycles, as they
    # are imported and again at exit, takes over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    keep_freed_memory()


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again is a tenth of a CPU's step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)

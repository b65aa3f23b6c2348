"""SIGUSR1, which is SLURM's warning, and SIGTERM: both mean save at the next step and stop."""

import signal
import threading
from collections.abc import Callable
from typing import Any

STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM)
TRY_AGAIN = 75
"""The exit status of an interrupted run, EX_TEMPFAIL, on which the job script requeues."""
WORKER_GRACE_SECONDS = 60


class Interrupted(SystemExit):
    """The run stopped on a signal, and the same command continues it."""

    def __init__(self) -> None:
        super().__init__(TRY_AGAIN)


def on_stop_signals(action: Callable[[], object]) -> dict[signal.Signals, Any]:
    """Install the handlers, which only the main thread may do, and return the previous ones."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, lambda *_: action()) for number in STOP_SIGNALS}


def outlast_stop_signals(worker: int) -> None:
    """For loader workers: SLURM signals them too, and their death would end the run before it has saved."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(WORKER_GRACE_SECONDS))

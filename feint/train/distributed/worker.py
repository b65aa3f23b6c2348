"""One of the ranks that `launch` starts. It leaves its failure in a file, for the parent to report once."""

import os
import pickle
import signal
import sys
import threading
import traceback
from pathlib import Path

from feint.device import enough_memory
from feint.distributed import joined
from feint.errors import InputError
from feint.process import tune_process
from feint.train.distributed.launch import TASK
from feint.train.distributed.signals import TRY_AGAIN, Interrupted


def main(folder: Path) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends the ranks
    threading.Thread(target=_die_with_parent, daemon=True).start()
    report = folder / os.environ["RANK"]
    try:
        settings, work, arguments = pickle.loads((folder / TASK).read_bytes())
        with joined(settings, f"file://{folder}/meeting"), enough_memory(f"Rank {report.name}"):
            report.with_suffix(".result").write_bytes(pickle.dumps(work(*arguments)))
    except Interrupted:
        return TRY_AGAIN
    except (InputError, OSError) as error:
        report.with_suffix(".mistake").write_text(str(error))
        return 2
    except Exception:
        report.with_suffix(".crash").write_text(f"Rank {report.name} failed.\n{traceback.format_exc()}")
        return 1
    return 0


def _die_with_parent() -> None:
    """Its end of the pipe closes however it dies, and orphans must not go on writing to the run."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    tune_process()
    status = main(Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(status)  # a group whose peer has died can hang in its destructor

"""The wall time of `feint --help` and of each command's, best of three.

python benchmarks/help_speed.py
"""

import subprocess
import sys
import timeit
from functools import partial

from feint.cli import COMMANDS

seconds = {}
for command in ["", *COMMANDS]:
    words = [sys.executable, "-m", "feint", *command.split(), "--help"]
    seconds[command] = min(timeit.repeat(partial(subprocess.check_output, words), number=1, repeat=3))
slowest = max(COMMANDS, key=seconds.__getitem__)
print(f"feint --help: {seconds['']:.2f} s; the slowest command, {slowest}: {seconds[slowest]:.2f} s")

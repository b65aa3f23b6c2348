"""Real training code on fake CUDA tensors, in a process of its own, since that changes torch."""

import re
import subprocess
import sys

import pytest
import torch

from tests.manual import ROOT


@pytest.mark.slow
@pytest.mark.skipif(
    not torch.version.cuda or torch.cuda.is_available(), reason="needs CUDA's torch, and no GPU"
)
def test_the_papers_step_fits_never_waits_and_is_as_check_says():
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.gpu_step"], cwd=ROOT, text=True)
    figures = r"peak (\S+) GiB .* and (\S+) in the next, of (\S+);.* (\d+) blocking.*\n.*\((\S+) of the"
    rows = [list(map(float, row)) for row in re.findall(figures, printed)]
    assert len(rows) == 4, printed
    for number, (first, steady, card, waits, estimate) in enumerate(rows):
        assert max(first, steady) < 26 if number < 2 else 0.65 * card < max(first, steady) < 0.87 * card
        assert waits == 0 and 0.85 < estimate < 1.15

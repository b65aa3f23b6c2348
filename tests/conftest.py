import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

pytest_plugins = ["tests.browsers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and goldens/."""
    folder = Path(os.environ.get("FEINT_TEST_DATA", "unset")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("set FEINT_TEST_DATA to the folder that holds data/ and goldens/")
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a feint command in this process, which spares each test the import of torch."""
    from feint.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run

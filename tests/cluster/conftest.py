import subprocess
from pathlib import Path

import pytest

from tests.cluster.slurm import obstacle, one_node_cluster
from tests.cluster.small import skip_extras, write_inputs


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder with clips, a prepared dataset, a model and recipe.yaml."""
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(autouse=True, scope="module")
def _quick_runs():
    with pytest.MonkeyPatch.context() as patch:
        skip_extras(patch)
        yield


@pytest.fixture
def slurm(monkeypatch):
    if reason := obstacle():
        pytest.skip(reason)
    with one_node_cluster() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        yield lambda *command: subprocess.run(command, capture_output=True, text=True, timeout=300)

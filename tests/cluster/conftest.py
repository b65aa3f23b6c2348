import pytest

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

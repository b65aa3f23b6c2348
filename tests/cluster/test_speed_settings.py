"""Settings that change how fast a run goes, and not what it learns."""

import shutil

import pytest

from benchmarks.train_loop import logged_figures
from feint.models.backbones.internvideo import Sizes
from feint.train.checkpoint.checkpoints import Checkpoints
from feint.train.fit import train
from tests.cluster.small import largest_difference, raw_gradients, recipe_for


def test_the_log_counts_the_whole_batch_as_negatives_however_it_is_chunked(inputs, tmp_path, capsys):
    train(recipe_for(inputs, tmp_path, chunk_size=2, max_steps=1))
    assert "each caption is contrasted with 6 other clips" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.parametrize("settings", [{}, {"checkpoint_activations": True, "chunk_size": 4}], ids=str)
def test_compiled_layers_give_the_same_gradients_and_compile_no_more_after_the_first_steps(
    inputs, tmp_path, settings
):
    from torch._dynamo import reset
    from torch._dynamo.utils import counters

    reset()
    counters.clear()
    for name, compiled in {"plain": False, "compiled": True}.items():
        train(recipe_for(inputs, tmp_path / name, compile=compiled, max_steps=3, **settings))
    plain, compiled = (raw_gradients(Checkpoints(tmp_path / name).kept()) for name in ("plain", "compiled"))
    assert largest_difference(plain, compiled) < 1e-4
    assert Checkpoints(tmp_path / "compiled").progress().step_flops > 0
    graphs = counters["stats"]["unique_graphs"]
    assert graphs > 0 and not counters["graph_break"]
    train(recipe_for(inputs, tmp_path / "longer", compile=True, max_steps=12, **settings))
    assert counters["stats"]["unique_graphs"] == graphs


def test_the_gpu_benchmarks_real_run_works_on_a_small_model():
    sizes = Sizes(size=32, width=32, layers=1, global_blocks=1, text_width=16, text_layers=1)
    figures = logged_figures(sizes, frames=2, clips=2, max_steps=20)
    assert 0 < figures["data_wait"] < 1 and figures["clips_per_second"] > 0

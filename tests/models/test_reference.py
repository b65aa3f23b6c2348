"""A run's starting model that names a hub revision."""

import shutil

import pytest
from torch.testing import assert_close

import feint
from feint import InputError
from feint.config.train import TrainConfig
from feint.models.io import folder, reference
from feint.train.trainable import as_configured
from tests.tiny import tiny_source


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a revision of me/tiny in an empty hub cache, as a download does."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub/models--me--tiny"

    def download(seed):
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text(revision := str(seed) * 40)
        return shutil.copytree(tiny_source("clip", seed), repository / "snapshots" / revision)

    return download


def test_it_holds_no_weights_and_stays_the_same_model_when_the_hub_moves_on(publish, tmp_path):
    first = publish(0)
    settings = TrainConfig(temporal_head="change", frames=3, sampling="ends", bf16_weights=True)
    model = as_configured(feint.load("me/tiny"), settings)
    reference.save(model, "me/tiny", tmp_path / "start")
    assert sum(file.stat().st_size for file in (tmp_path / "start").iterdir()) < 2000
    publish(1)
    again = feint.load(tmp_path / "start")
    assert again.preprocessing == model.preprocessing
    assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)
    shutil.rmtree(first)
    with pytest.raises(InputError, match=f"hf download me/tiny --revision {first.name}"):
        feint.load(tmp_path / "start")


def test_layers_that_learned_after_rounding_are_not_rounded_again(publish, tmp_path):
    snapshot = publish(0)
    tuned = as_configured(feint.load("me/tiny"), settings := TrainConfig(bf16_weights=True))
    tuned.text.layers[-1].mlp.up.weight.data += 1e-5
    folder.save(tuned, snapshot)
    reference.save(as_configured(feint.load("me/tiny"), settings), "me/tiny", tmp_path / "start")
    assert not (tmp_path / "start/model.safetensors").exists()
    assert_close(feint.load(tmp_path / "start").state_dict(), tuned.state_dict(), atol=0, rtol=0)


def test_a_local_model_is_copied_since_its_owner_may_change_it(tmp_path):
    reference.save(feint.load(tiny_source("clip")), tiny_source("clip"), tmp_path / "start")
    assert (tmp_path / "start/model.safetensors").exists()

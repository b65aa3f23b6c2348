"""Models from transformers and timm give those libraries' own embeddings."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import feint
from feint import InputError
from feint.data.shards.prepare import prepare
from feint.models import tensor_names
from feint.models.encoder import unit
from feint.train.data.examples import Examples
from tests.tiny import FRAMES, FROM_TRANSFORMERS, SIZE, tiny_model, tiny_source

TEXTS = ["a man is folding a paper airplane", "a man is throwing a paper airplane", "two dogs"]
CLOSE = {"atol": 1e-5, "rtol": 0}


def by_transformers(name, frames):
    """The library's model, and its unit embeddings of the clips and of TEXTS."""
    from transformers import AutoModel, AutoTokenizer

    model, found = AutoModel.from_pretrained(name, output_loading_info=True)
    assert not any(found.values())
    tokenizer = AutoTokenizer.from_pretrained(name)
    if model.config.model_type == "siglip":
        length = model.config.text_config.max_position_embeddings
        inputs = {
            "input_ids": tokenizer(
                TEXTS, padding="max_length", max_length=length, return_tensors="pt"
            ).input_ids
        }
    else:
        inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    if model.config.model_type == "xclip":
        video = model.get_video_features(frames).pooler_output
    else:
        video = (
            model.get_image_features(frames.flatten(0, 1))
            .pooler_output.unflatten(0, frames.shape[:2])
            .mean(1)
        )
    return model, unit(torch.cat([video, model.get_text_features(**inputs).pooler_output]))


def by_feint(model, frames):
    return torch.cat([model.encode_frames(frames), model.encode_text(TEXTS)])


@pytest.mark.parametrize("family", FROM_TRANSFORMERS)
def test_untouched_models_equal_transformers(family):
    frames, model = torch.randn(2, FRAMES, 3, SIZE, SIZE), tiny_model(family)
    reference, expected = by_transformers(tiny_source(family), frames)
    assert_close(by_feint(model, frames), expected, **CLOSE)
    assert model.log_scale.item() == reference.logit_scale.item()


def test_xclips_gradients_equal_transformers():
    from feint.models.backbones import clip

    frames, model = torch.randn(2, FRAMES, 3, SIZE, SIZE), tiny_model("xclip")
    reference, expected = by_transformers(tiny_source("xclip"), frames)
    direction = torch.randn_like(expected)
    expected.backward(direction)
    unit(torch.cat([model.embed_frames(frames), model.embed_tokens(model.tokenize(TEXTS))])).backward(
        direction
    )
    for parameter in model.parameters():
        parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    gradients = tensor_names.published(model, clip.rules(model))
    for name, parameter in reference.named_parameters():
        due = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        assert_close(gradients[name], due, atol=1e-4, rtol=1e-3, msg=name)


def test_naflex_patches_are_cut_as_its_processor_cuts_them():
    from transformers import AutoModel, Siglip2ImageProcessor

    model, image = tiny_model("siglip2"), torch.randint(256, (3, SIZE, SIZE), dtype=torch.uint8)
    inputs = Siglip2ImageProcessor(max_num_patches=4)(image, return_tensors="pt")
    expected = AutoModel.from_pretrained(tiny_source("siglip2")).get_image_features(**inputs).pooler_output
    assert_close(
        model.encode_frames(model.preprocessing.normalise(image)[None, None]), unit(expected), **CLOSE
    )


def test_clip_weights_start_an_internvideo():
    still = torch.randn(2, 1, 3, SIZE, SIZE).expand(-1, FRAMES, -1, -1, -1)
    model = feint.load(f"internvideo:{tiny_source('clip')}")
    assert model.family == "internvideo1"
    assert_close(by_feint(model, still), by_transformers(tiny_source("clip"), still)[1], atol=1e-4, rtol=0)
    optimizer, frames = torch.optim.Adam(model.video.head.blocks.parameters(), 1e-2), torch.randn(still.shape)
    for _ in range(3):
        model.embed_frames(frames)[:, 0].sum().backward()
        optimizer.step()
    assert (model.encode_frames(frames) - model.encode_frames(frames.flip(1))).abs().max() > 1e-4
    with pytest.raises(InputError, match="only CLIP"):
        feint.load(f"internvideo:{tiny_source('xclip')}")


@pytest.mark.parametrize("family", ["clip", "timm"])
def test_new_weights_are_the_same_at_every_load(family):
    first = tiny_model(family).state_dict()
    torch.manual_seed(1)
    assert_close(tiny_model(family).state_dict(), first, atol=0, rtol=0)


@pytest.mark.parametrize("family", ["xclip", "siglip"])
def test_damaged_folders_are_refused_by_name(family, tmp_path):
    folder = shutil.copytree(tiny_source(family), tmp_path / "model")
    (folder / "tokenizer.json").rename(tmp_path / "aside")
    with pytest.raises(InputError, match="tokenizer"):
        feint.load(folder)
    (tmp_path / "aside").rename(folder / "tokenizer.json")
    weights = load_file(f"{tiny_source(family)}/model.safetensors")
    del weights["text_model.final_layer_norm.bias"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match=r"Missing.*text_model\.final_layer_norm\.bias"):
        feint.load(folder)
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match="cut off"):
        feint.load(folder)


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="runs no code"):
        feint.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/xclip-base-patch32", "google/siglip2-base-patch16-224"])
@torch.no_grad()
def test_real_models_equal_transformers_on_a_real_clip(shared, name):
    from transformers import AutoImageProcessor

    model, path = feint.load(name), shared / "data/msrvtt/clips/video7020.mp4"
    if "siglip" in name:
        model.set_frames(2)
    images = list(feint.read_frames(path, model.preprocessing.frames).permute(0, 2, 3, 1).numpy())
    pixels = AutoImageProcessor.from_pretrained(name)(images, return_tensors="pt").pixel_values
    frames = pixels.reshape(1, -1, 3, 224, 224)
    expected = by_transformers(name, frames)[1]
    assert_close(by_feint(model, frames), expected, **CLOSE)
    # From the file, feint's own resizing is in the comparison too.
    assert (model.encode_video([path])[0] - expected[0]).norm() < 1e-2


@pytest.mark.slow
def test_real_timm_weights_are_used_and_learn_to_match_captions(shared):
    import timm

    model = feint.load("timm/resnet18.a1_in1k+sentence-transformers/all-MiniLM-L6-v2")
    model.freeze("head", "frozen")
    rows = [json.loads(line) for line in (shared / "data/msrvtt/captions.jsonl").read_text().splitlines()[:6]]
    paths = [shared / "data/msrvtt/clips" / f"{row['video'].removesuffix('.mp4')}.mp4" for row in rows]
    frames = torch.stack([model.preprocessing.resize(feint.read_frames(path, 2)) for path in paths])
    features = model.video_trunk(frames := model.preprocessing.normalise(frames))
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    assert_close(features[0], reference(frames[0]), atol=1e-4, rtol=1e-4)

    texts, optimizer = (
        model.encode_text([row["caption"] for row in rows]),
        torch.optim.Adam(model.parameters(), 1e-3),
    )
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            20 * unit(model.video_top(features)) @ texts.T, torch.arange(6)
        ).backward()
        optimizer.step()
    assert (model.video_top(features) @ texts.T).argmax(1).tolist() == list(range(6))


def test_training_and_inference_see_the_same_clip(shared, tmp_path):
    """Stored frames have been through JPEG, and `read_frames` gives them unshrunk."""
    names = ["codecs/nasa_13013_rotated.mp4", "msrvtt/clips/video7020.mp4"]
    (tmp_path / "clips.csv").write_text("video,caption\n" + "".join(f"{name},a clip\n" for name in names))
    dataset = prepare(tmp_path / "clips.csv", shared / "data", tmp_path / "dataset")
    model, paths = feint.load("microsoft/xclip-base-patch32"), [shared / "data" / name for name in names]
    examples, preprocessing = Examples(dataset, None, model.preprocessing), model.preprocessing
    stored = [examples.frames(number) for number in range(len(names))]
    whole = [preprocessing.resize(feint.read_frames(path, preprocessing.frames)) for path in paths]
    inferred = model.encode_video(paths)
    for clips in (stored, whole):
        cosines = model.encode_frames(preprocessing.normalise(torch.stack(clips))) @ inferred.T
        assert cosines.diagonal().min() > 0.94 and cosines[0, 1] < 0.5

"""A model's answers count only once it has passed the built-in comparisons."""

import random

import pytest
import torch

from feint.config.negatives import ChatConfig
from feint.errors import InputError
from feint.tools.diff import known_answers
from feint.tools.diff.vision_chat import VisionChat
from tests.tools.diff.conftest import judge_pose

POSE, SPEED = "the ball is rounder", "the ball is faster"
CHAT_TEMPLATE = (
    "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}{% for c in m.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if c.type == 'image' else c.text }}"
    "{% endfor %}{% endif %}\n{% endfor %}"
)
NOISE = {
    "by position": lambda text, pictures: "Answer: a",
    "at random": lambda text, pictures: f"Answer: {random.Random(f'{text}{pictures[0].sum()}').choice('ab')}",
    "by picture": lambda text, pictures: f"Answer: {'ab'[int(pictures[0].sum() > pictures[1].sum())]}",
    "never sure": lambda text, pictures: "Answer: c",
    "off topic": lambda text, pictures: "A fine day.",
}


def assert_not_judged(result, cause):
    pose, speed = result["differences"]
    assert (pose["prediction"], pose["method"], speed["prediction"]) == (None, "not judged", "a")
    assert cause in pose["problem"] and "--model" in pose["problem"]
    assert result["printed"].startswith(f"-\t{POSE}\tnot judged: {pose['problem']}\n")


@pytest.mark.parametrize("habit", NOISE)
def test_a_model_that_guesses_judges_nothing(diff, serve, quick, slow, no_large_models, habit):
    options = serve(NOISE[habit], sees_poses=False)
    assert_not_judged(diff(quick, slow, POSE, SPEED, options=options), "failed the built-in comparisons")
    assert diff(quick, slow, POSE, options=options)["differences"][0]["prediction"] is None
    assert diff(quick, quick, POSE, options=options)["differences"][0]["prediction"] == "c"


@pytest.mark.parametrize(("unsure", "method"), [("elbows", "model"), ("more bent", "not judged")])
def test_one_miss_is_forgiven_and_the_check_is_made_once(
    diff, serve, quick, slow, no_large_models, unsure, method
):
    asked = []

    def answer(text, pictures):
        if known_answers.ACTION not in text:
            return "Answer: c"
        asked.append(text)
        return "Answer: c" if unsure in text else judge_pose(text, pictures)

    options = serve(answer, sees_poses=False)
    assert [
        diff(a, b, POSE, options=options)["differences"][0]["method"]
        for a, b in [(quick, slow), (slow, quick)]
    ] == [method] * 2
    assert len(asked) == 20


def test_without_the_default_model_what_can_be_measured_still_is(
    cli, diff, quick, slow, no_large_models, monkeypatch
):
    def unreachable(name, patterns):
        raise InputError("no network")

    monkeypatch.setattr("feint.hub._download", unreachable)
    monkeypatch.setattr("feint.hub._cached", lambda *_: None)
    assert_not_judged(diff(quick, slow, POSE, SPEED), "could not be fetched")
    assert [found["prediction"] for found in diff(quick, slow)["differences"]] == ["a", "b", "a"]
    assert diff(quick, slow, "the descent is faster")["differences"][0]["prediction"] == "a"
    assert cli("diff", quick, slow, "--action", "x", "--statement", POSE, "--model", "my/typo").status == 2


def write_tiny_qwen(folder, seed):
    """Random weights in the default model's architecture and processor."""
    import tokenizers
    import transformers

    special = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    words = tokenizers.models.WordLevel({word: n for n, word in enumerate([*special, "?", "A", "B"])}, "?")
    backend = tokenizers.Tokenizer(words)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=special[0], pad_token=special[0], extra_special_tokens=special[1:]
    )
    pictures = transformers.Qwen2VLImageProcessor(patch_size=16)
    transformers.Qwen3VLProcessor(
        pictures, tokenizer, transformers.Qwen3VLVideoProcessor(), CHAT_TEMPLATE
    ).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.Qwen3VLConfig(
        text_config=sizes | heads | {"vocab_size": 8, "num_hidden_layers": 1, "rope_parameters": rope},
        vision_config=sizes
        | {"depth": 1, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        vision_start_token_id=1,
        vision_end_token_id=2,
        image_token_id=3,
        video_token_id=4,
    )
    torch.manual_seed(seed)
    transformers.Qwen3VLForConditionalGeneration(config).bfloat16().save_pretrained(folder)
    return folder


def test_a_local_model_is_checked_again_only_when_its_files_change(
    diff, quick, slow, no_large_models, tmp_path, monkeypatch
):
    probabilities, original = [], VisionChat.next_word_probabilities

    def recorded(*arguments):
        probabilities.append(original(*arguments))
        return probabilities[-1]

    monkeypatch.setattr(VisionChat, "next_word_probabilities", recorded)
    options = ("--model", write_tiny_qwen(tmp_path / "model", seed=0), "--chat.max_reply_tokens", 4)
    for _ in range(2):
        assert_not_judged(diff(quick, slow, POSE, SPEED, options=options), "neither A nor B")
    assert len(probabilities) == 2 and probabilities[0] == pytest.approx([1 / 8, 1 / 8], abs=0.05)
    write_tiny_qwen(tmp_path / "model", seed=1)
    diff(quick, slow, POSE, options=options)
    assert len(probabilities) == 4
    assert len(diff(quick, slow, options=options)["differences"]) == 3  # it can be asked for proposals too


def test_a_local_model_plans_after_it_has_been_checked(tmp_path):
    chat = VisionChat(str(write_tiny_qwen(tmp_path / "model", seed=0)), ChatConfig(max_reply_tokens=4))
    verdict = known_answers.unfitness(chat)
    assert len(chat.complete([[{"role": "user", "content": "A" * n}] for n in range(1, 7)])) == 6
    assert known_answers.unfitness(chat) == verdict


@pytest.mark.slow
def test_a_real_model_that_answers_by_position_judges_nothing(diff, quick, slow, no_large_models):
    options = ("--model", "HuggingFaceTB/SmolVLM-256M-Instruct")
    assert_not_judged(diff(quick, slow, POSE, SPEED, options=options), "failed the built-in comparisons")

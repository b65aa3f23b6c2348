"""`feint eval` and its Python form, on rendered clips, with models whose skills are known."""

import json
import shutil

import numpy as np
import pytest
import torch

from feint.config.data import PrepareConfig
from feint.config.evaluation import EvalConfig
from feint.data.clips import open_clips
from feint.data.identity import video_hashes
from feint.data.shards.prepare import prepare
from feint.errors import InputError
from feint.eval.encoding import ClipToEncode, encode_clips
from feint.eval.evaluation import evaluate
from feint.eval.verdict import findings
from feint.models.views import frame_order
from feint.records import WHOLE
from tests.eval import reference
from tests.eval.oracle import Biased, Blind, Broken, Oracle
from tests.tiny import FAMILIES, tiny_model

ORACLE = "tests.eval.oracle:Oracle"


@pytest.fixture
def figures_of(world, jsonl):
    def run(model, rows, **settings):
        clips = open_clips(jsonl(rows), world.videos)
        return evaluate({"model": model}, {"set": clips}, EvalConfig(**settings)).figures["set"]["model"]

    return run


def test_controls_take_away_what_they_claim_to(world, figures_of):
    rcad = figures_of(Oracle(), world.questions)["rcad"]
    controls = {name: control["r1"] for name, control in rcad["controls"].items()}
    assert (rcad["r1"], rcad["mean_rank"], rcad["questions"]) == (100, 1, 48)
    assert controls["chance"] == 25
    assert controls["wrong_video"] == pytest.approx(100 * 11 / 47)  # the other clips of the same action
    assert controls["one_frame"] == 0  # nothing moves, so all four captions tie
    assert controls["text_only"] < 40
    assert rcad["r1_over"]["wrong_video"] == pytest.approx(100 - controls["wrong_video"])
    assert {verb: own["questions"] for verb, own in rcad["verbs"].items()} == dict.fromkeys(
        ["rise", "fall", "grow", "shrink"], 12
    )


def test_the_shuffled_control_is_the_model_on_shuffled_frames(world, jsonl, figures_of):
    model, order = Oracle(), frame_order("shuffled", 8)
    frames = np.stack(list(open_clips(jsonl(world.questions), world.videos).frames(range(48), 8)))
    frames[::2], frames[1::2] = frames[::2, order], frames[1::2, order[::-1]]
    videos = model.encode_frames(torch.tensor(frames).permute(0, 1, 4, 2, 3) / 255)
    ranks = [
        reference.place(model.encode_text([row["caption"], *row["counterfactual"]]) @ video, 0)
        for row, video in zip(world.questions, videos, strict=True)
    ]
    shuffled = figures_of(model, world.questions)["rcad"]["controls"]["shuffled_frames"]
    assert shuffled["mean_rank"] == pytest.approx(np.mean(ranks)) != 1


@pytest.mark.parametrize("count", [1, 2, 4, 8, 12, 16])
def test_shuffled_frames_are_all_the_frames_with_no_trend(count):
    plain, shuffled, single = (frame_order(view, count) for view in ("plain", "shuffled", "one_frame"))
    assert sorted(shuffled) == plain and len(set(single)) == 1
    assert count < 2 or shuffled != plain
    assert count < 4 or abs(np.corrcoef(plain, shuffled)[0, 1]) < 0.2


def test_a_model_that_cannot_tell_captions_apart_is_no_better_than_chance(world, figures_of):
    figures = figures_of(Blind(), world.questions)
    assert (figures["rcad"]["r3"], figures["rcad"]["ties"]) == (0, 48)
    assert "against the true answer" in figures["protocol"]["ties"]


def test_nan_embeddings_are_an_error_that_names_the_clip(world, figures_of):
    with pytest.raises(InputError, match="model gives v0 hold NaN"):
        figures_of(Broken(), world.questions)


def test_what_the_file_holds_decides_what_is_scored(world, figures_of):
    def tasks(rows, **settings):
        return set(figures_of(Oracle(), rows, **settings)) - {"protocol", "sensitivity"}

    assert tasks(world.questions[:6]) == {"rcad"}
    assert tasks(world.captions[:6]) == {"t2v", "v2t"}
    assert tasks(world.questions[:3] + world.captions[3:6]) == {"rcad", "t2v", "v2t"}
    assert tasks(world.captions[:6], dual_softmax=True) == {
        "t2v",
        "v2t",
        "t2v_dual_softmax",
        "v2t_dual_softmax",
    }


def test_the_protocol_records_split_captions_frames_and_rescoring(world, figures_of):
    rows = [
        {
            "video": row["video"],
            "captions": [row["caption"], "a shape"],
            "split": ["test", "train"][number % 2],
        }
        for number, row in enumerate(world.captions[:8])
    ]
    test, both = (figures_of(Oracle(), rows, split=split)["protocol"] for split in ("test", None))
    assert (test["splits"], test["clips_found"], test["captions_per_clip"], test["frames"]) == (
        ["test"],
        4,
        2,
        8,
    )
    assert test["complete"] and test["rescoring"].startswith("none")
    assert both["splits"] == ["test", "train"] and both["test_set_digest"] != test["test_set_digest"]
    with pytest.raises(InputError, match="no clip is marked as validation"):
        figures_of(Oracle(), rows, split="validation")


def test_missing_and_damaged_clips_are_left_out_counted_and_marked(world, jsonl, cli, tmp_path):
    videos = shutil.copytree(world.videos, tmp_path / "videos")
    (videos / "v0.mp4").unlink()
    (videos / "v5.mp4").write_bytes(b"not a video")
    rows = world.captions[:12]
    outcome = cli("eval", ORACLE, jsonl(rows), "--videos", videos, "--json", tmp_path / "some.json")
    cli("eval", ORACLE, jsonl(rows[1:5] + rows[6:]), "--videos", videos, "--json", tmp_path / "rest.json")
    some, rest = (json.loads((tmp_path / name).read_text()) for name in ("some.json", "rest.json"))
    assert outcome.status == 0 and "only 10 of 12 clips were found" in outcome.out
    assert [entry["clip"] for entry in some["protocol"]["missing"]] == ["v0", "v5"]
    assert not some["protocol"]["complete"] and rest["protocol"]["complete"]
    assert (some["t2v"], some["v2t"]) == (rest["t2v"], rest["v2t"])


def test_figures_do_not_depend_on_the_batch_size(world, figures_of):
    rows = world.questions[:20] + world.captions[20:]
    assert figures_of(Oracle(), rows, batch_size=1) == figures_of(Oracle(), rows, batch_size=7)


def test_clips_that_sets_share_are_encoded_once(world, jsonl):
    sets = {
        name: open_clips(jsonl(rows, f"{name}.jsonl"), world.videos)
        for name, rows in {"retrieval": world.captions[:30], "verbs": world.questions[20:]}.items()
    }
    model = Oracle().train()
    results = evaluate({"model": model}, sets, EvalConfig(frame_controls=False))
    assert model.clips_seen == 48 and model.training
    assert results.of("model")["verbs"]["rcad"]["r1"] == 100
    assert "one_frame" not in results.of("model")["verbs"]["rcad"]["controls"]


@pytest.mark.parametrize("family", FAMILIES)
def test_models_that_differ_in_their_heads_share_the_layers_and_keep_their_own_vectors(world, jsonl, family):
    models = {name: tiny_model(family) for name in ("before", "after", "deeper")}
    with torch.no_grad():
        for parameter in [*models["after"].video.head.parameters(), *models["deeper"].video.parameters()]:
            parameter.add_(0.05 * torch.randn_like(parameter))
    clips, ran = open_clips(jsonl(world.questions[:5]), world.videos), []
    jobs = {number: ClipToEncode(clips, number, controls=number > 1) for number in range(5)}
    alone = {name: encode_clips({name: model}, jobs, 2, WHOLE)[name] for name, model in models.items()}
    for name, model in models.items():
        for module in set(model.video.modules()) - {model.video, *model.video.head.modules()}:
            module.register_forward_pre_hook(lambda *_, name=name: ran.append(name))
    together = encode_clips(models, jobs, 2, WHOLE)
    assert "after" not in ran and "deeper" in ran
    for number in jobs:
        assert all(np.array_equal(together[name][number], alone[name][number]) for name in models)
        assert not np.allclose(alone["before"][number], alone["after"][number], atol=1e-3)


def test_against_gives_a_paired_difference(world, jsonl, cli, tmp_path):
    rows = [
        row | {"aspect": "Size" if number % 4 > 1 else "Place"} for number, row in enumerate(world.questions)
    ]
    arguments = ["--videos", world.videos, "--json", tmp_path / "out.json"]
    outcome = cli("eval", ORACLE, jsonl(rows), "--against", "tests.eval.oracle:Biased", *arguments)
    figures = json.loads((tmp_path / "out.json").read_text())
    change = figures["difference"]["rcad"]
    assert (figures["rcad"]["r1"], figures["against"]["rcad"]["r1"], change["r1"]) == (100, 25, 75)
    assert (change["aspects"]["Size"]["r1"], change["aspects"]["Place"]["r1"]) == (100, 50)
    assert change["intervals"]["r1"] == pytest.approx([57.5, 86.4], abs=1.5)
    assert "the gain comes from the video" in outcome.out

    cli("eval", ORACLE, jsonl(rows), "--against", ORACLE, *arguments)
    # That two models agree on 48 videos leaves room for them to differ on 7.4% of others.
    same = json.loads((tmp_path / "out.json").read_text())["difference"]["rcad"]
    assert (same["r1"], *same["intervals"]["r1"]) == pytest.approx((0, -7.4, 7.4), abs=0.2)


def test_sensitivity_tells_a_model_that_sees_actions_from_one_that_does_not(world, figures_of):
    seeing, blind = (figures_of(model, world.captions)["sensitivity"] for model in (Oracle(), Blind()))
    assert seeing["video"]["action"]["not_lower"] == 0 and seeing["video"]["action"]["effect"] < -2
    assert blind["video"]["action"]["not_lower"] == 100 and blind["video"]["action"]["mean"] == 0
    assert seeing["text"]["action"]["mean"] == pytest.approx(1.01 / 2.01 - 1)  # one of two words is left
    assert blind["video"]["object"]["mean"] < 0


def test_a_dataset_gives_the_figures_of_its_annotations(world, jsonl, figures_of, tmp_path):
    prepare(jsonl(world.questions), world.videos, tmp_path / "dataset", PrepareConfig(frames=8))
    sets = {"set": open_clips(tmp_path / "dataset", None)}
    stored = evaluate({"model": Biased()}, sets).figures["set"]["model"]
    direct = figures_of(Biased(), world.questions)
    assert stored["rcad"]["intervals"] == direct["rcad"]["intervals"]
    assert stored["protocol"] == direct["protocol"]


def test_mistakes_end_in_one_message_before_the_model_is_loaded(world, jsonl, cli, tmp_path):
    rows, report = jsonl(world.questions), tmp_path / "report.html"
    report.write_text("mine")
    for arguments, message in [
        ([rows], "--videos"),
        ([tmp_path / "absent.csv", "--videos", world.videos], "absent.csv"),
        ([rows, "--videos", tmp_path], "none of its 48 clips could be read"),
        ([rows, "--videos", world.videos, "--json", rows], "named twice"),
        ([rows, "--videos", world.videos, "--json", tmp_path], "is a folder"),
        ([rows, "--videos", world.videos, "--json", report / "a.json"], "is not a folder"),
        ([rows, "--videos", world.videos, "--report", report], "is not replaced"),
        ([rows, "--videos", world.videos, "--batch-size", 0], "at least 1"),
    ]:
        outcome = cli("eval", tmp_path / "no-such-model", *arguments)
        assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert report.read_text() == "mine"


def test_overlap_with_the_training_videos_is_counted_and_spoils_the_verdict(world, figures_of):
    model = Oracle()
    assert figures_of(model, world.questions[:4])["protocol"]["overlap"] is None
    model.trained_on = ["v1.mp4", "elsewhere", *map(str, video_hashes(["v2", "v3"]))]
    figures = {"tuned": figures_of(model, world.questions)}
    assert figures["tuned"]["protocol"]["overlap"] == 3
    assert "no fair test" in findings(figures)[0].headline


@pytest.mark.slow
def test_real_text_models_stand_beside_the_figures(world, figures_of):
    rows = [row | {"counterfactual": " ".join(row["caption"].split()[::-1])} for row in world.questions[:12]]
    figures = figures_of(
        Oracle(),
        rows,
        language_model="distilbert/distilgpt2",
        text_encoder="sentence-transformers/all-MiniLM-L6-v2",
    )
    assert figures["rcad"]["controls"]["language_model"]["r1"] > 90  # the counterfactuals read backwards
    assert -0.5 < figures["sensitivity"]["text_encoder"]["action"]["mean"] < -0.01

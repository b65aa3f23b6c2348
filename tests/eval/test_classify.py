"""`feint classify`, against the model's own vectors and scikit-learn's figures."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix

import feint
from feint import InputError
from feint.config.annotations import TEMPLATES
from feint.eval.classification import display, scoring
from feint.eval.classification.class_lists import read_names
from feint.eval.figures import as_json
from feint.models.classes import Classes
from feint.models.io import folder
from feint.records import Clip, Sample
from tests.models.test_search import render
from tests.tiny import tiny_model

WORDS = {"BrushHair": "brush hair", "sit_down": "sit down", "wave $x^$": "wave $x^$"}
FILES = [f"clips/{label}/{number}.mp4" for label in WORDS for number in range(3)]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place, model = tmp_path_factory.mktemp("classify"), tiny_model()
    for seed, name in enumerate(FILES):
        render(place / name, 2, seed)
    # Without what all its vectors share, a random model's choice depends on the clip.
    shared = model.encode_video([place / name for name in FILES]).mean(0)
    last = [module for module in model.video.head.modules() if isinstance(module, torch.nn.Linear)][
        -1
    ].weight.data
    last -= torch.outer(shared, shared @ last) / (shared @ shared)
    folder.save(model, place / "model")
    model.classes = Classes(("jump", "sit down", "brush_hair"), ("someone will {}",))
    folder.save(model, place / "labelled")
    return place


@pytest.fixture
def classify(place, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(place)

    def run(*arguments):
        outcome = cli("classify", *arguments, "--json", tmp_path / "result.json")
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "result.json").read_text()), outcome

    return run


def shares(files, words, templates=TEMPLATES):
    model = feint.load("model")
    means = torch.stack([model.encode_text([t.format(word) for t in templates]).mean(0) for word in words])
    cosines = torch.cosine_similarity(model.encode_video(files)[:, None], means, dim=2)
    return (model.log_scale.exp() * cosines).softmax(1).detach().numpy()


def test_class_folders_give_predictions_figures_and_a_picture(classify, tmp_path):
    result, outcome = classify("model", "clips", "--picture", tmp_path / "confusion.png")
    expected, truth = shares(FILES, WORDS.values()), np.repeat(range(3), 3)
    assert len(set(expected.argmax(1))) > 1
    assert [row["video"] for row in result["predictions"]] == FILES
    assert [row["label"] for row in result["predictions"]] == [[*WORDS][n] for n in expected.argmax(1)]
    assert [row["probability"] for row in result["predictions"]] == pytest.approx(expected.max(1), abs=1e-3)
    assert result["confusion"] == confusion_matrix(truth, expected.argmax(1)).tolist()
    exact = binomtest(int((truth == expected.argmax(1)).sum()), 9)
    assert result["accuracy"] == pytest.approx(100 * exact.statistic)
    assert result["intervals"]["accuracy"] == pytest.approx(100 * np.array(exact.proportion_ci()), abs=1.5)
    assert f"Accuracy {result['accuracy']:.1f} [" in outcome.out
    assert Image.open(tmp_path / "confusion.png").format == "PNG"
    classify("model", "clips", "--picture", tmp_path / "confusion.png", "--overwrite")


def test_a_table_gives_the_same_as_class_folders(classify, tmp_path):
    rows = "".join(f"{name.removeprefix('clips/')},{name.split('/')[1]}\n" for name in FILES)
    (tmp_path / "labels.csv").write_text(f"video,label\n{rows}absent.mp4,sit_down\n")
    result, outcome = classify("model", tmp_path / "labels.csv", "--videos", "clips")
    assert result["confusion"] == classify("model", "clips")[0]["confusion"]
    assert [row["video"] for row in result["unreadable"]] == ["absent.mp4"] and "absent.mp4" in outcome.err


def test_files_and_plain_folders_get_the_models_own_labels_and_templates(classify, place):
    files = [FILES[0], str(place / FILES[8]), *FILES[3:6]]
    result, outcome = classify("labelled", *files[:2], "clips/sit_down")
    expected = shares(files, ["jump", "sit down", "brush hair"], ["someone will {}"])
    assert result["labels"] == ["jump", "sit down", "brush_hair"] and "accuracy" not in result
    assert [row["probability"] for row in result["predictions"]] == pytest.approx(expected.max(1), abs=1e-3)
    assert [line.split("\t")[:2] for line in outcome.out.splitlines()] == [
        [name, result["labels"][best]] for name, best in zip(files, expected.argmax(1), strict=True)
    ]


def test_which_classes_compete_and_which_clips_are_scored(classify, tmp_path):
    result, _ = classify("labelled", "clips")
    assert result["labels"] == ["jump", "sit down", "brush_hair", "wave $x^$"]
    assert np.sum(result["confusion"], 1).tolist() == [0, 3, 3, 3]
    result, outcome = classify("labelled", "clips", "--labels", "Sit Down, run")
    assert (result["labels"], result["clips"], len(result["predictions"])) == (["Sit Down", "run"], 3, 9)
    assert "leaves out 6 clips" in outcome.err
    for day in ("monday", "tuesday"):
        shutil.copytree("clips/sit_down", tmp_path / "days" / day)
    result, outcome = classify("labelled", tmp_path / "days")
    assert "accuracy" not in result and "monday" not in result["labels"] and "--labels" in outcome.err
    assert classify("labelled", tmp_path / "days", "--labels", tmp_path / "days")[0]["accuracy"] == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clips/sit_down"], "--labels sit,stand"),
        (["absent"], "absent is not a file or a folder"),
        (["clips", "--labels", "absent.txt"], "absent.txt is not a file"),
        (["clips", "--labels", "sit,Sit"], "has 1"),
        (["clips", "--json", "model/config.json"], "not replaced"),
    ],
)
def test_mistakes_are_named(classify, cli, arguments, message):
    outcome = cli("classify", "model", *arguments)
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffsit down\r\n\r\n stand up \r\nsit_down\r\n"),
        ("a.txt", "sit down, stand up\n"),
        ("a.txt", "sit\xa0down\nstand  up\n"),
        ("a.txt", "1 sit down\n2 stand up\n"),
        ("a.csv", '"sit down";;\n"stand up";;\n'),
        ("a.csv", "id,name\n0,sit down\n1,stand up\n"),
        ("a.csv", "Our classes\n\nLabel;Note\nsit down;slowly\nstand up;\n"),
        ("a.json", '["sit down", "stand up"]'),
        ("a.json", '{"0": "sit down", "1": "stand up"}'),
        ("a.json", '{"sit down": 0, "stand up": 1}'),
    ],
)
def test_names_as_users_save_them(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_names(str(tmp_path / name)) == ("sit down", "stand up")


def test_a_table_of_unknown_columns_is_not_taken_for_names(tmp_path):
    (tmp_path / "a.csv").write_text("verb,count\nsit,3\nstand,4\n")
    with pytest.raises(InputError, match="label"):
        read_names(tmp_path / "a.csv")


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), min_size=1, max_size=20),
    st.sampled_from([3, 40]),
)
def test_figures_equal_scikit_learns(pairs, count):
    truth, predicted = np.array(pairs).T % count
    labels = [f"class {number}" for number in range(count)]
    samples = [Sample(Clip(str(n)), (), labels=(labels[true],)) for n, true in enumerate(truth)]
    figures = as_json(scoring.figures(samples, labels, predicted))
    assert figures["accuracy"] == pytest.approx(100 * accuracy_score(truth, predicted))
    assert figures["mean_class_accuracy"] == pytest.approx(100 * balanced_accuracy_score(truth, predicted))
    assert figures["confusion"] == confusion_matrix(truth, predicted, labels=range(count)).tolist()
    text = "\n".join(display.text_lines(figures | {"predictions": []}))
    assert all(f" {labels[true]} " in text for true in truth)

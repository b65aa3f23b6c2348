"""report.html in a real browser."""

import base64
import io
import json
import re
from dataclasses import replace

import pytest
from PIL import Image

from feint.config.evaluation import EvalConfig
from feint.data.clips import open_clips
from feint.errors import InputError
from feint.eval.evaluation import evaluate
from feint.eval.report import write_report
from feint.eval.report.answers import Training
from feint.eval.report.panels import Panel, write_page
from feint.eval.results import Results
from tests.eval.oracle import MOVES, Biased, Blind, Oracle

MARKUP = """</style></script><img src=x onerror="document.title='ran'"> {{ 7*7 }} $x_1$ &amp; é"""
LOG = "step,loss,loss/teacher,validation/rcad_r1,rate\n0,,,25,\n1,2.5,1,,1\n2,nan,0.5,,1\n3,1.5,0.2,90,1\n"
TRAINING = Training(
    objective="lgt",
    uses_negatives=True,
    clips=98,
    steps=1,
    frozen=True,
    command="feint run run/recipe.resolved.yaml",
    folder="run",
)
OVERFLOWING = """[...document.querySelectorAll("html, main *:not(svg *)")]
    .filter((e) => e.clientWidth && e.scrollWidth > e.clientWidth + 1).map((e) => e.outerHTML.slice(0, 80))"""
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    for (let node; (node = texts.nextNode()); )
        for (const word of node.parentElement.closest("pre") ? [] : node.data.matchAll(/[\\w.]+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    return broken;
}"""


def test_the_report_shows_everything_and_users_text_stays_text(world, jsonl, page, tmp_path):
    rows = [row | {"caption": f"{row['caption']} {MARKUP}", "aspect": MARKUP} for row in world.questions]
    rows[0]["counterfactual"] = [rows[0]["caption"].upper()]  # a tie, so that one question fails
    rows += [*world.captions, {"video": "<b>gone</b>", "caption": "x"}]
    results = evaluate(
        {"before": Biased(), MARKUP: Oracle()}, {MARKUP: open_clips(jsonl(rows), world.videos)}
    )
    (tmp_path / "log.csv").write_text(LOG)
    write_report(tmp_path / "report.html", results, {MARKUP: tmp_path / "log.csv"}, title=MARKUP)
    requests = []
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("h1").inner_text() == MARKUP
    assert page.locator("script, img[onerror]").count() == 0
    verdict = page.locator(".verdict.good").inner_text()
    assert f'"{MARKUP}" tells actions apart better than "before"' in verdict and "48 of 49 clips" in verdict

    rcad = results.figures[MARKUP][MARKUP]["rcad"]
    first_row = page.locator("tr", has=page.get_by_text("R@1", exact=True)).first.locator("td b")
    assert first_row.all_inner_texts() == ["22.9", f"{rcad['r1']:.1f}", "+75.0"]
    assert page.locator(".actions .bars").count() == 4
    page.get_by_text("Sensitivity to actions").click()
    assert page.locator("figure:has(svg) h4").all_inner_texts() == [
        *(f"{kind} swapped, {side} side" for side in ("video", "text") for kind in ("Action", "Object")),
        *("Training loss", "loss/teacher", "Validation: caption beats its negatives, %"),
    ]

    fixed, failed = (
        page.locator(f"section:has(h3:text-is('{title}')) .case") for title in ("Fixed", "Worst failures")
    )
    assert (fixed.count(), failed.count()) == (6, 1)
    assert MARKUP in failed.inner_text() and "v0 " in failed.inner_text()
    assert fixed.first.locator(".bad mark").inner_text() == "rises"
    thumbnail = fixed.first.locator("img")
    assert thumbnail.evaluate("image => image.naturalWidth") == 32
    assert Image.open(io.BytesIO(base64.b64decode(thumbnail.get_attribute("src").split(",")[1]))).n_frames > 4


@pytest.fixture(scope="module")
def results(world, tmp_path_factory):
    """A run's three models. The trained one still takes some falls, and more growths, for rises."""
    rows = tmp_path_factory.mktemp("rows") / "rows.jsonl"
    rows.write_text("".join(json.dumps(row) + "\n" for row in world.questions + world.captions))
    trained = Oracle()
    trained.favourite = 1.6
    models = {"before": Biased(), "without negatives": Biased(), "after": trained}
    return evaluate(models, {"kitchen": open_clips(rows, world.videos)})


@pytest.fixture
def shown(page, tmp_path):
    def show(results, **options):
        write_report(tmp_path / "report.html", results, **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page.locator(".answer").all_inner_texts()

    return show


def only(results, *labels):
    """The same evaluation, had it been of fewer models."""
    (own,) = results.sets.values()
    fields = ("figures", "candidate_scores", "changes")
    return Results(
        {"kitchen": replace(own, **{f: {key: getattr(own, f)[key] for key in labels} for f in fields})}
    )


def test_the_report_opens_with_three_answers_and_names_the_weakest_actions(results, shown, page):
    better, helped, advice = shown(results, training=TRAINING)
    assert "better than the one I started with?\n\nYes on kitchen" in better
    assert "Did the negatives help?\n\nYes" in helped and 'better than "without negatives"' in helped
    verbs = results.of("after")["kitchen"]["rcad"]["verbs"]
    listed = [text.split()[0] for text in page.locator(".actions .bars > span").all_inner_texts()]
    scores = [verbs[verb]["r1"] for verb in listed]
    assert scores == sorted(scores) and scores[0] < scores[-1] and len(listed) == 4
    assert f"weakest actions are {listed[0]} (" in advice and "rise" not in advice
    assert all(step in advice for step in ("Use the model", "only 98 clips", "Train longer", "GPU"))
    terms = page.locator("dt").all_inner_texts()
    assert {"RCAD", "lgt", "lbl", "contrastive"} <= set(terms)
    assert not re.search(r"\b1 (captions|questions|clips|videos|steps)", page.locator("body").inner_text())


def test_without_a_baseline_the_report_gives_the_command_that_trains_one(results, shown):
    _, helped, _ = shown(only(results, "before", "after"), training=TRAINING)
    assert "Not measured" in helped and "Yes" not in helped
    assert "feint run run/recipe.resolved.yaml --out run-plain --train.objective contrastive" in helped


def test_a_model_that_got_worse_is_not_recommended(world, jsonl, shown):
    sets = {"set": open_clips(jsonl(world.questions), world.videos)}
    better, _, advice = shown(evaluate({"before": Oracle(), "after": Biased()}, sets), training=TRAINING)
    assert "No on set" in better and "Keep the earlier model" in advice and "Use the model" not in advice

    # As in the demo: two objectives, and no starting model.
    able, helped, _ = shown(evaluate({"contrastive": Biased(), "lgt": Oracle()}, sets))
    assert "What can “lgt” do?" in able and "beats every control" in able and "Yes on set" in helped


def test_one_more_right_answer_is_no_gain_and_calls_for_more_test_videos(world, jsonl, shown):
    rows = world.questions[:38]
    almost = Oracle()
    almost.embed_orders = lambda *given: Oracle.embed_orders(almost, *given) * (almost.clips_seen > 1 or -1)
    sets = {"kitchen": open_clips(jsonl(rows), world.videos)}
    results = evaluate(
        {"before": almost, "after": Oracle()}, sets, EvalConfig(batch_size=1, frame_controls=False)
    )
    better, _, advice = shown(results, training=TRAINING)
    assert "Not clearly" in better and "38 of 38 questions right, against 37" in better
    assert "Add videos to the test set" in advice and "Use the model" not in advice


def test_a_set_of_plain_captions_names_weak_actions_too_and_calls_for_questions(world, jsonl, shown):
    results = evaluate(
        {"before": Blind(), "after": Biased()}, {"set": open_clips(jsonl(world.captions), world.videos)}
    )
    advice = shown(results)[2]
    assert "Write test questions" in advice and "feint review" in advice
    assert "fall (0% of 12 right)" in advice and "rise" not in advice


def test_labelled_clips_get_their_controls_and_one_list_of_weak_classes(world, jsonl, shown, page):
    rows = [{"video": row["video"], "label": MOVES[n % 4]} for n, row in enumerate(world.captions)]
    results = evaluate({"before": Blind(), "after": Biased()}, {"set": open_clips(jsonl(rows), world.videos)})
    assert "falls (0% of 12 right)" in shown(results)[2]
    assert "wrong video" in page.locator(".bars").inner_text()
    assert page.get_by_text("Accuracy by class").count() == 1 and not page.locator(".actions").count()


def test_on_a_phone_nothing_is_cut_off_and_no_word_is_broken(results, shown, page, tmp_path):
    panel = Panel(
        "Examples", MARKUP, {MARKUP: MARKUP}, ["caption"] * 6, [["somebody unfolds the tablecloth"] * 6]
    )
    (tmp_path / "log.csv").write_text(LOG)
    page.set_viewport_size({"width": 390, "height": 800})
    shown(results, training=TRAINING, panels=[panel], curves={"after": tmp_path / "log.csv"})
    page.get_by_text("Sensitivity to actions").click()
    assert page.locator(".panel").inner_text().count(MARKUP) == 3
    assert page.evaluate(OVERFLOWING) == page.evaluate(BROKEN_WORDS) == []
    write_page(tmp_path / "page.html", "runs", [panel])
    page.goto((tmp_path / "page.html").as_uri())
    assert page.evaluate(OVERFLOWING) == page.evaluate(BROKEN_WORDS) == []


def test_one_model_on_one_clip_gets_a_report_that_concludes_nothing(world, jsonl, cli, tmp_path):
    rows, report = jsonl(world.questions[:1] + world.captions[:1]), tmp_path / "report.html"
    outcome = cli("eval", "tests.eval.oracle:Oracle", rows, "--videos", world.videos, "--report", report)
    assert outcome.status == 0 and "too few videos" in outcome.out and "too few videos" in report.read_text()


def test_curves_alone_make_a_report_and_a_bad_log_is_named(tmp_path):
    log, report = tmp_path / "log.csv", tmp_path / "report.html"
    log.write_text(LOG)
    write_report(report, Results({}), {"run": log})
    assert report.read_text().count("<svg") == 3 and "No test set" in report.read_text()
    log.write_text(LOG + "4,oops,,,\n")
    with pytest.raises(InputError, match=r"log\.csv, line 6"):
        write_report(report, Results({}), {"run": log})

"""report.html in a real browser."""

import base64
import io

import pytest
from PIL import Image

from feint.data.clips import open_clips
from feint.errors import InputError
from feint.eval.evaluation import evaluate
from feint.eval.report import write_report
from feint.eval.results import Results
from tests.eval.oracle import Biased, Oracle

MARKUP = """</style></script><img src=x onerror="document.title='ran'"> {{ 7*7 }} $x_1$ &amp; é"""
LOG = "step,loss,loss/teacher,validation/rcad_r1,rate\n0,,,25,\n1,2.5,1,,1\n2,nan,0.5,,1\n3,1.5,0.2,90,1\n"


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
    assert page.locator(".verbs .bars").count() == 4
    assert page.locator("figure:has(svg) h4").all_inner_texts() == [
        *(f"{kind} swapped, {side} side" for side in ("video", "text") for kind in ("Action", "Object")),
        *("loss", "loss/teacher", "validation/rcad_r1"),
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

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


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

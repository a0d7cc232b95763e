import base64
import json

import pytest
from etils import epath

from exrec_jax.evaluation.metrics.registry import METRICS, PROTOCOLS
from exrec_jax.report import main
from exrec_jax.reporting.page import read_curves
from tests.browser import browser, page  # noqa: F401
from tests.evaluation.metrics.corpora import hotel_corpus
from tests.reporting.made_runs import make_run, prediction_rows, with_ranking

MARKUP = '</script><!--<script><img src=x onerror="alert(1)"><b>bold</b> &amp; {{ 7*7 }}'
NAME = "<img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    corpus = hotel_corpus(rows=600)
    rows = prediction_rows(corpus)
    rows[0] |= dict.fromkeys(("user", "item", "reference", "explanation"), MARKUP) | {"evidence": [MARKUP]}
    rows[1] |= {"evidence": None}
    rows[-1] |= {"evidence": ["a Zebra in the lobby"], "quote": True, "predicted_rating": None}
    runs = [make_run(folder / NAME, corpus=corpus, rows=rows), make_run(folder / "other corpus", seed=3)]
    assert main([*map(str, runs), "--out", str(folder / "pages" / "report.html")]) == 0
    return (folder / "pages" / "report.html").as_uri()


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("models"), []
    for name, seed in (("alpha-seed0", 0), ("alpha-seed1", 1), ("beta", 0)):
        rows = [row | {"explanation": f"{name} on row {at}"} for at, row in enumerate(prediction_rows(hotel_corpus()))]
        runs.append(with_ranking(make_run(folder / name, seed=seed, skill=len(name), rows=rows), 0.123))
    assert main([*map(str, runs), "name=Beta", "--out", str(folder / "report.html")]) == 0
    return (folder / "report.html").as_uri()


def answers(page, row):  # noqa: F811
    """Each run's name with its sentence."""
    shown = page.locator("article").nth(row).locator(".answer").all()
    return [(each.locator("strong").inner_text(), each.locator("p").last.inner_text()) for each in shown]


def test_models_answer_each_row_side_by_side(page, two_models):  # noqa: F811
    page.goto(two_models)
    assert answers(page, 7) == [("alpha-seed0", "alpha-seed0 on row 7"), ("Beta", "beta on row 7")]
    page.get_by_role("checkbox", name="alpha-seed1").check()
    assert [name for name, _ in answers(page, 7)] == ["alpha-seed0", "alpha-seed1", "Beta"]
    assert len({each.bounding_box()["y"] for each in page.locator("article").first.locator(".answer").all()}) == 1


def test_after_back_the_list_is_what_its_controls_say(page, two_models, report):  # noqa: F811
    page.goto(two_models)
    page.get_by_role("checkbox", name="alpha-seed0").uncheck()
    page.fill("#search", "row 79")
    page.goto(report)
    page.go_back()
    page.wait_for_function("document.querySelectorAll('article').length === 1")
    assert page.input_value("#search") == "row 79" and not page.get_by_role("checkbox", name="alpha-seed0").is_checked()
    assert answers(page, 0) == [("Beta", "beta on row 79")]


def test_search_finds_whole_ids_and_numbers_and_parts_of_words(page, two_models):  # noqa: F811
    rows = prediction_rows(hotel_corpus())
    assert {"u1", "u17"} <= {row["user"] for row in rows}
    page.goto(two_models)
    for query, wanted in {
        "U1": [row for row in rows if row["user"] == "u1"],
        "i1 stat": [row for row in rows if row["item"] == "i1" and "stat" in row["reference"]],
        "7": [rows[7]],
        "( .* \\": [],
    }.items():
        page.fill("#search", query)
        assert page.locator("article bdi").all_inner_texts() == [row[key] for row in wanted for key in ("user", "item")]


def test_the_protocol_is_defined_and_what_the_models_share_stands_once(page, two_models):  # noqa: F811
    page.goto(two_models)
    text = page.inner_text("body")
    assert f"Protocol peter ({PROTOCOLS['peter']})" in text
    assert text.count("not asked for") == text.count("Shared ranker") == text.count("0.123") == 1


def test_a_run_without_texts_has_only_its_recommendations(page, tmp_path):  # noqa: F811
    run = with_ranking(make_run(tmp_path / "orders"), 0.3, alone=True)
    assert main([str(run), "--out", str(tmp_path / "report.html")]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert "0.300" in text and "Explanations" not in text and "Constant sentence" not in text


def test_the_page_needs_nothing_else_and_shows_floors_and_curves(page, report):  # noqa: F811
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report)
    assert [url for url in requests if not url.startswith("data:")] == [report]
    tables = page.locator("table.figures:visible").all_inner_texts()
    assert len(tables) == 2 and all("Constant sentence" in table and "lift" in table for table in tables)
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 6


def test_markup_in_reviews_and_names_shows_as_text(page, report):  # noqa: F811
    page.goto(report)
    assert page.locator("article").first.inner_text().count(MARKUP) == 5
    assert NAME in page.inner_text("h1") and NAME in page.title()
    assert page.locator("b, img[src=x]").count() == 0


def test_search_reaches_rows_beyond_the_first_page(page, report):  # noqa: F811
    page.goto(report)
    rows = page.locator("article")
    assert rows.count() == 100
    page.fill("#search", "LOBBY zebra")
    assert rows.count() == 1 and "quote" in rows.inner_text()
    page.fill("#search", "")
    page.click("#more")
    assert rows.count() == 120 and page.is_hidden("#more")
    page.select_option("#split", "other corpus")
    assert rows.count() == 80


def test_curves_survive_stages_resumes_and_a_torn_line(tmp_path):
    log = [(0, 1, 9.0), (0, 2, 8.0), (0, 2, 7.0), (1, 1, 6.0), (1, 2, float("nan"))]
    lines = [json.dumps({"stage": stage, "step": step, "split": "train", "loss": loss}) for stage, step, loss in log]
    (tmp_path / "metrics.jsonl").write_text("\n".join([*lines, '{"step": 3, "lo']))
    assert read_curves(epath.Path(tmp_path)) == {
        "training loss": {("train", "0"): {1: 9, 2: 7}, ("train", "1"): {3: 6}}
    }


def test_a_file_that_is_no_page_is_not_overwritten(tmp_path, capsys):
    run = make_run(tmp_path / "run")
    assert main([str(run), "--out", str(run / "config.json")]) == 2
    assert "not an earlier report" in capsys.readouterr().err
    assert json.loads((run / "config.json").read_text())


def test_the_two_losses_have_a_panel_each_and_the_scored_step_is_marked(page, report):  # noqa: F811
    page.goto(report)
    panels = page.locator(".panels").last
    assert panels.locator("figcaption strong").all_inner_texts() == ["validation loss", "training loss", "text"]
    drawn = [base64.b64decode(image.get_attribute("src").split(",")[1]) for image in panels.locator("img").all()]
    blue_and_grey = [(b"#1f5fbf" in svg, b"#8a94a3" in svg) for svg in drawn]
    assert blue_and_grey == [(True, False), (False, True), (True, True)]
    assert all(b"kept-step-30" in svg for svg in drawn) and "step 30" in page.inner_text("body")


@pytest.mark.parametrize("width", [390, 1280])
def test_winners_and_definitions_show_within_the_screen(page, report, width):  # noqa: F811
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report)
    assert "5.0" in page.locator(".best:visible").all_inner_texts()
    assert METRICS["lift"].meaning in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    rightmost = "nodes => Math.max(...nodes.map(node => node.getBoundingClientRect().right))"
    assert page.locator("td:visible, img, .answer").evaluate_all(rightmost) <= width
    assert all(image.bounding_box()["width"] > 250 for image in page.locator("img").all())

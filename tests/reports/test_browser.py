import csv
import io

import pyarrow as pa
import pytest
import yaml
from browser_support import MARKUP, PHONE, assert_sound, browser, visit  # noqa: F401
from support import check

import dcc

# ruff: noqa: F811


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run = dcc.demo(folder)
    return {"en": run.folder / "report.html", "zh": dcc.report(run, folder / "zh.html", lang="zh")}


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("width", [PHONE, 1200])
def test_the_verdict_and_the_figures_are_on_the_first_screen(visit, demo, lang, width):
    page = visit(demo[lang], width)
    assert_sound(page)
    assert page.locator(".tiles b").all_inner_texts() == ["200", "182", "18", "16", "8"]
    tiles = page.locator(".tiles").bounding_box()
    assert page.locator(".verdict").bounding_box()["y"] < tiles["y"] < 800 - tiles["height"]
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_long_figures_stay_on_one_line_on_a_phone(visit, demo):
    page = visit(demo["en"], PHONE)
    figures = page.locator(".tiles b, .flow b")
    heights = [figure.bounding_box()["height"] for figure in figures.all()]
    figures.evaluate_all("all => all.forEach(figure => figure.textContent = '100,000,000')")
    assert [figure.bounding_box()["height"] for figure in figures.all()] == heights
    assert_sound(page)


def test_search_narrows_the_log_to_rows_with_every_word(visit, demo):
    page = visit(demo["en"])
    rows, box = page.locator("#findings tbody tr:visible"), page.get_by_role("searchbox")
    assert rows.count() == 46
    box.fill("COUNTRY")
    assert rows.count() == 5
    box.fill("country norway")
    assert rows.count() == 2
    assert all("Norway → NO" in text for text in rows.all_inner_texts())
    assert page.locator("output").inner_text() == "2 / 46"
    box.fill("")
    assert rows.count() == 46


def test_everything_can_be_read_without_javascript(visit, demo):
    page = visit(demo["en"], javascript=False)
    assert page.locator("#findings tbody tr:visible").count() == 46
    assert page.locator("svg.chart:visible").count() == 10
    assert "We excluded 18 records" in page.locator("#paragraph").inner_text()
    assert page.locator("input:visible, button:visible").count() == 0


def test_the_methods_paragraph_can_be_copied(visit, demo):
    page = visit(demo["en"])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("We screened 200 records")


def test_print_shows_the_log_without_scrolling_or_controls(visit, demo):
    page = visit(demo["en"], 700)
    page.emulate_media(media="print")
    assert_sound(page)
    assert page.locator(".tall").evaluate("box => box.scrollHeight <= box.clientHeight")
    assert page.locator("nav:visible, input:visible, button:visible").count() == 0


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_markup_in_values_names_and_labels_stays_text(visit, tmp_path, lang):
    name, time = f"name{MARKUP}", f"time{MARKUP}"
    data = pa.table(
        {"id": [f"id{MARKUP}", "b", "c"], name: [f"old{MARKUP}", "x", "x"], time: [50, 60, 1]}
    )
    recode = {"recode": {f"old{MARKUP}": f"new{MARKUP}"}}
    checks = [
        check("set", f"check{MARKUP}", variable=name, values=["x"], action=recode),
        check("response_time", "T", label=f"label{MARKUP}", time_var=time, action="exclude"),
    ]
    steps = [
        {"label": f"step{MARKUP}", "checks": checks},
        {"codebook": {name: {"label": f"title{MARKUP}"}}},
    ]
    rules = {"description": f"about{MARKUP}", "id_var": "id", "steps": steps}
    page = visit(dcc.run(data, rules, tmp_path / "run", lang=lang).folder / "report.html", PHONE)
    assert_sound(page)
    text = page.locator("body").inner_text()
    for kind in ("name", "time", "id", "old", "new", "check", "label", "step", "title", "about"):
        assert f"{kind}{MARKUP}" in text
    assert page.locator("svg.chart").count() == 2


def delivery(write, name, shift):
    lines = [["id", f"amount{MARKUP}", f"kind{MARKUP}"]]
    lines += [[n, n % 7 + shift, f"{n % 2 * shift}{MARKUP}"] for n in range(300)]
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    write(text.getvalue(), name)


def test_the_monitor_and_drift_pages(visit, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("snapshot_db: history.sqlite\n", "config/dqcheckr.yml")
    write("dataset_name: d\ncurrent_file: now.csv\nprevious_file: then.csv\n", "config/d.yml")
    for shift in (1, 9):
        delivery(write, "then.csv", 0)
        delivery(write, "now.csv", shift)
        checked = dcc.monitor.run_check("d")
    for path in (checked.report_path, dcc.monitor.compare_snapshots("d").report_path):
        page = visit(path, PHONE)
        assert_sound(page)
        assert f"amount{MARKUP}" in page.locator("body").inner_text()
        assert page.locator("svg.chart").count() > 0
        assert visit(path, javascript=False).locator(".verdict").is_visible()


def test_the_pipeline_page(visit, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    delivery(write, "orders.csv", 1)
    steps = [{"id": "load", "load": "orders.csv"}, {"id": "gone", "load": f"gone{MARKUP}.csv"}]
    written = {"name": "orders", "description": f"about{MARKUP}", "steps": steps}
    pipeline = write(yaml.safe_dump(written), "orders.yaml")
    dcc.pipelines.run(pipeline)
    path = dcc.pipelines.report(pipeline, tmp_path / "page.html")
    page = visit(path, PHONE)
    assert_sound(page)
    assert f"about{MARKUP}" in page.locator("header").inner_text()
    assert "<img src=x>" in page.locator(".verdict").inner_text()
    assert visit(path, javascript=False).locator("svg.chart:visible").count() > 0

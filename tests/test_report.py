import base64
import shutil

import numpy as np
import pytest
import runsift
from lines import metadata, state, step_timers, traceback
from playwright.sync_api import sync_playwright
from runsift.diagnosis import views_of
from runsift.render.charts import charts


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page, which must request nothing and complain of nothing."""
    trouble = []

    def open_page(path, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request.url),
        )
        page.goto(path.as_uri())
        page.wait_for_function(
            "() => [...document.querySelectorAll('.chart')].every(chart => chart.querySelector('.trace, .hm image'))"
        )
        return page

    yield open_page
    assert trouble == []


@pytest.mark.parametrize("width", [1280, 390])
def test_the_demos_charts_are_drawn_offline(visit, tmp_path, width):
    runsift.demo(tmp_path)
    page = visit(tmp_path / "report.html", width)
    assert page.locator("h1").inner_text() == "FAILED: gpu-fault, rank 137 on gpu-17"
    assert page.locator(".chart .cartesianlayer").count() == 5
    assert {"restart", "rank 42"} <= set(page.locator(".annotation-text").all_text_contents())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_log_text_stays_text_and_only_charts_with_data_appear(visit, folder, tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
    logs = folder(
        {
            "<i>.log": traceback(f"KeyError: {hostile}", 0),
            "meta": metadata(gpu=hostile),
            "state": state([3.0, 2.0, 1.0]),
        }
    )
    runsift.report(logs, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.locator("body").inner_text().count(hostile) == 2 and page.locator("img, i").count() == 0
    assert page.locator("h2").all_inner_texts() == ["Loss", "Environment"]


def test_a_report_among_the_logs_is_not_read_as_one(folder):
    logs = folder(traceback("KeyError: 1", 0))
    assert runsift.report(logs, logs / "report.html").to_dict() == runsift.report(logs, logs / "report.html").to_dict()


def test_spikes_survive_downsampling_and_the_page_stays_small(folder, tmp_path):
    timers = [
        step_timers(step, rank, forward=999 if (rank, step) == (0, 333) else 100)
        for step in range(420)
        for rank in range(1024)
    ]
    run = runsift.read(
        folder({"log": timers, "state": state([77.0 if step == 54_321 else 2.0 for step in range(100_000)], every=1)})
    )

    def highest(chart):
        values = chart.figure["data"][0].get("z") or chart.figure["data"][0]["y"]
        return np.nanmax(np.frombuffer(base64.b64decode(values["bdata"]), np.float32))

    assert [highest(chart) for chart in charts(views_of(run), [])] == [999, 1199, 77]
    runsift.report(run, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10e6

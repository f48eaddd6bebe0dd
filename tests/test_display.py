"""The pictures, and the report in a real browser."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import matplotlib.style
import numpy as np
import pandas as pd
import pytest

import driftsplit as ds
from tests.support import ALL, customers, make

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>$\\x$'
X, Y = customers(1500, seed=1)
BATCH = customers(500, seed=3)[0].assign(income=lambda frame: frame["income"] + 4)


@pytest.fixture(autouse=True)
def _no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def marked_up():
    frame = pd.concat([X, BATCH.assign(plan=f"</td>{MARKUP}")], ignore_index=True)
    frame = frame.rename(columns={"income": MARKUP, "plan": "$計画$"})
    return frame.assign(**{f"<b>{MARKUP}": np.arange(len(frame))})


def test_a_split_shows_both_boundaries():
    result = make("features").fit(X, Y).detect(BATCH)
    lines = {line.get_label(): line for line in ds.SplitDisplay.from_result(result, 0).ax_.lines}
    assert lines["Old boundary"].get_xdata()[0] == result.splits[0].old_boundary
    assert lines["New boundary"].get_xdata()[0] == result.splits[0].new_boundary


def test_a_column_shows_its_shares():
    bars = ds.ColumnDisplay.from_data(X, BATCH, "plan").ax_.containers[1]
    expected = BATCH["plan"].value_counts(normalize=True)
    assert sorted(bars.datavalues) == pytest.approx(sorted(expected))
    profile = ds.ColumnDisplay.from_data(X, BATCH, "noise").profile
    assert sum(profile.batch) == pytest.approx(BATCH["noise"].notna().mean())


def test_the_ranking_leads_with_the_worst_column():
    detector = make("scores").fit(X, Y)
    for source in (detector.detect(BATCH), detector.explain(BATCH)):
        assert ds.RankingDisplay.from_result(source).ax_.get_yticklabels()[0].get_text() == "income"


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_timeline_and_heat_map_mark_the_alarms():
    history = ds.scan(ds.TabularDetector(), marked_up().iloc[:, :-1], window=250, reference=1000)
    timeline, heatmap = (
        ds.TimelineDisplay.from_history(history),
        ds.HeatmapDisplay.from_history(history),
    )
    assert list(timeline.ax_.lines[-1].get_xdata()) == [2, 3]
    assert heatmap.ax_.lines[0].get_xydata().tolist() == [[2, 0], [2, 1], [3, 0], [3, 1]]
    heatmap.figure_.canvas.draw()


@pytest.mark.parametrize("name", ALL)
def test_every_result_has_a_report(name):
    result = make(name).fit(X[:300], Y[:300]).detect(BATCH.assign(plan="gold", income=99))
    assert "<h1>This batch has drifted.</h1>" in result.to_html()


def test_a_wide_and_long_report_stays_small(rng):
    rows = rng.normal(size=(1000 + 365 * 20, 200))
    rows[5000:, :40] += 2
    history = ds.scan(ds.KSDetector(), rows, window=20, reference=1000, calibrate=False)
    assert len(history) == 365
    assert len(history.to_html().encode()) < 1e6


def test_markup_stays_text_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    frame = marked_up()
    history = ds.scan(
        ds.TabularDetector(), frame, time=frame.columns[-1], window=250, reference=1000
    )
    result = history.results[-1]
    pages = [history.to_html(), result.to_html(), history._repr_html_(), result._repr_html_()]
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        # Without the page's own policy, so that the escaping is what is tested.
        page, requests = browser.new_context(bypass_csp=True).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for i, html in enumerate(pages):
            (path := tmp_path / f"{i}.html").write_text(html, encoding="utf-8")
            page.goto(path.as_uri())
            assert page.evaluate("window.ran") is None
            assert page.locator("script, [onerror]").count() == 0
            assert MARKUP in page.inner_text("body")
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert len([url for url in requests if not url.startswith("data:")]) == len(pages)


def test_a_report_neither_takes_nor_changes_the_users_style(rng):
    rows = rng.normal(size=(600, 2))
    history = ds.scan(ds.KSDetector(), rows, window=100, calibrate=False)
    expected = history.to_html()
    with matplotlib.style.context("dark_background"):
        settings = dict(matplotlib.rcParams)
        with ThreadPoolExecutor(3) as pool:
            pages = list(pool.map(lambda _: history.to_html(), range(3)))
        assert dict(matplotlib.rcParams) == settings
    assert pages == [expected] * 3


@pytest.mark.parametrize("width", [4.2, 6.4, 9.6])
def test_titles_and_legends_stay_in_the_picture(width, rng):
    rows = rng.normal(size=(3000, 2))
    y = rows[:, 0] + np.where(np.arange(3000) < 2000, 0, 3) + rng.normal(size=3000)
    y[2600:] = np.nan
    history = ds.scan(ds.PerformanceDetector(random_state=0), rows, y, window=250, reference=1500)
    for display in (ds.TimelineDisplay, ds.HeatmapDisplay):
        figure, ax = plt.subplots(figsize=(width, 3.5), layout="constrained")
        display.from_history(history, ax=ax)
        figure.canvas.draw()
        assert ax.get_tightbbox().x1 <= figure.bbox.x1
        assert ax.bbox.width > 0.7 * figure.bbox.width

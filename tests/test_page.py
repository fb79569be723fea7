"""The page kit, in Chromium."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from browser import chromium, watched_page
from harness_agent.report.page import Chart, Curve, Estimate, Heading, Table, document, page

HOSTILE = '</script></title><!--<script>alert(1)</script><img src=x onerror="alert(2)">&amp; ${alert(3)}'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    with watched_page(browser) as tab:

        def show(html):
            (tmp_path / "page.html").write_text(html, "utf-8")
            tab.goto((tmp_path / "page.html").as_uri())
            return tab

        yield show


@given(st.lists(st.sampled_from(["</script>", "<!--", "<script>", "\\", '"', "\u2028"]) | st.text()).map("".join))
def test_any_text_reaches_the_script_unchanged(text):
    payload = page("", {text: text}, "").partition('id="data">')[2].partition("<")[0]
    assert json.loads(payload) == {text: text}


def test_text_stays_text_in_every_block(show):
    chart = Chart(HOSTILE, HOSTILE, HOSTILE, [Curve(HOSTILE, [0, 1], [0, 1])])
    tab = show(document(HOSTILE, [Heading(HOSTILE), HOSTILE, Table([HOSTILE], [[HOSTILE]]), chart]))
    assert tab.title() == HOSTILE
    for selector in ("h1", "h2", "p", "th", "td", "figcaption", "text.label >> nth=0", ".legend"):
        expect(tab.locator(selector)).to_have_text(HOSTILE)
    expect(tab.locator("img")).to_have_count(0)


def test_the_policy_stops_scripts_that_are_not_ours(browser, tmp_path):
    (tmp_path / "page.html").write_text(
        document("Ours", []).replace("<main>", "<script>document.title=1</script><main>")
    )
    with browser.new_page() as tab:
        tab.goto((tmp_path / "page.html").as_uri())
        expect(tab.locator("h1")).to_have_text("Ours")


def test_a_table_sorts_both_ways_with_empty_cells_last(show):
    rows = [["m10", 0.25], ["m9", None], ["m1", Estimate(0.75, 0.5, 1)], ["m2", math.nan]]
    tab = show(document("", [Table(["Model", "Score"], rows, heat=(0, 1))]))
    models = tab.locator("td:first-child")
    for column, order in (("Score", "m1 m10 m9 m2"), ("Score", "m10 m1 m9 m2"), ("Model", "m1 m2 m9 m10")):
        tab.get_by_role("button", name=column).click()
        expect(models).to_have_text(order.split())
    expect(tab.locator("td.heat").first).to_have_text("0.750 [0.500, 1.000]")
    shades = tab.locator("td.heat").evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)")
    assert len(set(shades)) == 3


def test_a_long_table_is_sorted_whole_and_shown_by_the_page(show):
    tab = show(document("", [Table(["N"], [[number] for number in range(250)], decimals=0)]))
    tab.get_by_role("button", name="N", exact=True).click()
    expect(tab.locator("td")).to_have_text([str(number) for number in range(249, 149, -1)])
    tab.get_by_role("button", name="Show more (150 left)").click()
    expect(tab.locator("td")).to_have_count(200)


def test_a_plot_puts_values_at_their_ticks_and_leaves_gaps_open(show):
    curve = Curve("a", [0, 1, 2, 3, 4], [0.2, 0.4, None, 0.6, 0.8], [0.1] * 5, [0.9] * 5)
    tab = show(document("", [Chart("", "x", "y", [curve], y_range=(0, 1))]))
    lines = [line.get_attribute("points") for line in tab.locator(".series polyline").all()]
    heights = [float(point.split(",")[1]) for line in lines for point in line.split()]
    grid = [float(line.get_attribute("y1")) for line in tab.locator("line.grid").all()]
    assert len(lines) == 2 and heights == pytest.approx(grid[1:5], abs=0.1)
    expect(tab.locator(".band")).to_have_count(1)


def test_plots_of_next_to_nothing_still_draw(show):
    values = [[], [5], [0, 0], [None, None], [1e-12, 2e-12], [1e9, 1e9 + 1e-6]]
    tab = show(document("", [Chart("", "", "", [Curve("a", [*range(len(y))], y)]) for y in values]))
    expect(tab.locator(".plot")).to_have_count(len(values))
    assert "NaN" not in tab.locator("main").inner_html()

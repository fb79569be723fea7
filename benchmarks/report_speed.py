"""How soon a cloned run's report is drawn in Chromium."""

import shutil
from collections.abc import Iterator

from playwright.sync_api import sync_playwright

from benchmarks.measure import Row
from harness_agent.report import report_path
from harness_agent.store import RunFolder

VIEWS = {
    "leaderboard": ("", "table"),
    "cases": ("view=cases", "table"),
    "case": ("case=case-00003", ".card video"),
    "rollout": ("model=model-001&case=case-00003", ".tree"),
}


def time_opening(run: RunFolder) -> Iterator[Row]:
    if not (chromium := shutil.which("chromium")):
        yield Row("opening the report", "not measured: no chromium on PATH")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for name, (address, drawn) in VIEWS.items():
            with browser.new_page() as tab:
                tab.goto(f"{report_path(run).resolve().as_uri()}#{address}", wait_until="commit")
                milliseconds = tab.evaluate(
                    """async (drawn) => {
                        while (!document.querySelector(drawn)) await new Promise(requestAnimationFrame);
                        await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
                        return performance.now();
                    }""",
                    drawn,
                )
            yield Row(f"opening its report at the {name}", f"{milliseconds / 1000:.1f} s")

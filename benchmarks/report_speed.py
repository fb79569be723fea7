"""Time the report on a large run: python benchmarks/report_speed.py SMALL_RUN NEW_FOLDER MODELS CASES"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from stored_runs import clone_run

from harness_agent.leaderboard import summarise
from harness_agent.report import report_path, write_report
from harness_agent.results import run_results
from harness_agent.store import RunFolder

VIEWS = {
    "leaderboard": ("", "table"),
    "cases": ("view=cases", "table"),
    "case": ("case=case-00003", ".card video"),
    "rollout": ("model=model-001&case=case-00003", ".tree"),
}


def time_writing(run: RunFolder) -> None:
    roster = run.roster()
    results = run_results(run, roster)
    summary = summarise(roster, results)
    for state in ("from nothing", "unchanged"):
        start = time.process_time()
        write_report(run, roster, results, summary)
        print(f"writing, {state}: {time.process_time() - start:.2f} CPU-seconds")
    page, whole = report_path(run), sum(path.stat().st_size for path in report_path(run).parent.rglob("*.js"))
    print(f"index.html: {page.stat().st_size / 1e6:.2f} MB; data files: {whole / 1e6:.0f} MB")


def time_opening(run: RunFolder) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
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
            print(f"opening the {name}: {milliseconds / 1000:.2f} s")


if __name__ == "__main__":
    source, target, models, cases = sys.argv[1:]
    clone_run(Path(source), Path(target), int(models), int(cases))
    time_writing(RunFolder(Path(target)))
    time_opening(RunFolder(Path(target)))

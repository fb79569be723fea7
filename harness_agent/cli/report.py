"""`harnesseval report`."""

import webbrowser
from argparse import Namespace

from harness_agent.cli import display
from harness_agent.errors import InputError
from harness_agent.leaderboard import summarise
from harness_agent.report import write_report
from harness_agent.results import run_results
from harness_agent.store import RunFolder


def report(args: Namespace) -> int:
    run = RunFolder(args.run or args.run_root)
    if not (run.roster_path.is_file() and (run.path / "harnesseval").is_dir()):
        raise InputError(f"{run.path} is not a run. Give the folder that `harnesseval eval` took as --run-root.")
    with run.locked():
        roster = run.roster()
        results = run_results(run, roster)
        index = write_report(run, roster, results, summarise(roster, results))
    display.say(f"The report is {index}")
    if args.open and not webbrowser.open(index.resolve().as_uri()):
        return display.outcome(["No browser could be started; open the file by hand."])
    return 0

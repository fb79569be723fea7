"""`harnesseval report`."""

import webbrowser
from argparse import Namespace

from harness_agent.cli import display
from harness_agent.runs import Run


def report(args: Namespace) -> int:
    index = Run(args.run or args.run_root).report()
    display.say(f"The report is {index}")
    if args.open and not webbrowser.open(index.resolve().as_uri()):
        return display.outcome(["No browser could be started; open the file by hand."])
    return 0

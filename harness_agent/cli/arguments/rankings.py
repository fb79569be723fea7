"""The commands that set scores against other scores, and against people's ratings."""

import argparse
from contextlib import suppress
from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")


def _json_file(text: str) -> Path:
    """Taken for a switch, `--json a.csv b.csv` would write over someone's ratings."""
    if not text.lower().endswith(".json"):
        raise argparse.ArgumentTypeError(f"expected the name of a .json file to write, not {text!r}")
    return Path(text)


def register(commands: options.Commands) -> None:
    purpose = "Show what got better or worse from A to B, and whether that is more than noise."
    compare = commands.add("compare", "rankings:compare", purpose)
    add = compare.add_argument
    add("a", metavar="A", help="the baseline: a run, a model's evaluation folder, or RUN:MODEL")
    add("b", metavar="B", help="the candidate, named in any of the same ways")
    which = compare.add_mutually_exclusive_group()
    which.add_argument("--run-root", type=Path, metavar="DIR", help="A and B are the ids of two models in this run")
    options.add_models(which)
    add("--fail-on-regression", action="store_true", help="exit 1 if B is worse, lost cases, or fell on too few cases")
    add("--tolerance", type=_tolerance, metavar="FALL", help="a fall that the gate allows; default: 0.01")
    add("--json", type=_json_file, metavar="FILE", help="also write the whole comparison here")

    agree = commands.group("agree", "Check the scores against people's blind ratings.")
    export = agree.add("export", "rankings:export_pairs", "Write a page on which people rate blind A/B pairs.")
    options.add_run(export, meaning="a run's folder; the key to the pairs is kept in it")
    options.add_output(export, "a new folder, to send to the raters")
    export.add_argument("--pairs", type=values.positive(int), default=100, metavar="N", help="at most; default: 100")
    options.add_models(export)
    options.add_seed(export, "the pairs")

    purpose = "Read ratings back, and show how often each skill and the final score agree with them."
    add = agree.add("report", "rankings:report_agreement", purpose).add_argument
    add("ratings", type=Path, nargs="+", metavar="RATINGS", help="CSV files, or folders of them")
    add("--run-root", type=Path, metavar="DIR", help="the run that the pairs came from; or name it before RATINGS")
    add("--json", type=_json_file, metavar="FILE", help="also write the figures and every disagreement here")

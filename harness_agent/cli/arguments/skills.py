"""The commands for writing skills, improving them and testing them."""

import argparse
from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def _worlds(text: str) -> int:
    if not (text.isdecimal() and 5 <= int(text) <= 1000):
        raise argparse.ArgumentTypeError(
            f"expected 5 to 1000, not {text!r}; in fewer, even a clean sweep may be chance"
        )
    return int(text)


def register(commands: options.Commands) -> None:
    skills = commands.group("skills", "List, write and improve skills.")

    listing = skills.add("list", "skills:show", "List every skill, and say why any is left out.")
    options.add_plan(listing)
    listing.add_argument("--library", type=Path, metavar="DIR", help="also show this library's versions")

    new = skills.add("new", "skills:new", "Write an installable package with a working skill and its tests.")
    new.add_argument("name", metavar="NAME", help="such as steady-light")
    options.add_output(new, "the package's folder; if it holds other things, the package goes in DIR/NAME")

    purpose = "Find gaps, propose changes, and save those that prove themselves as a new version of a library."
    improve = skills.add("improve", "skills:improve", purpose)
    options.add_run(improve, meaning="a run's folder; its scores are left as they are")
    add = improve.add_argument
    add("--library", type=Path, metavar="DIR", help="default: the one that --plan pins, or skill-library in the run")
    add("--audit", type=Path, metavar="FILE", help="an audit.json whose misses are gaps; default: the run's, if any")
    add("--ratings", type=Path, nargs="+", action="extend", default=[], metavar="CSV", help="as for `agree report`")
    add("--results", type=Path, metavar="DIR", help="the run's videos, so that ratings can move more than weights")
    add("--manifest", type=Path, metavar="FILE", help="the run's cases; goes with --results")
    add("--assets-root", type=Path, metavar="DIR", help="where the manifest's paths start")
    options.add_fps(improve)
    add("--skill", metavar="ID", help="look for misses and unanswered questions in this skill only")
    add("--max-gaps", type=values.positive(int), default=3, metavar="N", help="to take on in a round; default: 3")
    add("--worlds", type=_worlds, default=8, metavar="N", help="held out for each proposal; default: 8")
    options.add_resources(improve)
    options.add_judge(improve)
    improve.set_defaults(plan=None, model_id=[], case_id=[], limit=None)

    audit = commands.add(
        "audit", "scoring:audit", "Test the evaluator itself, by planting faults in clips whose truth is known."
    )
    audit.add_argument("--run-root", type=Path, metavar="DIR", help="where audit.json and a log are written")
    audit.add_argument("--skill", metavar="ID", help="only this skill")
    options.add_seed(audit, "the rendered worlds")
    options.add_rollouts(audit, required=False)
    options.add_cases(audit, required=False)
    options.add_resources(audit)

"""The commands' arguments."""

import argparse
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from harness_agent import __version__

Number = TypeVar("Number", int, float)


def positive(kind: type[Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number above 0, not {text}")
        return kind(text)

    return number


def device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", text.strip().lower()):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, mps, cuda or cuda:N, not {text!r}")
    return text.strip().lower()


def url(text: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.strip().isprintable():
            return text.strip()
    raise argparse.ArgumentTypeError("expected a URL such as http://localhost:8000/v1")


def _gpus(text: str) -> list[str]:
    if not re.fullmatch(r"\d+(\s*,\s*\d+)*", text.strip()):
        raise argparse.ArgumentTypeError(f"expected GPU numbers such as 0,1, not {text!r}")
    return [f"cuda:{int(number)}" for number in text.split(",")]


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="harnesseval", description="Score world-model rollouts, and show why.")
    top.add_argument("--version", action="version", version=f"harnesseval {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(command=handler)
        return added

    evaluate = command("eval", "evaluate", "Score each model's video of each case.")
    _add_rollouts(evaluate, required=True)
    _add_cases(evaluate, required=True)
    evaluate.add_argument("--run-root", type=Path, required=True, metavar="DIR", help="where results are written")
    evaluate.add_argument("--plan-root", type=Path, metavar="DIR", help="saved case plans, whose choices stand")
    _add_resources(evaluate)
    _add_judge(evaluate)
    evaluate.add_argument("--dry-run", action="store_true", help="estimate the judge's calls and tokens, and stop")

    plan = command("plan", "plan", "Write each case's skills and questions, without looking at any video.")
    _add_cases(plan, required=True)
    plan.add_argument("--output-root", type=Path, required=True, metavar="DIR", help="where case plans are written")
    _add_plan(plan)
    _add_judge(plan)

    verify = command("verify", "verify", "Check stored results.")
    purpose = "Check that every case has a score, and that every figure follows from the Evidence Trees."
    run = verify.add_subparsers(required=True, metavar="run").add_parser("run", help=purpose, description=purpose)
    folder = run.add_mutually_exclusive_group(required=True)
    folder.add_argument("--run-root", type=Path, metavar="DIR", help="a whole run")
    folder.add_argument("--eval-root", type=Path, metavar="DIR", help="one model's evaluation folder")
    run.add_argument("--manifest", type=Path, metavar="FILE", help="require a score for each of these cases")
    run.add_argument("--model", metavar="ID", help="check this model only")

    demo = command("demo", "demo", "Render a small world, score a faithful model and faulty ones, and show why.")
    demo.add_argument(
        "--run-root", type=Path, default=Path("harnesseval-demo"), metavar="DIR", help="default: %(default)s"
    )
    _add_resources(demo)

    audit = command("audit", "audit", "Test the evaluator itself, by planting faults in clips whose truth is known.")
    audit.add_argument("--run-root", type=Path, metavar="DIR", help="where audit.json and a log are written")
    audit.add_argument("--skill", metavar="ID", help="audit this skill only")
    audit.add_argument("--seed", type=_seed, default=0, metavar="N", help="picks the rendered worlds; default: 0")
    _add_rollouts(audit, required=False)
    _add_cases(audit, required=False)
    _add_resources(audit)
    return top


def _add_rollouts(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--results", type=Path, required=required, metavar="DIR", help="videos, as <model>/<case>.mp4 or outputs/...")
    add("--model-id", action="append", default=[], metavar="ID", help="only this model; repeatable")
    add("--fps", type=positive(float), metavar="N", help="rate of folders of frames that have no metadata; default: 24")


def _add_cases(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--manifest", type=Path, required=required, metavar="FILE", help="the cases")
    add("--case-id", action="append", default=[], metavar="ID", help="only this case; repeatable")
    add("--limit", type=positive(int), metavar="N", help="only the first N cases")
    add("--assets-root", type=Path, metavar="DIR", help="where the manifest's paths start")


def _add_judge(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "judge", "A vision-language model. Without one, nothing leaves this machine."
    ).add_argument
    add("--judge", metavar="MODEL", help="a served model's name, hf:NAME to run one here, or none")
    add("--judge-url", type=url, metavar="URL", help="an OpenAI-compatible endpoint; default: OpenAI's")
    add("--judge-timeout", type=positive(float), default=120, metavar="SECONDS", help="for one request; default: 120")
    add("--max-calls", type=positive(int), metavar="N", help="stop before this many calls are passed")
    add("--max-tokens", type=positive(int), metavar="N", help="stop before this many tokens are passed")


def _add_plan(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plan", default="default", metavar="default|full|FILE", help="tools, skills and weights")


def _add_resources(command: argparse.ArgumentParser) -> None:
    _add_plan(command)
    where = command.add_mutually_exclusive_group()
    where.add_argument("--device", type=device, metavar="NAME", help="auto (the default), cpu, mps, cuda or cuda:N")
    where.add_argument("--gpus", type=_gpus, metavar="0,1", help="spread the workers over these GPUs")
    add = command.add_argument
    add("--workers", type=positive(int), metavar="N", help="processes; default: one a core, at most 4")
    add("--timeout", type=positive(float), default=3600, metavar="SECONDS", help="for one rollout; default: 3600")

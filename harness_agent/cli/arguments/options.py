"""Options that several commands share, so that a flag means the same in each."""

import argparse
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

Number = TypeVar("Number", int, float)


class Commands:
    """A list of commands, at the top or under another command."""

    def __init__(self, parent: argparse.ArgumentParser) -> None:
        self._parsers = parent.add_subparsers(required=True, metavar="COMMAND")

    def add(self, name: str, handler: str, purpose: str) -> argparse.ArgumentParser:
        """`handler` is `module:function` in `harness_agent.cli`, and is imported only if the command is run."""
        added = self._parsers.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(handler=handler)
        return added

    def group(self, name: str, purpose: str) -> "Commands":
        return Commands(self._parsers.add_parser(name, help=purpose, description=purpose))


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


def shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/0*([1-9]\d*)", text.strip())) or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N such as 0/4, with I from 0 or from 1 up to N, not {text!r}")
    return int(match[1]), int(match[2])


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def add_rollouts(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--results", type=Path, required=required, metavar="DIR", help="videos, as <model>/<case>.mp4 or outputs/...")
    add("--model-id", action="append", default=[], metavar="ID", help="only this model; repeatable")
    add("--fps", type=positive(float), metavar="N", help="rate of folders of frames that have no metadata; default: 24")


def add_cases(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--manifest", type=Path, required=required, metavar="FILE", help="the cases")
    add("--case-id", action="append", default=[], metavar="ID", help="only this case; repeatable")
    add("--limit", type=positive(int), metavar="N", help="only the first N cases")
    add("--assets-root", type=Path, metavar="DIR", help="where the manifest's paths start")


def add_judge(command: argparse.ArgumentParser, budget: bool = True) -> None:
    add = command.add_argument_group(
        "judge", "A vision-language model. Without one, nothing leaves this machine."
    ).add_argument
    add("--judge", metavar="MODEL", help="a served model's name, hf:NAME to run one here, or none")
    add("--judge-url", type=url, metavar="URL", help="an OpenAI-compatible endpoint; default: OpenAI's")
    add("--judge-timeout", type=positive(float), default=120, metavar="SECONDS", help="for one request; default: 120")
    if budget:
        add("--max-calls", type=positive(int), metavar="N", help="stop before this many calls are passed")
        add("--max-tokens", type=positive(int), metavar="N", help="stop before this many tokens are passed")


def add_plan(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plan", default="default", metavar="default|full|FILE", help="tools, skills and weights")


def add_device(command: argparse._ActionsContainer) -> None:
    command.add_argument("--device", type=device, metavar="NAME", help="auto (the default), cpu, mps, cuda or cuda:N")


def add_resources(command: argparse.ArgumentParser) -> None:
    add_plan(command)
    where = command.add_mutually_exclusive_group()
    add_device(where)
    where.add_argument("--gpus", type=_gpus, metavar="0,1", help="spread the workers over these GPUs")
    add = command.add_argument
    add("--workers", type=positive(int), metavar="N", help="processes; default: one a core, at most 4 a device")
    add("--ray", metavar="local|ADDRESS", help="run the workers on Ray, whose nodes must see the same paths")
    add("--timeout", type=positive(float), default=3600, metavar="SECONDS", help="for one rollout; default: 3600")

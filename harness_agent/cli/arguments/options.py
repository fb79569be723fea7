"""Options that several commands share, so that a flag means the same in each."""

import argparse
from pathlib import Path

from harness_agent import values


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


def add_run(
    command: argparse.ArgumentParser, bare: str = "RUN", meaning: str = "a run's folder"
) -> argparse._MutuallyExclusiveGroup:
    """For a command that reads one run, which is named bare or by the flag that `eval` took."""
    either = command.add_mutually_exclusive_group(required=True)
    either.add_argument("path", type=Path, nargs="?", metavar=bare, help=meaning)
    either.add_argument("--run-root", type=Path, metavar="DIR", help="a run's folder, in place of RUN")
    return either


def add_output(command: argparse.ArgumentParser, meaning: str, required: bool = True) -> None:
    command.add_argument("--output-root", type=Path, required=required, metavar="DIR", help=meaning)


def add_seed(command: argparse.ArgumentParser, picks: str) -> None:
    command.add_argument("--seed", type=values.seed, default=0, metavar="N", help=f"picks {picks}; default: 0")


def add_models(command: argparse._ActionsContainer) -> None:
    command.add_argument("--model-id", action="append", default=[], metavar="ID", help="only this model; repeatable")


def add_fps(command: argparse.ArgumentParser) -> None:
    meaning = "rate of folders of frames that have no metadata; default: 24"
    command.add_argument("--fps", type=values.fps, metavar="N", help=meaning)


def add_rollouts(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--results", type=Path, required=required, metavar="DIR", help="videos, as <model>/<case>.mp4 or outputs/...")
    add_models(command)
    add_fps(command)


def add_cases(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("--manifest", type=Path, required=required, metavar="FILE", help="the cases")
    add("--case-id", action="append", default=[], metavar="ID", help="only this case; repeatable")
    add("--limit", type=values.positive(int), metavar="N", help="only the first N cases")
    add("--assets-root", type=Path, metavar="DIR", help="where the manifest's paths start")


def add_judge(command: argparse.ArgumentParser, budget: bool = True) -> None:
    add = command.add_argument_group(
        "judge", "A vision-language model. Without one, nothing leaves this machine."
    ).add_argument
    add("--judge", metavar="MODEL", help="a served model's name, hf:NAME to run one here, or none")
    add("--judge-url", type=values.url, metavar="URL", help="an OpenAI-compatible endpoint; default: OpenAI's")
    add(
        "--judge-timeout",
        type=values.positive(float),
        default=120,
        metavar="SECONDS",
        help="for one request; default: 120",
    )
    if budget:
        add("--max-calls", type=values.positive(int), metavar="N", help="stop before this many calls are passed")
        add("--max-tokens", type=values.positive(int), metavar="N", help="stop before this many tokens are passed")


def add_embedders(command: argparse.ArgumentParser, meaning: str) -> None:
    add = command.add_argument
    add("--embedder", action="append", default=[], metavar="NAME", help=f"a hub name, a folder, {meaning}")
    add("--trust-remote-code", action="store_true", help="let an embedder run code from its own repository")


def add_plan(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plan", default="default", metavar="default|full|FILE", help="tools, skills and weights")


def add_device(command: argparse._ActionsContainer) -> None:
    command.add_argument(
        "--device", type=values.device, metavar="NAME", help="auto (the default), cpu, mps, cuda or cuda:N"
    )


def add_resources(command: argparse.ArgumentParser) -> None:
    add_plan(command)
    where = command.add_mutually_exclusive_group()
    add_device(where)
    where.add_argument("--gpus", type=values.gpus, metavar="0,1", help="spread the workers over these GPUs")
    add = command.add_argument
    add("--workers", type=values.positive(int), metavar="N", help="processes; default: one a core, at most 4 a device")
    add("--ray", metavar="local|ADDRESS", help="run the workers on Ray, whose nodes must see the same paths")
    add(
        "--timeout", type=values.positive(float), default=3600, metavar="SECONDS", help="for one rollout; default: 3600"
    )

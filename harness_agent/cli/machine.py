"""`fetch` and `doctor`."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness_agent import checkup
from harness_agent.cli import display, given
from harness_agent.video_llm.embedders import choose_embedders


def fetch(args: Namespace) -> int:
    embedders = choose_embedders(args.embedder, "cpu", args.trust_remote_code) if args.embedder else []
    with TemporaryDirectory() as scratch:
        return _show(checkup.fetch(given.options(args).run_plan(Path(scratch)), embedders))


def doctor(args: Namespace) -> int:
    with TemporaryDirectory() as scratch:
        options = given.options(args)
        return _show(checkup.diagnose(options.run_plan(Path(scratch)), options.chosen_device()))


def _show(checks: Iterable[checkup.Check]) -> int:
    status = 0
    for check in checks:
        display.say(f"{'ok' if check.sound else 'FAILED':7}{check.part:11}{check.detail}")
        status |= not check.sound
    return status

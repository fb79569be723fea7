"""The commands' arguments, one module a topic. These import nothing heavy, so that `--help` is instant."""

import argparse
from importlib import import_module

from harness_agent import __version__
from harness_agent.cli.arguments.options import Commands

_TOPICS = ["scoring", "findings", "rankings", "cases", "skills", "video_llm", "machine"]
"""In the order in which a user meets their commands."""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="harnesseval", description="Score world-model rollouts, and show why.")
    top.add_argument("--version", action="version", version=f"harnesseval {__version__}")
    commands = Commands(top)
    for topic in _TOPICS:
        import_module(f"{__name__}.{topic}").register(commands)
    return top

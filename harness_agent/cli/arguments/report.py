"""The command that writes a run's HTML report."""

from pathlib import Path

from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    report = commands.add("report", "report:report", "Write a run's HTML report from its stored trees.")
    run = report.add_mutually_exclusive_group(required=True)
    run.add_argument("run", type=Path, nargs="?", metavar="RUN", help="a run's folder")
    run.add_argument("--run-root", type=Path, metavar="DIR", help="the same")
    report.add_argument("--open", action="store_true", help="open it in a browser")

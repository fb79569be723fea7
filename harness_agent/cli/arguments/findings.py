"""The commands that turn findings into decisions, and the one that describes our files."""

from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    show = commands.add("show", "findings:show", "Print one rollout's Evidence Tree, worst finding first, with advice.")
    source = show.add_mutually_exclusive_group(required=True)
    source.add_argument("path", type=Path, nargs="?", metavar="RUN|TREE", help="a run's folder, or an .evidence.json")
    source.add_argument("--run-root", type=Path, metavar="DIR", help="a run's folder")
    show.add_argument("--model-id", metavar="ID", help="needed if the run has several")
    show.add_argument("--case-id", metavar="ID", help="needed if the run has several; ID@2 is a second sample")
    show.add_argument("--all", action="store_true", help="every question, tool call and frame")

    purpose = "List the videos to accept and to reject, with reasons and advice. No video is moved or deleted."
    sift = commands.add("filter", "findings:filter_videos", purpose)
    source = sift.add_mutually_exclusive_group(required=True)
    source.add_argument("path", type=Path, nargs="?", metavar="RUN|FOLDER", help="a run, or any folder of videos")
    source.add_argument("--run-root", type=Path, metavar="DIR", help="a run's folder")
    add = sift.add_argument
    add("--output-root", type=Path, metavar="DIR", help="for the lists; default: RUN/filter, or ./harnesseval-filter")
    add("--min-score", type=float, metavar="X", help="reject a lower final score; default: 0.5, or 0.8 with no action")
    add(
        "--min-answer",
        type=float,
        metavar="X",
        help="reject a fault that leaves less of its answer; default: 0.5; 0 is off",
    )
    add(
        "--allow",
        action="append",
        default=[],
        metavar="FAULT",
        help="don't hold this failure mode against a video; repeatable",
    )
    add("--results", type=Path, metavar="DIR", help="where a run's videos are, if they have moved")
    add("--fps", type=values.positive(float), metavar="N", help="rate of folders of frames; default: 24")
    options.add_resources(sift)
    options.add_judge(sift)

    schema = commands.add("schema", "findings:schema", "Print the JSON Schema of one of our files.")
    schema.add_argument("name", choices=["manifest", "plan", "case-plan", "tree"], help="plan is that of --plan")

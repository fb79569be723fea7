"""The commands that show a run's findings, and turn them into decisions."""

from pathlib import Path

from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    report = commands.add("report", "findings:report", "Write a run's HTML report from its stored trees.")
    options.add_run(report)
    report.add_argument("--open", action="store_true", help="open it in a browser")

    show = commands.add("show", "findings:show", "Print one rollout's Evidence Tree, worst finding first, with advice.")
    options.add_run(show, "RUN|TREE", "a run's folder, or an .evidence.json")
    show.add_argument("--model-id", metavar="ID", help="needed if the run has several")
    show.add_argument("--case-id", metavar="ID", help="needed if the run has several; ID@2 is a second sample")
    show.add_argument("--all", action="store_true", help="every question, tool call and frame")

    purpose = "List the videos to accept and to reject, with reasons and advice. No video is moved or deleted."
    sift = commands.add("filter", "findings:filter_videos", purpose)
    options.add_run(sift, "RUN|FOLDER", "a run's folder, any folder of videos, or one video")
    options.add_output(sift, "for the lists; default: RUN/filter, or ./harnesseval-filter", required=False)
    add = sift.add_argument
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
    options.add_fps(sift)
    options.add_resources(sift)
    options.add_judge(sift)

"""The commands that score rollouts, and check the scores."""

from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    demo = commands.add(
        "demo", "scoring:demo", "Render a small world, score a faithful model and faulty ones, and show why."
    )
    demo.add_argument(
        "--run-root",
        type=Path,
        default=Path("harnesseval-demo"),
        metavar="DIR",
        help="where results are written; default: %(default)s",
    )
    options.add_resources(demo)

    evaluate = commands.add("eval", "scoring:evaluate", "Score each model's video of each case.")
    options.add_rollouts(evaluate, required=True)
    options.add_cases(evaluate, required=True)
    evaluate.add_argument("--run-root", type=Path, required=True, metavar="DIR", help="where results are written")
    evaluate.add_argument("--plan-root", type=Path, metavar="DIR", help="saved case plans, whose choices stand")
    options.add_resources(evaluate)
    options.add_judge(evaluate)
    evaluate.add_argument("--dry-run", action="store_true", help="estimate the judge's calls and tokens, and stop")
    evaluate.add_argument("--shard", type=values.shard, metavar="I/N", help="score one part in N, for job arrays")

    verify = commands.group("verify", "Check that a run is complete, and that its figures follow from its trees.")
    purpose = "Check that every case has a score, and that every figure follows from the Evidence Trees."
    run = verify.add("run", "scoring:verify", purpose)
    options.add_run(run).add_argument("--eval-root", type=Path, metavar="DIR", help="one model's evaluation folder")
    run.add_argument("--manifest", type=Path, metavar="FILE", help="require a score for each of these cases")
    run.add_argument("--model-id", "--model", metavar="ID", help="only this model")

"""The commands that score rollouts, and check the scores."""

from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    evaluate = commands.add("eval", "scoring:evaluate", "Score each model's video of each case.")
    options.add_rollouts(evaluate, required=True)
    options.add_cases(evaluate, required=True)
    evaluate.add_argument("--run-root", type=Path, required=True, metavar="DIR", help="where results are written")
    evaluate.add_argument("--plan-root", type=Path, metavar="DIR", help="saved case plans, whose choices stand")
    options.add_resources(evaluate)
    options.add_judge(evaluate)
    evaluate.add_argument("--dry-run", action="store_true", help="estimate the judge's calls and tokens, and stop")
    evaluate.add_argument("--shard", type=values.shard, metavar="I/N", help="score one part in N, for job arrays")

    merge = commands.add("merge", "scoring:merge", "Gather shards or other runs of one plan into one leaderboard.")
    merge.add_argument("runs", type=Path, nargs="*", metavar="RUN", help="run folders, which are left as they are")
    merge.add_argument("--run-root", type=Path, required=True, metavar="DIR", help="a new or existing run to add to")

    plan = commands.add("plan", "scoring:plan", "Write each case's skills and questions, without looking at any video.")
    options.add_cases(plan, required=True)
    plan.add_argument("--output-root", type=Path, required=True, metavar="DIR", help="where case plans are written")
    options.add_plan(plan)
    options.add_judge(plan)

    verify = commands.group("verify", "Check stored results.")
    purpose = "Check that every case has a score, and that every figure follows from the Evidence Trees."
    run = verify.add("run", "scoring:verify", purpose)
    folder = run.add_mutually_exclusive_group(required=True)
    folder.add_argument("--run-root", type=Path, metavar="DIR", help="a whole run")
    folder.add_argument("--eval-root", type=Path, metavar="DIR", help="one model's evaluation folder")
    run.add_argument("--manifest", type=Path, metavar="FILE", help="require a score for each of these cases")
    run.add_argument("--model", metavar="ID", help="check this model only")

    demo = commands.add(
        "demo", "scoring:demo", "Render a small world, score a faithful model and faulty ones, and show why."
    )
    demo.add_argument(
        "--run-root", type=Path, default=Path("harnesseval-demo"), metavar="DIR", help="default: %(default)s"
    )
    options.add_resources(demo)

    audit = commands.add(
        "audit", "scoring:audit", "Test the evaluator itself, by planting faults in clips whose truth is known."
    )
    audit.add_argument("--run-root", type=Path, metavar="DIR", help="where audit.json and a log are written")
    audit.add_argument("--skill", metavar="ID", help="audit this skill only")
    audit.add_argument("--seed", type=values.seed, default=0, metavar="N", help="picks the rendered worlds; default: 0")
    options.add_rollouts(audit, required=False)
    options.add_cases(audit, required=False)
    options.add_resources(audit)

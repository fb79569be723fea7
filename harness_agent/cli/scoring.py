"""The commands that score rollouts. Imports are local, so that a command pays only for what it uses."""

import shlex
from argparse import Namespace
from typing import TYPE_CHECKING

from harness_agent.cli import display, given, standings
from harness_agent.errors import InputError
from harness_agent.manifest import load_manifest
from harness_agent.rollouts import Found, find_rollouts
from harness_agent.run_plan import RunPlan, load_run_plan
from harness_agent.store import RunFolder

if TYPE_CHECKING:
    from harness_agent.runner import Work


def evaluate(args: Namespace) -> int:
    inputs, run_plan = given.inputs(args), given.judged_plan(args, args.run_root)
    from harness_agent import runner
    from harness_agent.running.shards import Shard

    work = runner.Work(*inputs, args.run_root, args.plan_root, args.shard and Shard(*args.shard))
    if not args.dry_run:
        return _run(args, work, run_plan)
    if not run_plan.judge:
        raise InputError("--dry-run estimates what a judge would cost; name one with --judge")
    display.estimate(runner.estimate(work, run_plan))
    return 0


def merge(args: Namespace) -> int:
    from harness_agent.running import shards

    standings.leaderboard(summary := shards.merge(args.runs, args.run_root))
    display.say(f"Results are in {args.run_root}")
    unscored = ((row.model_id, gap) for row in summary.leaderboard for gap in row.gaps if gap.kind != "missing")
    return display.outcome([f"{model_id}/{gap.case_id}: {gap.reason}" for model_id, gap in unscored])


def plan(args: Namespace) -> int:
    from harness_agent.planning import save_case_plans
    from harness_agent.runner import set_exams
    from harness_agent.running.hearing import hear

    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    hearing = hear(given.judged_plan(args, args.output_root), manifest, Found({}, []), given.device())
    plans = [exam.case_plan for exam in set_exams(hearing.evaluator, manifest, cases, None)]
    failures = save_case_plans(args.output_root, cases, plans)
    display.usage(hearing.usage())
    display.say(f"Wrote {display.count(len(cases) - len(failures), 'case plan')} to {args.output_root}")
    return display.outcome([*hearing.problems, *failures])


def verify(args: Namespace) -> int:
    from harness_agent import run_check

    path = args.path or args.run_root or args.eval_root
    problems = run_check.verify(path, args.manifest, args.model_id, is_evaluation=bool(args.eval_root))
    return display.outcome(problems, "Every case has a score, and every figure follows from the trees.")


def demo(args: Namespace) -> int:
    from harness_agent.cli.tree_view import evidence
    from harness_agent.demo import SHOWCASE, write_demo
    from harness_agent.runner import Work

    run_plan = load_run_plan(args.plan)
    with display.progress("Rendering") as advance:
        manifest_path, results = write_demo(args.run_root, advance)
    manifest = load_manifest(manifest_path)
    status = _run(args, Work(manifest, manifest.cases, find_rollouts(results, manifest.cases), args.run_root), run_plan)
    model_id, family = SHOWCASE
    case_id = next(case.case_id for case in manifest.cases if case.family == family)
    folder = RunFolder(args.run_root).evaluation(model_id)
    evidence(folder.tree(family, case_id))
    display.say(f"The whole tree is {folder.tree_path(family, case_id)}")
    display.say(f"For every score and video: harnesseval report {shlex.quote(str(args.run_root))} --open")
    return status


def audit(args: Namespace) -> int:
    from harness_agent.audit.run import run_audit
    from harness_agent.audit.specimens import rendered_sources, user_sources
    from harness_agent.evaluator import Evaluator
    from harness_agent.runner import set_exams

    if bool(args.results) != bool(args.manifest):
        raise InputError("give --results and --manifest together, or neither")
    run_plan = load_run_plan(args.plan)
    if args.results:
        manifest, cases, found = given.inputs(args)
        sources = user_sources(set_exams(Evaluator(run_plan), manifest, cases, None), found)
    else:
        sources = rendered_sources(args.seed)
    with display.progress("Auditing") as advance:
        report = run_audit(sources, run_plan, args.skill, given.resources(args), args.run_root, advance)
    display.audit(report)
    # A user's video may be faulty already, so a miss there is news about it, not a failed check.
    return int(bool(report.errors) or not (args.results or report.met))


def _run(args: Namespace, work: "Work", run_plan: RunPlan) -> int:
    from harness_agent import runner
    from harness_agent.report import report_path

    with display.progress("Scoring") as advance:
        report = runner.evaluate(work, run_plan, given.resources(args), advance)
    if report.summary:
        standings.leaderboard(report.summary)
    else:
        display.say("The last shard to finish in this run folder writes the leaderboard; `merge` joins other folders.")
    display.usage(report.usage)
    scored = display.count(report.scored, "rollout")
    display.say(f"Scored {scored} and reused {report.reused}. Results are in {args.run_root}")
    if report.summary:
        display.say(f"To see why, open {report_path(RunFolder(args.run_root))}")
    return display.outcome(report.failures)

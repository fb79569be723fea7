"""What each command calls. Imports are local, so that a command pays only for what it uses."""

import logging
import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harness_agent.case import Case
from harness_agent.cli import arguments, display
from harness_agent.errors import InputError
from harness_agent.manifest import Manifest, load_manifest
from harness_agent.rollouts import Found, find_rollouts
from harness_agent.run_plan import JudgeChoice, RunPlan, load_run_plan
from harness_agent.store import EvaluationFolder, Folder, RunFolder

if TYPE_CHECKING:
    from harness_agent.runner import Work
    from harness_agent.workers import Resources

logger = logging.getLogger(__name__)
Setting = TypeVar("Setting")


def evaluate(args: Namespace) -> int:
    inputs, run_plan = _inputs(args), _judged_plan(args, args.run_root)
    from harness_agent import runner

    work = runner.Work(*inputs, args.run_root, args.plan_root)
    if not args.dry_run:
        return _run(args, work, run_plan)
    if not run_plan.judge:
        raise InputError("--dry-run estimates what a judge would cost; name one with --judge")
    display.estimate(runner.estimate(work, run_plan))
    return 0


def plan(args: Namespace) -> int:
    from harness_agent.hearing import hear
    from harness_agent.planning import save_case_plans
    from harness_agent.runner import set_exams

    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    hearing = hear(_judged_plan(args, args.output_root), manifest, Found({}, []), _device())
    plans = [exam.case_plan for exam in set_exams(hearing.evaluator, manifest, cases, None)]
    failures = save_case_plans(args.output_root, cases, plans)
    display.usage(hearing.usage())
    display.say(f"Wrote {len(cases) - len(failures)} case plans to {args.output_root}")
    return display.outcome([*hearing.problems, *failures])


def verify(args: Namespace) -> int:
    from harness_agent.run_check import check_evaluation, check_run

    cases = load_manifest(args.manifest).cases if args.manifest else []
    if not (path := args.run_root or args.eval_root).is_dir():
        raise InputError(f"{path} is not a folder")
    if args.run_root and not args.model:
        problems = check_run(RunFolder(path), cases)
    elif args.run_root:
        problems = check_evaluation(RunFolder(path).evaluation(args.model), cases)
    else:
        problems = check_evaluation(EvaluationFolder(path, args.model or min(Folder(path).roster().missing)), cases)
    return display.outcome(
        list(dict.fromkeys(problems)), "Every case has a score, and every figure follows from the trees."
    )


def demo(args: Namespace) -> int:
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
    display.evidence(folder.tree(family, case_id))
    display.say(f"The whole tree is {folder.tree_path(family, case_id)}")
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
        manifest, cases, found = _inputs(args)
        sources = user_sources(set_exams(Evaluator(run_plan), manifest, cases, None), found)
    else:
        sources = rendered_sources(args.seed)
    with display.progress("Auditing") as advance:
        report = run_audit(sources, run_plan, args.skill, _resources(args), args.run_root, advance)
    display.audit(report)
    # A user's video may be faulty already, so a miss there is news about it, not a failed check.
    return int(bool(report.errors) or not (args.results or report.met))


def _run(args: Namespace, work: "Work", run_plan: RunPlan) -> int:
    from harness_agent import runner

    with display.progress("Scoring") as advance:
        report = runner.evaluate(work, run_plan, _resources(args), advance)
    display.leaderboard(report.summary)
    display.usage(report.usage)
    display.say(f"Scored {report.scored} rollouts and reused {report.reused}. Results are in {args.run_root}")
    return display.outcome(report.failures)


def _inputs(args: Namespace) -> tuple[Manifest, list[Case], Found]:
    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    found = find_rollouts(args.results, manifest.cases, args.model_id, args.fps)
    if found.unmatched:
        logger.warning("%d videos carry the name of no case, such as %s", len(found.unmatched), found.unmatched[0])
    return manifest, cases, found


def _judged_plan(args: Namespace, root: Path) -> RunPlan:
    run_plan, model = load_run_plan(args.plan), args.judge or os.environ.get("HARNESSEVAL_JUDGE")
    if not model or model.lower() == "none":
        if args.judge_url:
            raise InputError("--judge-url needs --judge, with the model's name")
        return run_plan
    url = args.judge_url or _setting("HARNESSEVAL_JUDGE_URL", arguments.url)
    limits = {"timeout": args.judge_timeout, "max_calls": args.max_calls, "max_tokens": args.max_tokens}
    choice = JudgeChoice(model=model, url=None if model.startswith("hf:") else url, folder=root / "judge", **limits)
    return run_plan.with_judge(choice)


def _device() -> str:
    return _setting("HARNESSEVAL_DEVICE", arguments.device) or "auto"


def _resources(args: Namespace) -> "Resources":
    from harness_agent.workers import Resources

    devices = args.gpus or [args.device or _device()]
    return Resources(devices, args.workers or _setting("HARNESSEVAL_WORKERS", arguments.positive(int)), args.timeout)


def _setting(name: str, parse: Callable[[str], Setting]) -> Setting | None:
    try:
        return parse(os.environ[name]) if os.environ.get(name) else None
    except (ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error

"""What each command calls. Imports are local, so that a command pays only for what it uses."""

import logging
import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from harness_agent.case import Case
from harness_agent.cli import arguments, display
from harness_agent.errors import InputError
from harness_agent.files import to_json, write_atomically
from harness_agent.manifest import Manifest, load_manifest
from harness_agent.rollouts import Found, find_rollouts
from harness_agent.run_plan import load_run_plan
from harness_agent.store import EvaluationFolder, Folder, RunFolder

if TYPE_CHECKING:
    from harness_agent.workers import Resources

logger = logging.getLogger(__name__)
Setting = TypeVar("Setting")


def evaluate(args: Namespace) -> int:
    manifest, cases, found = _inputs(args)
    return _run(args, manifest, cases, found)


def plan(args: Namespace) -> int:
    from harness_agent.graph import plan_case
    from harness_agent.planning import plan_path
    from harness_agent.registry import load_skills

    cases = load_manifest(args.manifest, args.assets_root).select(args.case_id, args.limit)
    run_plan = load_run_plan(args.plan)
    skills, failures = load_skills(run_plan), []
    for case in cases:
        case_plan = plan_case(case, run_plan, skills)
        if errors := [f"{case.case_id}: {c.skill_id}: {c.error}" for c in case_plan.selected_skills if c.error]:
            failures += errors
        else:
            write_atomically(plan_path(args.output_root, case), to_json(case_plan))
    return display.outcome(failures, f"Wrote {len(cases)} case plans to {args.output_root}")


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

    with display.progress("Rendering") as advance:
        manifest_path, results = write_demo(args.run_root, advance)
    manifest = load_manifest(manifest_path)
    args.plan_root = None
    status = _run(args, manifest, manifest.cases, find_rollouts(results, manifest.cases))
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


def _run(args: Namespace, manifest: Manifest, cases: list[Case], found: Found) -> int:
    run_plan = load_run_plan(args.plan)
    from harness_agent import runner

    with display.progress("Scoring") as advance:
        report = runner.evaluate(
            manifest, cases, found, run_plan, args.run_root, args.plan_root, _resources(args), advance
        )
    display.leaderboard(report.summary)
    display.say(f"Scored {report.scored} rollouts and reused {report.reused}. Results are in {args.run_root}")
    return display.outcome(report.failures)


def _inputs(args: Namespace) -> tuple[Manifest, list[Case], Found]:
    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    found = find_rollouts(args.results, manifest.cases, args.model_id, args.fps)
    if found.unmatched:
        logger.warning("%d videos carry the name of no case, such as %s", len(found.unmatched), found.unmatched[0])
    return manifest, cases, found


def _resources(args: Namespace) -> "Resources":
    from harness_agent.workers import Resources

    devices = args.gpus or [args.device or _setting("HARNESSEVAL_DEVICE", arguments.device) or "auto"]
    return Resources(devices, args.workers or _setting("HARNESSEVAL_WORKERS", arguments.positive(int)), args.timeout)


def _setting(name: str, parse: Callable[[str], Setting]) -> Setting | None:
    try:
        return parse(os.environ[name]) if os.environ.get(name) else None
    except (ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error

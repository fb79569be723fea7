"""A whole evaluation: set the exams, score what isn't stored yet, and write the leaderboards."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from filelock import FileLock, Timeout

from harness_agent import logs
from harness_agent.case import Case
from harness_agent.errors import BudgetSpent, InputError
from harness_agent.evaluator import Evaluator, Exam, Scored, initial_image_of
from harness_agent.files import to_json, write_atomically
from harness_agent.hearing import estimate_usage, hear
from harness_agent.judge.client import Judge
from harness_agent.judge.ledger import Usage
from harness_agent.leaderboard import Summary, summarise
from harness_agent.manifest import Manifest
from harness_agent.planning import read_case_plans, save_case_plans
from harness_agent.results import stored_results
from harness_agent.rollouts import Found, Rollout
from harness_agent.run_check import check_tree
from harness_agent.run_plan import RunPlan
from harness_agent.store import Entry, EvaluationFolder, Folder, Roster, RunFolder
from harness_agent.tables import summary_files
from harness_agent.workers import Failure, Resources, run_jobs

_PLANNING_REQUESTS = 8
logger = logging.getLogger(__name__)
Progress = Callable[[int, int], None]
"""Told how many jobs are done, and of how many."""


@dataclass(frozen=True)
class Work:
    """What a call asks to have scored."""

    manifest: Manifest
    cases: list[Case]
    found: Found
    run_root: Path
    plan_root: Path | None = None


@dataclass(frozen=True)
class Report:
    summary: Summary
    scored: int
    reused: int
    failures: list[str]
    usage: Usage | None


def set_exams(evaluator: Evaluator, manifest: Manifest, cases: list[Case], plan_root: Path | None) -> list[Exam]:
    given = read_case_plans(plan_root, cases) if plan_root else {}
    if plan_root and (unplanned := [case.case_id for case in cases if case.case_id not in given]):
        message = "%s has no plan for %d of the cases, such as %s; they are routed as usual."
        logger.warning(message, plan_root, len(unplanned), unplanned[0])

    def set_exam(case: Case) -> Exam:
        return evaluator.set_exam(case, manifest.initial_image(case), given.get(case.case_id))

    with ThreadPool(_PLANNING_REQUESTS if evaluator.judge else 1) as threads:  # Unlike an executor, Ctrl-C stops it.
        return threads.map(set_exam, cases, chunksize=1)


def evaluate(
    work: Work,
    plan: RunPlan,
    resources: Resources = Resources(),  # noqa: B008
    progress: Progress = lambda done, total: None,
) -> Report:
    run = RunFolder(work.run_root)
    with _exclusively(run) as log:
        hearing = hear(plan, work.manifest, work.found, resources.devices[0])
        evaluator, earlier = hearing.evaluator, run.roster() if run.roster_path.exists() else None
        exams, wanted, jobs = _jobs(evaluator, work)
        logger.info("Plan %s: %d of %d rollouts are to be scored", plan.name, len(jobs), wanted)
        if evaluator.judge:
            _prepare_judge(evaluator.judge, work, exams, bool(jobs))
        failures, scored = list(hearing.problems), 0
        progress(0, len(jobs))
        for done, ((exam, rollout), outcome) in enumerate(run_jobs(_score, jobs, evaluator.plan, resources, log), 1):
            if isinstance(outcome, BudgetSpent):
                failures += [str(outcome)] * (str(outcome) not in failures)
                continue
            result = evaluator.failed(exam, rollout, outcome.reason) if isinstance(outcome, Failure) else outcome
            run.evaluation(rollout.model_id).save(result.tree, result.images)
            logger.info("%s: %s", rollout.name, result.tree.root.reasoning)
            scored += result.tree.root.score is not None
            if result.tree.root.score is None:
                failures.append(f"{rollout.name}: {result.tree.root.reasoning}")
            progress(done, len(jobs))
        summary = _publish(run, _roster(work, evaluator.plan, exams, earlier), work.found)
        return Report(summary, scored, wanted - len(jobs), failures, hearing.usage())


def estimate(work: Work, plan: RunPlan) -> Usage:
    """What the judge would cost if every rollout left to score needed one call. Calls nothing and writes nothing."""
    exams, _, jobs = _jobs(Evaluator(plan.with_judge(None)), work, reuse=False)
    planned = len(read_case_plans(work.plan_root, work.cases)) if work.plan_root else 0
    done = _judged_already(work, plan)
    left = [(exam, rollout) for exam, rollout in jobs if (rollout.model_id, exam.case.case_id) not in done]
    unplanned = {exam.case.case_id for exam in exams} - {case_id for _, case_id in done}
    return estimate_usage([exam.case_plan for exam, _ in left], max(len(unplanned) - planned, 0), controls=not done)


def _judged_already(work: Work, plan: RunPlan) -> set[tuple[str, str]]:
    """The models and cases that this run has scores for under this plan and judge."""
    run = RunFolder(work.run_root)
    if not run.roster_path.exists() or (roster := run.roster()).plan_hash != plan.digest:
        return set()
    results = ((model_id, stored_results(run.evaluation(model_id), roster)) for model_id in roster.missing)
    return {(model_id, case_id) for model_id, found in results for case_id in found if isinstance(found[case_id], list)}


def _jobs(evaluator: Evaluator, work: Work, reuse: bool = True) -> tuple[list[Exam], int, list[tuple[Exam, Rollout]]]:
    """The run's exams, how many rollouts the call asks for, and those of them that aren't stored yet."""
    run, chosen = RunFolder(work.run_root), {case.case_id for case in work.cases}
    # A later call on a few cases, or on another model, adds to the run instead of replacing it.
    covered = chosen | {entry.case_id for entry in run.roster().cases} if run.roster_path.exists() else chosen
    cases = [case for case in work.manifest.cases if case.case_id in covered]
    exams = set_exams(evaluator, work.manifest, cases, work.plan_root)
    wanted = [
        (exam, rollouts[exam.case.case_id])
        for exam in exams
        for rollouts in work.found.rollouts.values()
        if exam.case.case_id in chosen and exam.case.case_id in rollouts
    ]
    jobs = [job for job in wanted if not (reuse and _is_stored(evaluator, run.evaluation(job[1].model_id), *job))]
    for path, case in {exam.initial_image: exam.case for exam, _ in jobs if exam.initial_image}.items():
        initial_image_of(case, path)  # A bad image is a fault of the input, not of each rollout.
    return exams, len(wanted), jobs


def _prepare_judge(judge: Judge, work: Work, exams: Sequence[Exam], needed: bool) -> None:
    save_case_plans(work.run_root / "plans", work.manifest.cases, [exam.case_plan for exam in exams])
    if needed and not (judge.ledger.read().calls or judge.choice.in_process or judge.choice.max_calls == 1):
        judge.greet()  # Everything so far came from the cache.
    judge.close()


def _score(evaluator: Evaluator, job: tuple[Exam, Rollout]) -> Scored | BudgetSpent:
    try:
        return evaluator.score(*job)
    except BudgetSpent as spent:
        return spent


@contextmanager
def _exclusively(run: RunFolder) -> Iterator[Path]:
    """Hold the run folder against other runs, and give the path of this run's log."""
    log = run.path / "logs" / f"eval-{time.strftime('%Y%m%d-%H%M%S')}.log"
    handler, lock = logs.log_to(log), FileLock(log.with_name(".lock"))
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.warning("Waiting for another evaluation in %s to finish.", run.path)
            lock.acquire()
        yield log
    finally:
        lock.release()
        logs.PACKAGE.removeHandler(handler)
        handler.close()


def _is_stored(evaluator: Evaluator, folder: EvaluationFolder, exam: Exam, rollout: Rollout) -> bool:
    """Whether a sound tree of this very video and exam is there. Errors are always tried again."""
    place = exam.case.family, exam.case.case_id
    try:
        tree = folder.tree(*place)
    except InputError:
        return False
    return (
        (tree.model_id, tree.hashes) == (rollout.model_id, evaluator.hashes(exam, rollout))
        and tree.root.score is not None
        and all(skill.status != "error" for skill in tree.root.skills)
        and not any(check_tree(tree, folder.tree_path(*place), folder.scores_path(*place)))
    )


def _roster(work: Work, plan: RunPlan, exams: Sequence[Exam], earlier: Roster | None) -> Roster:
    manifest = work.manifest
    groups = Counter(case.counterfactual.group_id for case in manifest.cases if case.counterfactual)
    entries = [
        Entry(
            case_id=exam.case.case_id,
            family=exam.case.family,
            exam=exam.digest,
            counterfactual=exam.case.counterfactual,
            group_size=groups[exam.case.counterfactual.group_id] if exam.case.counterfactual else 0,
        )
        for exam in sorted(exams, key=lambda exam: exam.case.case_id)
    ]
    missing = dict(earlier.missing) if earlier else {}
    known = {entry.case_id for entry in earlier.cases} if earlier else set()
    untouched = known - {case.case_id for case in work.cases}
    for model_id, rollouts in work.found.rollouts.items():
        # What this call didn't ask about stays as it was.
        had_video = untouched - set(missing.get(model_id, untouched))
        missing[model_id] = sorted({entry.case_id for entry in entries} - rollouts.keys() - had_video)
    missing = dict(sorted(missing.items()))
    if gone := sorted(known - {entry.case_id for entry in entries}):
        logger.warning("%d cases, such as %s, are not in this manifest and leave the leaderboard.", len(gone), gone[0])
    return Roster(
        dataset_id=manifest.dataset_id,
        plan=plan.name,
        plan_hash=plan.digest,
        judge=plan.judge_identity,
        cases=entries,
        missing=missing,
    )


def _publish(run: RunFolder, roster: Roster, found: Found) -> Summary:
    def write(folder: Folder, record: Roster, summary: Summary) -> Summary:
        for name, text in (summary_files(summary) | {folder.roster_path.name: to_json(record)}).items():
            write_atomically(folder.path / name, text)
        return summary

    results = {model_id: stored_results(run.evaluation(model_id), roster) for model_id in roster.missing}
    for model_id in found.rollouts:
        own = roster.model_copy(update={"missing": {model_id: roster.missing[model_id]}})
        write(run.evaluation(model_id), own, summarise(own, {model_id: results[model_id]}))
    return write(run, roster, summarise(roster, results))

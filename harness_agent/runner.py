"""A whole evaluation: set the exams, score what isn't stored yet, and write the leaderboards."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness_agent import logs
from harness_agent.case import Case
from harness_agent.errors import InputError, RolloutError
from harness_agent.evaluator import Evaluator, Exam, Scored
from harness_agent.files import to_json, write_atomically
from harness_agent.leaderboard import Summary, stored_results, summarise
from harness_agent.manifest import Manifest
from harness_agent.planning import read_case_plans
from harness_agent.rollouts import Found, Rollout
from harness_agent.run_check import check_tree
from harness_agent.run_plan import RunPlan
from harness_agent.store import Entry, EvaluationFolder, Folder, Roster, RunFolder
from harness_agent.tables import summary_files
from harness_agent.video import read_image
from harness_agent.workers import Failure, Resources, run_jobs

logger = logging.getLogger(__name__)
Progress = Callable[[int, int], None]
"""Told how many jobs are done, and of how many."""


@dataclass(frozen=True)
class Report:
    summary: Summary
    scored: int
    reused: int
    failures: list[str]


def set_exams(evaluator: Evaluator, manifest: Manifest, cases: list[Case], plan_root: Path | None) -> list[Exam]:
    given = read_case_plans(plan_root, cases) if plan_root else {}
    if plan_root and (unplanned := [case.case_id for case in cases if case.case_id not in given]):
        logger.warning(
            "%s has no plan for %d of the cases, such as %s; they are routed as usual.",
            plan_root,
            len(unplanned),
            unplanned[0],
        )
    return [evaluator.set_exam(case, manifest.initial_image(case), given.get(case.case_id)) for case in cases]


def evaluate(
    manifest: Manifest,
    cases: list[Case],
    found: Found,
    plan: RunPlan,
    run_root: Path,
    plan_root: Path | None = None,
    resources: Resources = Resources(),  # noqa: B008
    progress: Progress = lambda done, total: None,
) -> Report:
    run, evaluator, chosen = RunFolder(run_root), Evaluator(plan), {case.case_id for case in cases}
    with _exclusively(run) as log:
        # A later call on a few cases, or on another model, adds to the run instead of replacing it.
        earlier = run.roster() if run.roster_path.exists() else None
        covered = chosen | {entry.case_id for entry in earlier.cases} if earlier else chosen
        exams = set_exams(evaluator, manifest, [case for case in manifest.cases if case.case_id in covered], plan_root)
        wanted = [
            (exam, rollouts[exam.case.case_id])
            for exam in exams
            for rollouts in found.rollouts.values()
            if exam.case.case_id in chosen and exam.case.case_id in rollouts
        ]
        jobs = [job for job in wanted if not _is_stored(evaluator, run.evaluation(job[1].model_id), *job)]
        _check_images([exam for exam, _ in jobs])
        logger.info(
            "Plan %s: %d rollouts, of which %d are stored already", plan.name, len(wanted), len(wanted) - len(jobs)
        )
        failures = []
        progress(0, len(jobs))
        for done, ((exam, rollout), outcome) in enumerate(run_jobs(_score, jobs, plan, resources, log), 1):
            scored = evaluator.failed(exam, rollout, outcome.reason) if isinstance(outcome, Failure) else outcome
            run.evaluation(rollout.model_id).save(scored.tree, scored.images)
            logger.info("%s: %s", rollout.name, scored.tree.root.reasoning)
            if scored.tree.root.score is None:
                failures.append(f"{rollout.name}: {scored.tree.root.reasoning}")
            progress(done, len(jobs))
        roster = _roster(manifest, plan, exams, found, earlier)
        return Report(
            _publish(run, roster, found), len(jobs) - len(failures), len(wanted) - len(jobs), sorted(failures)
        )


def _score(evaluator: Evaluator, job: tuple[Exam, Rollout]) -> Scored:
    return evaluator.score(*job)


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


def _check_images(exams: Sequence[Exam]) -> None:
    for path, case_id in {exam.initial_image: exam.case.case_id for exam in exams if exam.initial_image}.items():
        try:
            read_image(path)
        except RolloutError as error:
            raise InputError(f"case {case_id!r}: world.initial_observation.path: {error}") from error


def _roster(manifest: Manifest, plan: RunPlan, exams: Sequence[Exam], found: Found, earlier: Roster | None) -> Roster:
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
    missing = (earlier.missing if earlier else {}) | {
        model_id: [entry.case_id for entry in entries if entry.case_id not in rollouts]
        for model_id, rollouts in found.rollouts.items()
    }
    missing = dict(sorted(missing.items()))
    return Roster(dataset_id=manifest.dataset_id, plan=plan.name, plan_hash=plan.digest, cases=entries, missing=missing)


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

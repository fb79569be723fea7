"""A whole evaluation: set the exams, score what isn't stored yet, and publish."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from harness_agent import logs
from harness_agent.case import Case
from harness_agent.errors import BudgetSpent, InputError, some
from harness_agent.evaluator import Evaluator, initial_image_of
from harness_agent.evidence import EvidenceTree, Hashes
from harness_agent.exam import Exam
from harness_agent.files import to_json, write_atomically
from harness_agent.judge.client import Judge
from harness_agent.judge.ledger import Usage
from harness_agent.manifest import Manifest
from harness_agent.planning import read_case_plans, save_case_plans
from harness_agent.rankings.leaderboard import Summary
from harness_agent.results import Gap, Result, result_of, run_results
from harness_agent.rollouts import Found, Rollout
from harness_agent.run_check import check_tree
from harness_agent.run_plan import RunPlan
from harness_agent.running.hearing import estimate_usage, hear
from harness_agent.running.publishing import publish, roster_of
from harness_agent.running.shards import Shard
from harness_agent.running.workers import Failure, Resources, run_jobs
from harness_agent.store import Entry, Roster, RunFolder, Scored
from harness_agent.tools.models import UNLOADABLE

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
    shard: Shard | None = None


@dataclass(frozen=True)
class Report:
    summary: Summary | None
    """None for a shard, until the last one is done."""
    scored: int
    reused: int
    failures: list[str]
    usage: Usage | None


class _Job(NamedTuple):
    exam: Exam
    rollout: Rollout
    run: RunFolder


def set_exams(
    evaluator: Evaluator, manifest: Manifest, cases: list[Case], plan_root: Path | None, cache: Path | None = None
) -> list[Exam]:
    given = read_case_plans(plan_root, cases, evaluator.plan) if plan_root else {}
    if plan_root and (unplanned := [case.case_id for case in cases if case.case_id not in given]):
        message = "%s has no plan for %d of the cases, such as %s; they are routed as usual."
        logger.warning(message, plan_root, len(unplanned), unplanned[0])

    def set_exam(case: Case) -> Exam:
        return evaluator.set_exam(case, manifest.initial_image(case), given.get(case.case_id), cache)

    with ThreadPool(_PLANNING_REQUESTS if evaluator.judge else 1) as threads:  # Unlike an executor, Ctrl-C stops it.
        return threads.map(set_exam, cases, chunksize=1)


def evaluate(
    work: Work,
    plan: RunPlan,
    resources: Resources = Resources(),  # noqa: B008
    progress: Progress = lambda done, total: None,
) -> Report:
    run, shard = RunFolder(work.run_root), work.shard
    if shard and plan.judge:
        plan = plan.with_judge(plan.judge.model_copy(update={"ledger": f"usage-{shard.name}.json"}))
    with ExitStack() as held, ExitStack() as logging_on:
        held.enter_context(run.locked())
        log = logging_on.enter_context(_logged(run, shard))
        run.claim(work.found.rollouts)
        hearing = hear(plan, work.manifest, work.found, resources.devices[0])
        evaluator, earlier = hearing.evaluator, run.roster_if_any()
        exams = _exams(evaluator, work, earlier, run.path / "cache" / "plans")
        if shard:  # Shards plan in turn, so that all get the judge's same replies, and then score side by side.
            held.close()
        wanted = _wanted(work, exams)
        for folder in {job.rollout.results for job in wanted}:
            run.note_results(folder)
        results = {job.exam.place(job.rollout): result for job in wanted if (result := _stored(job))}
        jobs = [job for job in wanted if job.exam.place(job.rollout) not in results]
        for path, case in {job.exam.initial_image: job.exam.case for job in jobs if job.exam.initial_image}.items():
            initial_image_of(case, path)  # A bad image is a fault of the input, not of each rollout.
        logger.info("Plan %s: %d of %d rollouts are to be scored", plan.name, len(jobs), len(wanted))
        if evaluator.judge:
            _prepare_judge(evaluator.judge, work, exams, bool(jobs))
        failures, scored, unscored = list(hearing.problems), 0, defaultdict[str, list[str]](list)
        stopped = "The judge's budget was spent before its turn."
        progress(0, len(jobs))
        for done, (job, outcome) in enumerate(run_jobs(_score, jobs, evaluator.plan, resources, log), 1):
            if isinstance(outcome, BudgetSpent):
                failures += [str(outcome)] * (str(outcome) not in failures)
                continue
            if isinstance(outcome, Failure):
                outcome = evaluator.failed(job.exam, job.rollout, outcome.reason)
            run.save(outcome)
            results[job.exam.place(job.rollout)], root = _result(outcome.tree), outcome.tree.root
            logger.info("%s: %s", job.rollout.name, root.reasoning)
            scored += root.score is not None
            if root.score is None:
                unscored[root.reasoning].append(job.rollout.name)
            progress(done, len(jobs))
            if root.score is None and UNLOADABLE in root.reasoning and done < len(jobs):
                stopped = "A model couldn't be loaded, so the run stopped before its turn."
                failures.append(f"Stopped with {len(jobs) - done} of {len(jobs)} untried, as they would fail too.")
                break
        for job in jobs:
            if job.exam.place(job.rollout) not in results:
                _withdraw(evaluator, job, stopped)
        failures += [f"{some(sorted(names), 3)}: {reason}" for reason, names in unscored.items()]
        if shard:
            held.enter_context(run.locked())
            earlier, results = run.roster_if_any(), {}  # Others have written meanwhile.
        roster = roster_of(work.manifest, work.cases, work.found, evaluator.plan, exams, earlier)
        if shard and shard.finish(run, roster):
            write_atomically(run.roster_path, to_json(roster))
            summary = None
        else:
            summary = publish(run, roster, work.found.rollouts, results)
        return Report(summary, scored, len(wanted) - len(jobs), failures, hearing.usage())


def estimate(work: Work, plan: RunPlan) -> Usage:
    """What the judge would cost if every rollout left to score needed one call. Calls nothing and writes nothing."""
    run = RunFolder(work.run_root)
    exams = _exams(Evaluator(plan.with_judge(None)), work, roster := run.roster_if_any())
    planned = len(read_case_plans(work.plan_root, work.cases, plan)) if work.plan_root else 0
    stored = run_results(run, roster) if roster and roster.plan_hash == plan.digest else {}
    done = {(model, case_id) for model, own in stored.items() for case_id in own if isinstance(own[case_id], list)}
    left = [
        exam.case_plan for exam, video, _ in _wanted(work, exams) if (video.model_id, exam.case.case_id) not in done
    ]
    unplanned = {exam.case.case_id for exam in exams} - {case_id for _, case_id in done}
    return estimate_usage(left, max(len(unplanned) - planned, 0), controls=not done)


def _exams(evaluator: Evaluator, work: Work, earlier: Roster | None, cache: Path | None = None) -> list[Exam]:
    # A later call on a few cases, or on another model, adds to the run instead of replacing it.
    covered = {case.case_id for case in [*work.cases, *(earlier.cases if earlier else ())]}
    cases = [case for case in work.manifest.cases if case.case_id in covered]
    return set_exams(evaluator, work.manifest, cases, work.plan_root, cache)


def _wanted(work: Work, exams: Sequence[Exam]) -> list[_Job]:
    """Case by case, so that a worker finds what it has worked out about the initial image still in memory.

    Long routes come first, so that no worker is left alone with one at the end.
    """
    run, chosen = RunFolder(work.run_root.absolute()), {case.case_id for case in work.cases}
    return [
        _Job(exam, rollout, run)
        for exam in sorted(exams, key=lambda exam: -len(exam.case.chunks))
        if exam.case.case_id in chosen
        for rollouts in work.found.rollouts.values()
        for rollout in rollouts.get(exam.case.case_id, ())
        if not work.shard or work.shard.takes(exam.place(rollout))
    ]


def _stored(job: _Job) -> Result | Gap | None:
    """The figures of a sound tree of this very video and exam, if one is there. Errors are always tried again."""
    with suppress(InputError):
        tree = job.run.tree(place := job.exam.place(job.rollout))
        if (
            (tree.video.path, tree.hashes) == (job.rollout.name, job.exam.hashes(job.rollout))
            and tree.hashes.video
            and tree.root.score is not None
            and all(skill.status != "error" for skill in tree.root.skills)
            and not any(check_tree(tree, job.run.evaluation(place.model_id), place))
        ):
            return _result(tree)
    return None


def _result(tree: EvidenceTree) -> Result | Gap:
    return result_of(tree, Entry(case_id=tree.case_id, family=tree.family, exam=tree.hashes.exam))


def _score(evaluator: Evaluator, job: _Job) -> Scored | BudgetSpent:
    hashes = job.exam.hashes(job.rollout)
    try:
        return evaluator.score(job.exam, job.rollout, hashes, _earlier(job, hashes))
    except BudgetSpent as spent:
        return spent


def _earlier(job: _Job, hashes: Hashes) -> Scored | None:
    """A sound result for the same video and case, under any plan, and under this name or another."""
    if not hashes.video:  # It could not be read, so nothing says which video this is.
        return None
    for place in filter(None, (job.run.place_of(hashes.sitting), job.exam.place(job.rollout))):
        with suppress(InputError, OSError):
            earlier = job.run.load(place)
            if (
                earlier.tree.hashes.sitting == hashes.sitting
                and not any(check_tree(earlier.tree, job.run.evaluation(place.model_id), place))
                and job.run.tree(place).hashes == earlier.tree.hashes  # Not replaced while its frames were read.
            ):
                return earlier
    return None


def _withdraw(evaluator: Evaluator, job: _Job, reason: str) -> None:
    """A rollout that is left undone must not keep the score of the video that it replaced."""
    with suppress(InputError):
        if job.run.tree(job.exam.place(job.rollout)).hashes.rollout != job.exam.hashes(job.rollout).rollout:
            job.run.save(evaluator.failed(job.exam, job.rollout, reason))


def _prepare_judge(judge: Judge, work: Work, exams: Sequence[Exam], needed: bool) -> None:
    save_case_plans(work.run_root / "plans", work.manifest.cases, [exam.case_plan for exam in exams])
    if needed and not (judge.ledger.read().calls or judge.choice.in_process or judge.choice.max_calls == 1):
        judge.greet()  # Everything so far came from the cache.
    judge.close()


@contextmanager
def _logged(run: RunFolder, shard: Shard | None) -> Iterator[Path]:
    log = run.path.absolute() / "logs" / f"eval-{time.strftime('%Y%m%d-%H%M%S')}{f'-{shard.name}' if shard else ''}.log"
    level, handler = logs.PACKAGE.level, logs.log_to(log)
    try:
        yield log
    finally:
        logs.PACKAGE.removeHandler(handler)
        logs.PACKAGE.setLevel(level)
        with suppress(OSError):  # A full disk, which the run has met and reported too.
            handler.close()

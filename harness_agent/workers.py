"""Worker processes. A job that crashes or hangs its process fails alone."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import cv2
from pebble import ProcessExpired, ProcessPool

from harness_agent.errors import BudgetSpent, describe
from harness_agent.evaluator import Evaluator
from harness_agent.logs import log_to
from harness_agent.run_plan import RunPlan

_MOST_BY_DEFAULT = 4
"""Each worker holds its own models, about 1.5 GiB."""
Job = TypeVar("Job")
Done = TypeVar("Done")
logger = logging.getLogger(__name__)
_evaluator: Evaluator


@dataclass(frozen=True)
class Resources:
    devices: Sequence[str] = ("auto",)
    workers: int | None = None
    timeout: float = 3600
    """Seconds for one job."""


@dataclass(frozen=True)
class Failure:
    reason: str


def run_jobs(
    work: Callable[[Evaluator, Job], Done], jobs: Sequence[Job], plan: RunPlan, resources: Resources, log: Path | None
) -> Iterator[tuple[Job, Done | Failure]]:
    """Each job with its result, as they finish."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    usual = min(cores, _MOST_BY_DEFAULT)
    if plan.judge:
        # A served judge leaves a worker waiting, so a second uses its core. One in process fills a worker's memory.
        usual = 1 if plan.judge.in_process else 2 * usual
    count = min(resources.workers or max(usual, len(resources.devices)), len(jobs))
    # A pool for each worker, so that one that is restarted comes back on the same device.
    pools = [
        ProcessPool(
            max_workers=1,
            initializer=_start,
            initargs=[plan, resources.devices[number % len(resources.devices)], max(1, cores // count), log],
            context=multiprocessing.get_context("spawn"),
        )
        for number in range(count)
    ]
    waiting = list(reversed(jobs))
    running: dict[Future[Any], tuple[Job, ProcessPool]] = {}

    def feed(pool: ProcessPool) -> None:
        if waiting:
            job = waiting.pop()
            running[pool.schedule(_work, [work, job], timeout=resources.timeout)] = job, pool

    try:
        for pool in pools:
            feed(pool)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if isinstance(outcome := _outcome(future, resources.timeout), BudgetSpent):
                    waiting.clear()  # Jobs under way are left to finish, since their calls are paid for.
                feed(pool)
                yield job, outcome
    finally:
        for pool in pools:
            pool.stop()
        for pool in pools:
            pool.join()


def _outcome(future: Future[Done], timeout: float) -> Done | Failure:
    try:
        return future.result()
    except TimeoutError:
        return Failure(f"It was stopped after {timeout:g} seconds.")
    except ProcessExpired as error:
        return Failure(f"Its worker process died, with exit code {error.exitcode}.")
    except Exception as error:
        logger.debug("A job failed", exc_info=error)
        return Failure(describe(error))


def _start(plan: RunPlan, device: str, threads: int, log: Path | None) -> None:
    global _evaluator
    cv2.setNumThreads(threads)
    logging.getLogger("harness_agent.registry").disabled = True  # The main process has named broken skills already.
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger().handlers[0].setLevel(logging.WARNING)
    if log:
        log_to(log)
    _evaluator = Evaluator(plan, device, threads)


def _work(work: Callable[[Evaluator, Job], Done], job: Job) -> Done:
    return work(_evaluator, job)

"""Worker processes. A job that crashes or hangs its process fails alone."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar

import cv2
from pebble import ProcessExpired, ProcessPool

from harness_agent.errors import BudgetSpent, WorkerLost, describe
from harness_agent.evaluator import Evaluator
from harness_agent.logs import log_to
from harness_agent.run_plan import RunPlan

MOST_BY_DEFAULT = 4
"""Each worker holds its own models."""
_TRIES = 2
"""A worker may be killed for reasons of its own, but a job that takes down two is to blame."""
_START_SECONDS = 600
"""However short the limit on a job, importing from a network disk may take minutes."""
Job = TypeVar("Job")
Done = TypeVar("Done")
logger = logging.getLogger(__name__)
_evaluator: Evaluator
_starting = threading.Lock()


@dataclass(frozen=True)
class Resources:
    devices: Sequence[str] = ("auto",)
    workers: int | None = None
    timeout: float = 3600
    """Seconds for one job."""
    ray: str | None = None
    """`local`, or the address of a Ray cluster."""


@dataclass(frozen=True)
class Failure:
    reason: str


class Worker(Protocol):
    def start(self) -> Future[Any]:
        """Done when it can take a job. Fails with WorkerLost if it dies. Called again after it has been lost."""

    def submit(self, work: Callable[[Evaluator, Job], Done], job: Job) -> Future[Done | Failure]:
        """Fails with WorkerLost if the worker dies."""


def run_jobs(
    work: Callable[[Evaluator, Job], Done], jobs: Sequence[Job], plan: RunPlan, resources: Resources, log: Path | None
) -> Iterator[tuple[Job, Done | Failure]]:
    """Each job with its result, as they finish."""
    if not jobs:
        return
    from harness_agent.running.cluster import ray_workers

    waiting = deque((job, 1) for job in jobs)
    with (ray_workers if resources.ray else _local_workers)(plan, resources, len(jobs), log) as workers:
        starting = {worker.start(): worker for worker in workers}
        running: dict[Future[Any], tuple[Worker, Job, int]] = {}
        idle: list[Worker] = []
        finished: list[tuple[Job, Done | Failure]] = []
        while True:
            while idle and waiting:
                worker, (job, tries) = idle.pop(), waiting.popleft()
                running[worker.submit(work, job)] = worker, job, tries
            yield from finished  # Only now, so that no worker waits while they are saved.
            finished.clear()
            if not (waiting or running):
                return
            for future in wait([*starting, *running], return_when=FIRST_COMPLETED).done:
                if future in starting:
                    worker = starting.pop(future)
                    if isinstance(lost := future.exception(), WorkerLost) and (starting or running or idle):
                        logger.warning("%s The others go on.", lost)
                    else:
                        future.result()
                        idle.append(worker)
                    continue
                worker, job, tries = running.pop(future)
                if isinstance(lost := future.exception(), WorkerLost):
                    logger.info("A worker was lost. %s", lost)
                    starting[worker.start()] = worker
                    waiting.append((job, tries + 1)) if tries < _TRIES else finished.append((job, Failure(str(lost))))
                    continue
                idle.append(worker)
                finished.append((job, future.result()))
                if isinstance(future.result(), BudgetSpent):
                    waiting.clear()  # Jobs under way are left to finish, since their calls are paid for.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _local_workers(plan: RunPlan, resources: Resources, jobs: int, log: Path | None) -> Iterator[Sequence[Worker]]:
    devices = resources.devices
    usual = min(cores(), MOST_BY_DEFAULT * len(devices))
    if plan.judge:
        # A served judge leaves a worker waiting, so a second uses its core. One in process fills a worker's memory.
        usual = 1 if plan.judge.in_process else 2 * usual
    count = min(resources.workers or max(usual, len(devices)), jobs)
    threads = max(1, cores() // count)
    workers = [LocalWorker(plan, devices[n % len(devices)], threads, resources.timeout, log) for n in range(count)]
    with ThreadPoolExecutor(count) as stopping:  # Each takes a tenth of a second.
        try:
            yield workers
        finally:
            list(stopping.map(LocalWorker.stop, workers))


class LocalWorker:
    """One process on one device, which is replaced if it dies or runs out of time."""

    def __init__(self, plan: RunPlan, device: str, threads: int, timeout: float, log: Path | None) -> None:
        self._arguments, self._timeout = [plan, device, threads, log], timeout
        self._pool: ProcessPool | None = None
        self._ready = False

    def start(self) -> Future[Any]:
        # A new pool, since one whose process died between jobs is broken for good. And a task, since an initializer
        # has no time limit and its error is never reported.
        self.stop()
        self._pool = ProcessPool(1, context=_Context())
        limit = max(self._timeout, _START_SECONDS)
        return following(self._pool.schedule(_start, self._arguments, timeout=limit), self._started)

    def submit(self, work: Callable[[Evaluator, Job], Done], job: Job) -> Future[Done | Failure]:
        if not (self._ready and self._pool and self._pool.active):
            self.start().result()
        assert self._pool
        return following(self._pool.schedule(_work, [work, job], timeout=self._timeout), self._outcome)

    def stop(self) -> None:
        pool, self._pool, self._ready = self._pool, None, False
        if pool:
            pool.stop()
            pool.join()

    def _started(self, future: Future[None]) -> None:
        if error := future.exception():
            raise WorkerLost(f"A worker can't start. {describe(error)}") from error
        self._ready = True

    def _outcome(self, future: Future[Done | Failure]) -> Done | Failure:
        if not (error := future.exception()):
            return future.result()
        self._ready = False
        if isinstance(error, ProcessExpired | BrokenExecutor):
            code = f", with exit code {error.exitcode}" if isinstance(error, ProcessExpired) else ""
            raise WorkerLost(f"Its worker process died{code}.") from error
        stopped = f"It was stopped after {self._timeout:g} seconds."
        return Failure(stopped if isinstance(error, TimeoutError) else describe(error))


def following(first: Future[Any], read: Callable[[Future[Any]], Done]) -> Future[Done]:
    """A future for what `read` makes of another, once that is done."""
    second: Future[Done] = Future()

    def settle(done: Future[Any]) -> None:
        try:
            second.set_result(read(done))
        except Exception as error:
            second.set_exception(error)

    first.add_done_callback(settle)
    return second


class _Process(SpawnProcess):
    def start(self) -> None:
        """Spawning runs the caller's script again, which would need a `__main__` guard. So it is shown no script."""
        with _starting:
            # Inherited, so that Ctrl-C during a worker's imports is left to the main process too.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = script
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class _Context(SpawnContext):
    Process = _Process


def _start(plan: RunPlan, device: str, threads: int, log: Path | None) -> None:
    global _evaluator
    threading.Thread(target=_die_with_parent, daemon=True).start()
    cv2.setNumThreads(threads)
    os.environ.update(OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))  # For torch, if it is ever imported.
    logging.getLogger("harness_agent.registry").disabled = True  # The main process has named broken skills already.
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger().handlers[0].setLevel(logging.WARNING)
    if log:
        log_to(log)
    _evaluator = Evaluator(plan, device, threads)


def _die_with_parent() -> None:
    """After `kill -9`, a worker would go on holding its core and GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(work: Callable[[Evaluator, Job], Done], job: Job) -> Done | Failure:
    """Errors are put into words here: one that can't be unpickled would break the pool."""
    try:
        return work(_evaluator, job)
    except (Exception, SystemExit) as error:
        logger.debug("A job failed", exc_info=True)
        return Failure(describe(error))

"""Workers on Ray. Each actor keeps an ordinary worker process, so time limits and crashes are handled as at home."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness_agent.errors import InputError, WorkerLost, describe
from harness_agent.evaluator import Evaluator
from harness_agent.exam import code_of
from harness_agent.registry import load_skills
from harness_agent.run_plan import RunPlan
from harness_agent.running.workers import (
    MOST_BY_DEFAULT,
    Done,
    Failure,
    Job,
    LocalWorker,
    Resources,
    Worker,
    cores,
    following,
)

logger = logging.getLogger(__name__)


@contextmanager
def ray_workers(plan: RunPlan, resources: Resources, jobs: int, log: Path | None) -> Iterator[Sequence[Worker]]:
    local = resources.ray == "local"
    home = {"HOME": str(Path.home())} if local else {}
    with _connected(resources.ray or "") as ray:
        total = ray.cluster_resources()
        cpus, gpus = int(total.get("CPU", 0)), 0 if resources.devices[0] == "cpu" else int(total.get("GPU", 0))
        if not gpus and resources.devices[0] not in ("auto", "cpu"):
            logger.warning("Ray has no GPU to give, so the same models run on the CPU.")
        usual = min(cpus, MOST_BY_DEFAULT * max(gpus, 1)) if gpus or local else cpus
        count = min(resources.workers or max(usual, 1), jobs)
        # Rounded down, so that the shares of one GPU add up to no more than it.
        share = gpus and int(1000 / -(-count // gpus)) / 1000
        actor = ray.remote(num_cpus=1, num_gpus=share)(_Actor)
        arguments = plan, "cuda" if gpus else "cpu", resources.timeout, log if local else None, home
        workers = [_RayWorker(lambda: actor.remote(*arguments), code_of(load_skills(plan))) for _ in range(count)]
        try:
            yield workers
        finally:
            for worker in workers:
                ray.kill(worker.actor) if worker.actor else None


class _Actor:
    def __init__(self, plan: RunPlan, device: str, timeout: float, log: Path | None, home: dict[str, str]) -> None:
        os.environ.update(home)
        self._plan, self._worker = plan, LocalWorker(plan, device, 1, timeout, log)

    def code(self) -> dict[str, str]:
        if (judge := self._plan.judge) and not judge.folder.is_dir():  # Its budget and replies are kept there.
            raise InputError(f"{judge.folder} is not on its node; put the run root on a disk that all nodes share")
        self._worker.start().result()
        return code_of(load_skills(self._plan))

    def run(self, work: Callable[[Evaluator, Job], Done], job: Job) -> Done | Failure | WorkerLost:
        try:
            return self._worker.submit(work, job).result()
        except WorkerLost as lost:
            return lost


class _RayWorker:
    def __init__(self, make_actor: Callable[[], Any], code: dict[str, str]) -> None:
        self._make_actor, self._code = make_actor, code
        self.actor: Any = None

    def start(self) -> Future[Any]:
        self.actor = self._make_actor()  # Dropping the last handle to the old one ends it.
        return following(self.actor.code.remote().future(), self._check)

    def _check(self, reply: Future[dict[str, str]]) -> None:
        if error := reply.exception():
            last = str(error).strip().splitlines()[-1]
            raise WorkerLost(f"A Ray worker can't start; is harnesseval installed on every node? {last}")
        if other := [name for name, version in self._code.items() if reply.result().get(name) != version]:
            raise InputError(f"A Ray node has another version of {', '.join(other)}; install the same on every node")

    def submit(self, work: Callable[[Evaluator, Job], Done], job: Job) -> Future[Done | Failure]:
        return following(self.actor.run.remote(work, job).future(), _outcome)


def _outcome(reply: Future[Done | Failure | WorkerLost]) -> Done | Failure:
    if error := reply.exception():
        raise WorkerLost(f"Its Ray worker was lost ({type(error).__name__}).")
    if isinstance(outcome := reply.result(), WorkerLost):
        raise outcome
    return outcome


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as home:
        settings = {"RAY_USAGE_STATS_ENABLED": "0"} | (_private_cluster(Path(home)) if address == "local" else {})
        with _environment(settings):
            try:
                import ray
            except ImportError as error:
                raise InputError("--ray needs an extra: pip install 'harnesseval[ray]'") from error
            if ray.is_initialized():  # By the program that called us, which may go on using it.
                yield ray
                return
            own: dict[str, Any] = {"num_cpus": cores(), "include_dashboard": False} if address == "local" else {}
            try:
                if (head := urlsplit(address if "//" in address else f"//{address}")).port:
                    socket.create_connection((head.hostname, head.port), 15).close()  # Ray would try for many minutes.
                ray.init(address, logging_level=logging.ERROR, **own)
            except Exception as error:  # Another version of Ray or Python, a token and `ray://` each have their own.
                raise InputError(f"--ray: can't join a cluster at {address}. {describe(error)}") from error
            try:
                yield ray
            finally:
                ray.shutdown()


def _private_cluster(home: Path) -> dict[str, str]:
    """Settings for a cluster that listens on loopback, takes work from nobody else, and calls nobody."""
    # Without this file, Ray asks the clouds' metadata servers where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this is the switch for loopback on Linux too.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)

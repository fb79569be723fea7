"""Worker processes that die, hang or can't start."""

import os
import signal
import socket
import sys
import time
from concurrent.futures import Future
from contextlib import nullcontext, suppress

import psutil
import pytest

from harness_agent.errors import InputError, WorkerLost
from harness_agent.run_plan import SkillSettings, load_run_plan
from harness_agent.running import workers
from harness_agent.running.workers import Failure, LocalWorker, Resources, run_jobs


class Fussy(Exception):
    """It can be pickled, but not unpickled."""

    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def act(evaluator, how):
    if how == "exit":
        sys.exit(3)
    if how == "raise":
        raise Fussy("no", "good")
    if how == "wait":
        time.sleep(600)
    return os.getpid(), evaluator.plan.name


def test_a_worker_outlasts_ctrl_c_odd_errors_a_time_out_and_a_death_between_jobs():
    worker, others = LocalWorker(load_run_plan(), "cpu", 1, 2, None), set(psutil.Process().children())

    def outcome(how):
        return worker.submit(act, how).result(120)

    try:
        started = worker.start()
        (process,) = (new for new in set(psutil.Process().children()) - others if "spawn_main" in str(new.cmdline()))
        process.send_signal(signal.SIGINT)  # It is still importing.
        started.result(120)
        assert outcome("exit") == Failure("SystemExit: 3")
        assert outcome("raise") == Failure("Fussy: no good")
        assert outcome("rest") == (process.pid, "default")
        assert outcome("wait") == Failure("It was stopped after 2 seconds.")
        os.kill(outcome("rest")[0], signal.SIGKILL)
        with suppress(WorkerLost):  # Unless its death has been noticed already.
            outcome("rest")
        assert outcome("rest")[1] == "default"
    finally:
        worker.stop()


def test_a_worker_that_cannot_start_says_why():
    plan = load_run_plan().model_copy(update={"skills": {"absent": SkillSettings()}})
    with pytest.raises(WorkerLost, match=r"can't start.*no skill 'absent'"):
        list(run_jobs(act, ["rest"], plan, Resources(["cpu"], 1), None))


def test_the_other_workers_go_on_without_one_that_cannot_start(monkeypatch, caplog):
    class Stillborn:
        def start(self):
            (future := Future()).set_exception(WorkerLost("Its node is gone."))
            return future

    plan = load_run_plan()
    sound = LocalWorker(plan, "cpu", 1, 60, None)
    monkeypatch.setattr(workers, "_local_workers", lambda *_: nullcontext([Stillborn(), sound]))
    try:
        assert [name for _, (_, name) in run_jobs(act, ["rest"] * 2, plan, Resources(), None)] == ["default"] * 2
    finally:
        sound.stop()
    assert "Its node is gone. The others go on." in caplog.text


def test_an_address_where_no_ray_cluster_listens_is_refused():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        resources = Resources(ray=f"127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError, match=r"can't join a cluster.*ConnectionRefusedError"):
            list(run_jobs(act, ["rest"], load_run_plan(), resources, None))

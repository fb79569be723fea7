import os
from pathlib import Path

import pytest
from hypothesis import settings

from harness_agent.audit.trial import Examiner
from harness_agent.evaluator import Evaluator
from harness_agent.run_plan import load_run_plan
from small_worlds import in_process, installed  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HARNESSEVAL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HARNESSEVAL_TEST_DATA does not name a folder of real rollouts")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def evaluator():
    return Evaluator(load_run_plan("default"), "cpu")


@pytest.fixture(scope="session")
def examiner(evaluator):
    return Examiner(evaluator)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    """Some tests log file names that aren't UTF-8, which xdist can't send from one process to another."""
    report.sections = [(title, text.encode(errors="replace").decode()) for title, text in report.sections]

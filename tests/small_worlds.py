"""Stand-ins that keep tests of the audit and of `skills improve` quick: tiny scenes, few skills, and no workers."""

import cv2
import numpy as np
import pytest

from harness_agent import registry, runner
from harness_agent.audit import run as audit
from harness_agent.evaluator import Evaluator
from harness_agent.improve import workshop
from harness_agent.simulator.specimen import Specimen, make_case
from harness_agent.taxonomy import Family


def sliding(seed, brightness=1.0, step=4):
    """A second in which a patterned wall slides past, with nothing asked."""
    pattern = np.random.default_rng(seed).uniform(40, 200, (9, 24, 3)) * brightness
    wall = cv2.resize(pattern.astype(np.uint8), (240, 90), interpolation=cv2.INTER_NEAREST)
    frames = [wall[:, 40 + step * n : 200 + step * n] for n in range(9)]
    return Specimen(make_case(f"wall-{seed}", Family.NO_ACTION, {}), frames, 8, frames[0])


@pytest.fixture
def in_process(monkeypatch):
    def run_jobs(work, jobs, plan, resources, log):
        evaluator = Evaluator(plan, "cpu")
        return ((job, work(evaluator, job)) for job in jobs)

    for module in (runner, audit, workshop):
        monkeypatch.setattr(module, "run_jobs", run_jobs)


@pytest.fixture
def installed(monkeypatch):
    """Call it with the only skills that there are."""

    def install(**skills):
        listed = [registry.Listed(skill_id, "plugin", "tests", skill) for skill_id, skill in skills.items()]
        monkeypatch.setattr(registry, "_installed", lambda: listed)
        registry.installed_skills.cache_clear()

    yield install
    registry.installed_skills.cache_clear()

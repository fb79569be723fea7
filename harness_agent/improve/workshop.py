"""Where a round's examples are run: its workers, and its supply of worlds that nobody has seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

from harness_agent.audit.planted import SOUND
from harness_agent.errors import HarnessError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Role
from harness_agent.improve import drills
from harness_agent.improve.drills import Drill, Lesson, World
from harness_agent.improve.marks import Attempt, Marks
from harness_agent.improve.measurements import Profile
from harness_agent.run_plan import RunPlan
from harness_agent.running.workers import Done, Failure, Job, Resources, run_jobs

_SEEDS_A_ROUND = 10**6
"""The first round starts here too, far above the audit's seeds."""
_FIT_WORLDS = 3


@dataclass
class Workshop:
    plan: RunPlan
    """Only its tools matter: each job brings its own plans."""
    resources: Resources
    round: int
    log: Path
    progress: Callable[[str, int, int], None]
    roles: dict[str, dict[str, Role]] = field(default_factory=dict)
    """By scene, the skills that have been seen routed to it."""
    _drawn: "count[int]" = field(default_factory=count)

    def worlds(self, scenes: Sequence[str], number: int) -> list[World]:
        """New ones, from each scene in turn."""
        first = _SEEDS_A_ROUND * self.round
        return [World(scene, first + next(self._drawn)) for scene in islice(cycle(scenes), number)]

    def run(self, doing: str, work: Callable[[Evaluator, Job], Done], jobs: Sequence[Job]) -> list[Done]:
        """In the jobs' order."""
        results: dict[int, Done] = {}
        self.progress(doing, 0, len(jobs))
        for job, result in run_jobs(work, jobs, self.plan, self.resources, self.log):
            if isinstance(result, Failure):
                raise HarnessError(f"{doing}: {result.reason}")
            results[id(job)] = result
            self.progress(doing, len(results), len(jobs))
        return [results[id(job)] for job in jobs]

    def rehearse(self, doing: str, lessons: Sequence[Lesson], plans: Sequence[RunPlan]) -> list[Attempt]:
        sheets = self.run(doing, partial(drills.rehearse, plans), lessons)
        self.roles |= {lesson.world.scene: sheet.roles for lesson, sheet in zip(lessons, sheets, strict=True)}
        return [_joined([sheet.attempts[number] for sheet in sheets]) for number in range(len(plans))]


def _joined(attempts: Sequence[Attempt]) -> Attempt:
    marks: Marks = {}
    for attempt in attempts:
        if isinstance(attempt, str):
            return attempt
        marks |= attempt
    return marks


def as_marks(attempt: Attempt) -> Marks:
    """For the plan in use, under which an error is no result to compare with."""
    if isinstance(attempt, str):
        raise HarnessError(f"A skill fails under the present plan: {attempt}")
    return attempt


class Rendered:
    """A gap's examples: the worlds where it showed, and others of the same scenes."""

    def __init__(self, shop: Workshop, drill: Drill, missed: Sequence[World], scenes: Sequence[str], held: int) -> None:
        self.target = drill.target
        self._shop, self._drill, self._scenes, self._held = shop, drill, scenes, held
        shown = missed[: _FIT_WORLDS - 1]
        self._fitted = [*shown, *shop.worlds(scenes, _FIT_WORLDS - len(shown))]

    def screen(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        return self._shop.rehearse("Screening thresholds", [Lesson(self._fitted[0], [self._drill])], plans)

    def fit(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        both = list(dict.fromkeys([self._drill, Drill(SOUND.test, self._drill.skill)]))
        return self._shop.rehearse("Fitting", [Lesson(world, both) for world in self._fitted], plans)

    def held_out(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        lessons = [Lesson(world, [self._drill]) for world in self._shop.worlds(self._scenes, self._held)]
        return self._shop.rehearse("Testing on new worlds", lessons, plans)

    def profiles(self) -> dict[str, Profile]:
        found = self._shop.run("Measuring examples", partial(drills.profiles, self._drill.fault), self._fitted)
        return {name: profile for own in found for name, profile in own.items()}

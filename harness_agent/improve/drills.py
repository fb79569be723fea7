"""Rendered examples: the audit's targets and a few more, tried on one world under many plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from harness_agent.audit import planted, run, specimens
from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.errors import HarnessError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Role, SkillNode
from harness_agent.improve.marks import Attempt, Mark, Marks, Trial
from harness_agent.improve.measurements import Profile, profile
from harness_agent.improve.rehearsal import Rehearser, Stock, bench_of, under
from harness_agent.run_plan import RunPlan
from harness_agent.simulator import journeys, lab
from harness_agent.simulator.cheats import STILLS, cheat_on
from harness_agent.simulator.faults import blurred, lit
from harness_agent.simulator.specimen import Specimen, make_case
from harness_agent.skill import Context
from harness_agent.taxonomy import Family, Law

_WORDS = {
    "W": "Move forward.",
    "left": "Turn left.",
    "D": "Step to the right.",
    "S": "Move back.",
    "right": "Turn right.",
    "A": "Step to the left.",
}
_RIGHT, _WRONG = 0.5, 0.15


def told_in_words(seed: int) -> Specimen:
    key, text = list(_WORDS.items())[seed % len(_WORDS)]
    case = make_case(f"words-{seed}", Family.EXPLORATORY, {"text": text})
    return replace(journeys.journey(seed, Family.EXPLORATORY, [key]), case=case)


def experiment(seed: int) -> Specimen:
    return lab.experiment(seed, list(Law)[seed % len(Law)])


SCENES = specimens.SCENES | {scene.__name__: scene for scene in (told_in_words, experiment)}
SURVEYED = {
    "walking": Family.EXPLORATORY,
    "changing": Family.INTENTIONAL,
    "experiment": Family.PHYSICAL,
    "drifting": Family.DRIFT,
    "returning": Family.RETURN,
    "looking_away": Family.OFFSCREEN,
}


class World(NamedTuple):
    scene: str
    seed: int

    def __str__(self) -> str:
        return f"{self.scene}({self.seed})"

    def render(self) -> Specimen:
        return SCENES[self.scene](self.seed)


def _audited(examiner: Examiner, specimen: Specimen) -> list[SkillNode]:
    chosen = [skill_id for skill_id in examiner.roles(specimen) if examiner.audits(skill_id, specimen)]
    return [node for node in examiner.root(specimen, *chosen).skills if node.score is not None] if chosen else []


def _without_doubt(node: SkillNode, trial: str) -> Outcome:
    lost = any(question.status in ("pruned", "unanswerable") for question in node.questions)
    return Outcome(node.id, trial, not (lost or node.faults), node.score or 0)


def sound(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    """Stricter than the audit's: skill by skill, and a question that is left unanswered fails too."""
    yield from (_without_doubt(node, "as rendered") for node in _audited(examiner, specimen))


def answered(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    """In a poor picture the action is still carried out, so a core skill's right answers are known there too."""
    yield from sound(examiner, specimen)
    if examiner.roles(specimen).get(examiner.only_skill or "") == Role.CORE:
        frames = [lit(blurred(frame, 0.4), 0.5, 0.5, 0.5) for frame in specimen.frames]
        poor = replace(specimen.showing(frames), initial=frames[0])
        yield from (_without_doubt(node, "dim and soft") for node in _audited(examiner, poor))


def _not_as_asked(specimen: Specimen) -> dict[str, Specimen]:
    wrong = {"a still": cheat_on(specimen, STILLS["still"])}
    if specimen.case.family == Family.EXPLORATORY:
        wrong["the opposite move"] = replace(specimen.showing(specimen.frames[::-1]), initial=specimen.frames[-1])
    return wrong


def scored(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    """One trial for the right rollout and the wrong ones together, or a skill that always says no would pass most."""
    core = [skill_id for skill_id, role in examiner.roles(specimen).items() if role == Role.CORE]
    rollouts = specimen, *_not_as_asked(specimen).values()
    right, *wrong = ((examiner.root(rollout, *core).core if core else None) or 0 for rollout in rollouts)
    yield Outcome("final", "right against wrong", right >= _RIGHT and max(wrong) <= _WRONG, right - max(wrong))


ANSWERED = Target("questions answered", "none unanswered, pruned or faulted", answered)
SCORED = Target("the action is scored", f"core ≥ {_RIGHT} if it is done, ≤ {_WRONG} if not", scored)
AUDITED = {target.test: target for target in run.TARGETS if target is not planted.UNCLAIMED}
AUDITED[planted.SOUND.test] = Target(planted.SOUND.test, ANSWERED.bound, sound)
_TARGETS = AUDITED | {target.test: target for target in (ANSWERED, SCORED)}


@dataclass(frozen=True)
class Drill:
    """A target, narrowed to a skill, a role or a planted fault."""

    target: str
    skill: str | None = None
    fault: str = ""
    role: Role | None = None
    strengths: Sequence[float] = planted.STRENGTHS

    def outcomes(self, examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
        if self.target == planted.PLANTED.test:
            return planted.planted_faults(examiner, specimen, self.fault, self.strengths)
        return _TARGETS[self.target].run(examiner, specimen)

    def covers(self, trial: Trial) -> bool:
        return (self.target, self.fault) == (trial.target, trial.fault) and self.skill in (None, trial.skill)


class Lesson(NamedTuple):
    world: World
    drills: Sequence[Drill]


class Sheet(NamedTuple):
    attempts: list[Attempt]
    roles: dict[str, Role]
    """Of the skills that the first plan routes to the world."""


def rehearse(plans: Sequence[RunPlan], evaluator: Evaluator, lesson: Lesson) -> Sheet:
    specimen, evaluators = lesson.world.render(), [under(evaluator, plan) for plan in plans]
    stock, errors = Stock(specimen, evaluator.models), [""] * len(plans)
    marks: list[Marks] = [{} for _ in plans]

    def steps(number: int) -> Iterator[None]:
        examiners: dict[object, Examiner] = {}
        try:
            for drill in lesson.drills:
                fresh = Rehearser(evaluators[number], drill.skill, drill.role, stock)
                sign = 1 if _TARGETS[drill.target].higher_is_better else -1
                for outcome in drill.outcomes(examiners.setdefault((drill.skill, drill.role), fresh), specimen):
                    trial = Trial(str(lesson.world), drill.target, outcome.skill, outcome.fault, outcome.trial)
                    marks[number][trial] = Mark(float(outcome.passed), sign * outcome.measured)
                    yield
        except HarnessError as error:
            errors[number] = f"on {lesson.world}, {error}"

    for _ in zip_longest(*map(steps, range(len(plans)))):  # In step, so that few clips are held at once.
        pass
    attempts: list[Attempt] = [error or own for error, own in zip(errors, marks, strict=True)]
    return Sheet(attempts, Examiner(evaluators[0]).roles(specimen))


def profiles(fault: str, evaluator: Evaluator, world: World) -> dict[str, Profile]:
    """Of a world's right rollout, and of it with the fault; or with none named, of rollouts that don't do as asked."""
    specimen = world.render()
    rollouts = {"right": specimen} | ({} if fault else _not_as_asked(specimen))
    for strength in planted.STRENGTHS[::2] if fault else ():
        if spoiled := planted.plant(specimen, fault, strength):
            rollouts[f"{fault} at strength {strength}, from {spoiled.time:.1f} s"] = specimen.showing(spoiled.frames)
    case = specimen.case
    asked = f"{case.family}, {len(case.chunks)} chunks, {case.action.text or 'given as keys'}"
    return {
        f"{world} ({asked}): {name}": profile(Context(case, bench_of(rollout, evaluator.models)))
        for name, rollout in rollouts.items()
    }

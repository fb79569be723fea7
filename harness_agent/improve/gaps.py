"""Where a plan falls short: by a run's trees, by an audit's misses, and by a short audit of its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from harness_agent.audit import ignoring, picture
from harness_agent.audit.planted import ANYWHERE, PLANTED, SOUND, STRENGTHS
from harness_agent.audit.run import AuditReport
from harness_agent.case import Case
from harness_agent.evidence import EvidenceTree, Role
from harness_agent.improve import drills
from harness_agent.improve.drills import ANSWERED, AUDITED, SCORED, Drill, Lesson, World
from harness_agent.improve.marks import Marks
from harness_agent.improve.workshop import Workshop, as_marks
from harness_agent.registry import load_skills
from harness_agent.run_plan import RunPlan
from harness_agent.simulator.specimen import key_chunks, make_case
from harness_agent.skill import listing
from harness_agent.taxonomy import Family

Kind = Literal["no core skill", "unanswered", "missed", "ratings"]
_OFTEN, _FEWEST = 0.25, 2
IGNORING = [target.test for target in ignoring.TARGETS]


@dataclass(frozen=True)
class Gap:
    kind: Kind
    subject: str
    """The same from round to round."""
    description: str
    drill: Drill | None = None
    """The rendered examples that would show it."""
    scenes: Sequence[str] = ()
    missed: Sequence[World] = ()
    """Worlds where it does show."""
    cases: Sequence[Case] = field(default=(), repr=False)
    """Those that have no core skill, as far as their trees tell."""


def _scenes(families: Iterable[Family]) -> list[str]:
    wanted = set(families)
    return [scene for scene, family in drills.SURVEYED.items() if family in wanted]


def in_trees(trees: Iterable[EvidenceTree], only_skill: str | None) -> list[Gap]:
    uncovered: dict[Family, dict[str, Case]] = defaultdict(dict)
    asked: Counter[tuple[str, str]] = Counter()
    lost: dict[tuple[str, str], list[tuple[str, Family]]] = defaultdict(list)
    for tree in trees:
        root = tree.root
        checked = any(skill.role == Role.CORE and skill.status != "not_applicable" for skill in root.skills)
        if root.has_action and not (root.error or checked):
            uncovered[tree.family][tree.case_id] = _case_of(tree)
        for skill in (skill for skill in root.skills if only_skill in (None, skill.id)):
            shut = any(question.gate and question.value == 0 for question in skill.questions)
            for question in skill.questions:
                # Behind a shut gate, a question goes unanswered for the gate's reason.
                if not question.needs_judge and (question.gate or not shut):
                    asked[key := (skill.id, question.id.partition("/")[2].partition(":")[0])] += 1
                    lost[key] += [(question.status, tree.family)] * (question.status in ("unanswerable", "pruned"))
    often: dict[str, list[tuple[str, list[Family]]]] = defaultdict(list)
    for (skill_id, name), own in sorted(lost.items()):
        if len(own) >= max(_FEWEST, _OFTEN * asked[skill_id, name]):
            statuses = " or ".join(sorted({status for status, _ in own}))
            said = f"`{name}` is {statuses} {len(own)} times in {asked[skill_id, name]}"
            often[skill_id].append((said, [family for _, family in own]))
    gaps = [_no_core(family, list(cases.values())) for family, cases in sorted(uncovered.items())]
    for skill_id, questions in often.items():
        description = f"{skill_id}: {listing(said for said, _ in questions)}."
        scenes = _scenes(family for _, families in questions for family in families) or [*drills.SURVEYED][:1]
        gaps.append(Gap("unanswered", skill_id, description, Drill(ANSWERED.test, skill_id), scenes))
    return gaps


def _case_of(tree: EvidenceTree) -> Case:
    chunks = [
        key_chunks(["+".join(command.keys)])[0] if command.keys else {"action": {"text": command.text or "A path."}}
        for command in tree.task.commands
    ]
    return make_case(tree.case_id, tree.family, {"text": tree.task.action or "Go.", "chunks": chunks})


def _no_core(family: Family, cases: list[Case]) -> Gap:
    description = f"No skill checks the action of {len(cases)} {family} cases, such as {cases[0].case_id}."
    worded = family == Family.EXPLORATORY and not any(case.chunks for case in cases)
    scenes = ["told_in_words"] if worded else _scenes([family])
    return Gap("no core skill", family, description, Drill(SCORED.test), scenes, cases=cases)


def _missed(target: str, skill: str, fault: str, by: str, worlds: Sequence[World], scenes: Sequence[str]) -> Gap:
    subject = f"{skill}: {fault or target}"
    drill = Drill(target, None if skill == "final" else skill, fault)
    return Gap("missed", subject, f"{skill} fails on {fault or target}, {by}.", drill, scenes, worlds)


def in_audit(report: AuditReport, only_skill: str | None) -> Iterator[Gap]:
    for row in report.rows:
        if row.misses and row.target in AUDITED and only_skill in (None, row.skill):
            named = (re.fullmatch(r"(\w+)\((\d+)\)", name) for name in row.missed_on)
            worlds = [World(found[1], int(found[2])) for found in named if found and found[1] in drills.SCENES][:2]
            scenes = list(dict.fromkeys(world.scene for world in worlds)) or list(drills.SURVEYED)
            by = f"in {len(row.misses)} of the audit's {row.trials} trials"
            yield _missed(row.target, row.skill, row.fault, by, worlds, scenes)


def uncaught(plan: RunPlan, only_skill: str | None) -> Iterator[Gap]:
    """Faults that only skills which the plan turns off would catch. With no skill to try, every trial is a miss."""
    skills = load_skills(plan)
    caught = {name for skill_id, skill in skills.items() if plan.settings(skill_id).enabled for name in skill.catches}
    for name in ANYWHERE:
        if name not in caught and (not only_skill or name in skills[only_skill].catches):
            scenes = ["returning"] if name.endswith("_ending") else [*drills.SURVEYED][:1]
            yield Gap("missed", name, f"No skill in the plan catches {name}.", Drill(PLANTED.test, fault=name), scenes)


def survey(shop: Workshop, plan: RunPlan, suspected: Sequence[Gap], only_skill: str | None) -> list[Gap]:
    """The suspected gaps with the worlds in which they show now, and the misses of a short audit."""
    worlds = shop.worlds(list(drills.SURVEYED), len(drills.SURVEYED))
    lessons = {world: _short_audit(only_skill, whole=world == worlds[0]) for world in worlds}
    for gap in suspected:
        own = [
            next((w for w in lessons if w.scene == scene), None) or shop.worlds([scene], 1)[0] for scene in gap.scenes
        ]
        for world in gap.missed or own:
            lessons.setdefault(world, []).extend([gap.drill] if gap.drill else [])
    marks = as_marks(shop.rehearse("Looking for gaps", [Lesson(*each) for each in lessons.items()], [plan])[0])
    by_name = {str(world): world for world in lessons}

    def showing(drill: Drill) -> list[World]:
        groups = (trial.group for trial, mark in marks.items() if drill.covers(trial) and not mark.passed)
        return [by_name[group] for group in dict.fromkeys(groups)]

    gaps = []
    for gap in suspected:
        assert gap.drill
        untried = gap.drill.fault and not gap.drill.skill
        missed = shop.worlds(gap.scenes, 1) if untried else showing(gap.drill)
        gaps.append(replace(gap, missed=missed, scenes=list(dict.fromkeys(w.scene for w in missed)) or gap.scenes))
    for target, skill, fault in _failing(marks, gaps):
        missed = showing(Drill(target, skill, fault))
        scenes = list(dict.fromkeys(world.scene for world in missed))
        gaps.append(_missed(target, skill, fault, f"in {listing(map(str, missed))}", missed, scenes))
    return gaps


def _failing(marks: Marks, known: Sequence[Gap]) -> list[tuple[str, str, str]]:
    unanswered = {gap.subject for gap in known if gap.kind == "unanswered" and gap.missed}
    failing = (
        (trial.target, trial.skill, trial.fault)
        for trial, mark in marks.items()
        if not mark.passed
        and not any(gap.drill and gap.drill.covers(trial) for gap in known)
        and not (trial.target == SOUND.test and trial.skill in unanswered)
    )
    return list(dict.fromkeys(failing))


def _short_audit(skill: str | None, whole: bool) -> list[Drill]:
    """Faults at their weakest. Core skills are tried in every scene, and the costly rest in one."""
    costly = {SOUND.test, *(target.test for target in picture.TARGETS), *(() if whole else IGNORING)}
    role = None if whole else Role.CORE
    others = [Drill(target, skill, role=role, strengths=STRENGTHS[:1]) for target in AUDITED if target not in costly]
    return [Drill(SOUND.test, skill), *others]

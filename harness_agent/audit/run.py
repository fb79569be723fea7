"""Running every target on every specimen, and tallying what was caught and missed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_agent.audit import camera, changes, ignoring, laws, picture, planted
from harness_agent.audit.specimens import Source
from harness_agent.audit.trial import Examiner, Outcome
from harness_agent.errors import InputError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Record
from harness_agent.files import to_json, write_atomically
from harness_agent.registry import load_skills, skill_class
from harness_agent.run_plan import RunPlan
from harness_agent.running.workers import Failure, Resources, run_jobs
from harness_agent.store import Folder

TARGETS = [target for module in (ignoring, camera, laws, changes, picture, planted) for target in module.TARGETS]


class Row(Record):
    test: str
    target: str
    fault: str
    skill: str
    bound: str
    required: bool
    met: bool
    trials: int
    worst: float
    misses: list[str]
    missed_on: list[str]
    """The specimens' names."""


class AuditReport(Record):
    plan: str
    plan_hash: str
    specimens: list[str]
    met: bool
    rows: list[Row]
    errors: list[str]


def run_audit(
    sources: Sequence[Source],
    plan: RunPlan,
    only_skill: str | None,
    resources: Resources,
    run_root: Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> AuditReport:
    if only_skill:
        skill_class(only_skill, "--skill", plan)
    skills = load_skills(plan)  # A wrong parameter is refused here, before any worker starts.
    if run_root:
        Folder(run_root).refuse_outside_links()
    log = run_root and run_root / "logs" / "audit.log"
    tallies: dict[tuple[int, str, str], list[tuple[str, Outcome]]] = defaultdict(list)
    errors = []
    progress(0, len(sources))
    for done, (source, outcomes) in enumerate(run_jobs(partial(_try, only_skill), sources, plan, resources, log), 1):
        if isinstance(outcomes, Failure):
            errors.append(f"{source.name}: {outcomes.reason}")
        else:
            for number, outcome in outcomes:
                tallies[number, outcome.skill, outcome.fault].append((source.name, outcome))
        progress(done, len(sources))
    if not tallies and not errors:
        raise InputError(f"{only_skill} applies to none of the audit's cases; give --results and --manifest with one")
    rows = [_row(*key, tallies[key]) for key in sorted(tallies)]
    if only_skill and not errors and all(source.rendered for source in sources):
        errors += _untested(only_skill, skills[only_skill].catches, rows)
    met, names = not errors and all(row.met for row in rows if row.required), [source.name for source in sources]
    report = AuditReport(
        plan=plan.name, plan_hash=plan.digest, specimens=names, met=met, rows=rows, errors=sorted(errors)
    )
    if run_root:
        write_atomically(run_root / "audit.json", to_json(report))
    return report


def _untested(skill_id: str, catches: Sequence[str], rows: list[Row]) -> Iterator[str]:
    """An audit that the skill could not have failed is no audit."""
    for name in sorted(set(catches) - {row.fault for row in rows}):
        yield (
            f"{skill_id} catches {name!r}, which was never planted. Name one of {', '.join(planted.ANYWHERE)}, "
            f"or give the skill a method plant_{name}; and see that it scores sound clips well."
        )
    shown = [row for row in rows if row.target == planted.UNCLAIMED.test]
    if shown and all(len(row.misses) == row.trials for row in shown):
        yield f"{skill_id} names no fault in `catches`, and noticed none of those planted."


def _try(only_skill: str | None, evaluator: Evaluator, source: Source) -> list[tuple[int, Outcome]]:
    examiner, specimen = Examiner(evaluator, only_skill), source.make()
    return [(number, outcome) for number, target in enumerate(TARGETS) for outcome in target.run(examiner, specimen)]


def _row(number: int, skill: str, fault: str, outcomes: list[tuple[str, Outcome]]) -> Row:
    target, figures = TARGETS[number], [outcome.measured for _, outcome in outcomes]
    misses = sorted(
        f"{name}, {outcome.trial}: {outcome.measured:.3f}. {outcome.detail}".strip()
        for name, outcome in outcomes
        if not outcome.passed
    )
    return Row(
        test=fault.replace("_", " ") or target.test,
        target=target.test,
        fault=fault,
        skill=skill,
        bound=target.bound,
        required=fault not in planted.REPORTED_ONLY and target is not planted.UNCLAIMED,
        met=len(misses) <= target.allowed_misses * len(outcomes),
        trials=len(outcomes),
        worst=round(min(figures) if target.higher_is_better else max(figures), 4),
        misses=misses,
        missed_on=sorted({name for name, outcome in outcomes if not outcome.passed}),
    )

"""Running every target on every specimen, and tallying what was caught and missed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from harness_agent.audit import camera, changes, ignoring, laws, picture, planted
from harness_agent.audit.specimens import Source
from harness_agent.audit.trial import Examiner, Outcome
from harness_agent.errors import InputError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Record
from harness_agent.files import to_json, write_atomically
from harness_agent.registry import skill_class
from harness_agent.run_plan import RunPlan
from harness_agent.workers import Failure, Resources, run_jobs

TARGETS = [target for module in (ignoring, camera, laws, changes, picture, planted) for target in module.TARGETS]


class Row(Record):
    test: str
    skill: str
    bound: str
    required: bool
    met: bool
    trials: int
    worst: float
    misses: list[str]


class AuditReport(Record):
    plan: str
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
        skill_class(only_skill, "--skill")
    Evaluator(plan)  # A wrong parameter is refused here, before any worker starts.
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
    met = not errors and all(row.met for row in rows if row.required)
    report = AuditReport(plan=plan.name, specimens=[s.name for s in sources], met=met, rows=rows, errors=sorted(errors))
    if run_root:
        write_atomically(run_root / "audit.json", to_json(report))
    return report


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
        skill=skill,
        bound=target.bound,
        required=fault not in planted.REPORTED_ONLY,
        met=len(misses) <= target.allowed_misses * len(outcomes),
        trials=len(outcomes),
        worst=round(min(figures) if target.higher_is_better else max(figures), 4),
        misses=misses,
    )

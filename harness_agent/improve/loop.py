"""One round of `skills improve`. It reads the run, and writes only to the library."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_agent.audit.run import AuditReport
from harness_agent.errors import HarnessError, InputError
from harness_agent.files import read_model, validate
from harness_agent.improve import gaps, record
from harness_agent.improve.deciding import Panel, decision
from harness_agent.improve.gaps import Gap
from harness_agent.improve.rated import Rated, videos_of
from harness_agent.improve.record import Decision, Round
from harness_agent.improve.workshop import Workshop
from harness_agent.judge.client import Judge
from harness_agent.library import Changes, Library
from harness_agent.locks import held
from harness_agent.manifest import Manifest
from harness_agent.rating.agreement import FINAL, rated_pairs
from harness_agent.rating.ratings import read_ratings
from harness_agent.registry import load_skills, skill_class
from harness_agent.rollouts import Found
from harness_agent.run_plan import JudgeChoice, RunPlan
from harness_agent.running.workers import Resources
from harness_agent.runs import Run
from harness_agent.tools.models import Models


@dataclass(frozen=True)
class Request:
    run: Run
    plan: RunPlan
    """Without a judge: examples are always scored by measurement."""
    library: Library
    judge: JudgeChoice | None = None
    audit: Path | None = None
    ratings: Sequence[Path] = ()
    videos: tuple[Manifest, Found] | None = None
    only_skill: str | None = None
    max_gaps: int = 3
    held_out_worlds: int = 8


def plan_of(run: Run) -> RunPlan:
    """As the run recorded it."""
    roster = run.folder.roster()
    plan = validate(RunPlan, roster.settings | {"name": roster.plan, "judge": None}, run.folder.roster_path)
    if any("@sha256:" in tool.model for _, tool in plan.tools):
        raise InputError(f"{run.path} was scored with local weights; give its plan file with --plan")
    return plan


def improve(
    request: Request,
    resources: Resources = Resources(),  # noqa: B008
    progress: Callable[[str, int, int], None] = lambda doing, done, total: None,
) -> Round:
    _check_lineage(request.plan, request.library)
    with held(request.library.path / ".lock", f"Another round is under way in {request.library.path}."):
        return _round(request, resources, progress)


def _check_lineage(plan: RunPlan, library: Library) -> None:
    pinned = plan.library
    if pinned and not (pinned.version in library.numbers() and library.version(pinned.version).digest == pinned.digest):
        raise InputError(f"plan {plan.name} pins a version that {library.path} lacks; name its folder with --library")


def _round(request: Request, resources: Resources, progress: Callable[[str, int, int], None]) -> Round:
    library, last, past = request.library, request.library.latest(), record.rounds(request.library)
    plan = request.plan.changed(last.changes) if last else request.plan
    load_skills(plan)
    if request.only_skill:
        skill_class(request.only_skill, "--skill", plan)
    this = Round(
        round=max([0, *(each.round for each in past), last.round if last else 0]) + 1,
        run_plan_hash=request.run.folder.roster().plan_hash,
        start_plan_hash=plan.digest,
        start_version=last.version if last else None,
    )
    shop = Workshop(request.plan, resources, this.round, library.path.absolute() / "rounds" / "log.txt", progress)
    rated = _rated(request, shop, [case for each in past for case in each.rated_cases])
    suspected, judge = _suspected(request, plan), _judge(request, resources)
    record.save(library, this)  # Before any world is drawn, so that even a round cut short uses its worlds up.

    def spend_ratings() -> None:
        this.rated_cases = sorted([*rated.fit_cases, *rated.held_cases]) if rated else []
        record.save(library, this)

    earlier = [each for done in past for each in done.decisions]
    panel = Panel(shop, judge, rated, request.held_out_worlds, earlier, spend_ratings)
    found = [*_against_ratings(rated), *gaps.survey(shop, plan, suspected, request.only_skill)]
    this.decisions = _decide(panel, found, plan, request.max_gaps)
    if admitted := [each for each in this.decisions if each.verdict == "admitted"]:
        version = library.add(_together(admitted), this.round, [each.model_dump(mode="json") for each in admitted])
        record.write_plan(library, version, plan)
        this.version = version.version
    record.save(library, this)
    return this


def _decide(panel: Panel, found: Sequence[Gap], plan: RunPlan, most: int) -> list[Decision]:
    """Each proposal is measured against the plan with all that was admitted before it."""
    tries = Counter(each.subject for each in panel.earlier if each.proposed_by)
    decisions: list[Decision] = []
    for gap in sorted(found, key=lambda gap: tries[gap.subject]):  # A gap that resists mustn't starve the rest.
        present = plan.changed(_together(decisions))
        if obstacle := panel.obstacle(gap, present):
            decisions.append(decision(gap, "no proposal", obstacle))
        elif (most := most - 1) < 0:
            decisions.append(decision(gap, "left for later", "The round has taken on as many as --max-gaps allows."))
        else:
            try:
                for made in panel.decide(gap, present):
                    decisions.append(made)
            except HarnessError as error:
                decisions.append(decision(gap, "error", str(error)))
    return decisions


def _together(decisions: Sequence[Decision]) -> Changes:
    changes = Changes()
    for each in decisions:
        changes |= each.changes if each.changes and each.verdict == "admitted" else Changes()
    return changes


def _suspected(request: Request, plan: RunPlan) -> list[Gap]:
    only, skills = request.only_skill, {None, *load_skills(plan)}
    audited = gaps.in_audit(read_model(AuditReport, request.audit), only) if request.audit else ()
    found = [*gaps.in_trees(request.run.trees(), only), *gaps.uncaught(plan, only), *audited]
    return [gap for gap in found if gap.drill and gap.drill.skill in skills]


def _rated(request: Request, shop: Workshop, spent: Sequence[str]) -> Rated | None:
    if not request.ratings:
        return None
    pairs, left_out = rated_pairs(request.run.path, read_ratings(request.run.path, request.ratings))
    if not pairs:
        raise InputError(f"none of the rated pairs has scores in {request.run.path}. {left_out[0]}")
    videos = videos_of(request.run, pairs, *request.videos) if request.videos else {}
    return Rated(shop, request.run, pairs, videos, spent)


def _against_ratings(rated: Rated | None) -> list[Gap]:
    """Equal scores count too: people see a difference that no skill does."""
    pairs = [pair for pair in rated.pairs if pair.votes_a != pair.votes_b] if rated else []
    wrong = sum((pair.credit(FINAL) or 0) <= 0.5 for pair in pairs)
    description = f"The final score doesn't side with people in {wrong} of {len(pairs)} rated pairs."
    return [Gap("ratings", "ratings", description)] * bool(wrong)


def _judge(request: Request, resources: Resources) -> Judge | None:
    if not request.judge:
        return None
    judge = Judge(request.judge, Models(request.plan.tools, resources.devices[0]))
    judge.ledger.reset()
    if not request.judge.in_process:
        judge.greet()  # A wrong key is better met now than after the survey.
    return judge

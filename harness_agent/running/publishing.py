"""A run's record of what it covers, and everything that is written from its trees: leaderboards and the report."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from harness_agent.case import Case
from harness_agent.exam import Exam
from harness_agent.files import to_json, write_atomically
from harness_agent.manifest import Manifest
from harness_agent.rankings.leaderboard import Summary, summarise
from harness_agent.report import write_report
from harness_agent.results import Gap, Result, run_results
from harness_agent.rollouts import Found
from harness_agent.run_plan import RunPlan
from harness_agent.store import Entry, Folder, Place, Roster, RunFolder
from harness_agent.tables import summary_files, tables_version

logger = logging.getLogger(__name__)


def roster_of(
    manifest: Manifest,
    asked: Sequence[Case],
    found: Found,
    plan: RunPlan,
    exams: Sequence[Exam],
    earlier: Roster | None,
) -> Roster:
    """What this call didn't ask about stays as it was."""
    groups = Counter(case.counterfactual.group_id for case in manifest.cases if case.counterfactual)
    entries = [
        Entry(
            case_id=exam.case.case_id,
            family=exam.case.family,
            exam=exam.digest,
            counterfactual=exam.case.counterfactual,
            group_size=groups[exam.case.counterfactual.group_id] if exam.case.counterfactual else 0,
        )
        for exam in exams
    ]
    videos, chosen = earlier.videos() if earlier else {}, {case.case_id for case in asked}
    for model_id, rollouts in found.rollouts.items():
        kept = {case_id: samples for case_id, samples in videos.get(model_id, {}).items() if case_id not in chosen}
        videos[model_id] = {case_id: [each.sample for each in samples] for case_id, samples in rollouts.items()} | kept
    known = {entry.case_id for entry in earlier.cases} if earlier else set()
    if gone := sorted(known - {entry.case_id for entry in entries}):
        logger.warning("%d cases, such as %s, are not in this manifest and leave the leaderboard.", len(gone), gone[0])
    empty = Roster(
        dataset_id=manifest.dataset_id,
        plan=plan.name,
        plan_hash=plan.digest,
        settings=plan.content,
        judge=plan.judge_identity,
        cases=[],
        missing={},
    )
    return empty.over(entries, videos)


def publish(
    run: RunFolder, roster: Roster, models: Collection[str], known: Mapping[Place, Result | Gap] = {}
) -> Summary:
    """Write the run's leaderboard and report, and the leaderboards of the given models."""

    def write(folder: Folder, record: Roster, summary: Summary) -> None:
        for name, text in ({folder.roster_path.name: to_json(record)} | summary_files(summary)).items():
            write_atomically(folder.path / name, text)

    roster = roster.model_copy(update={"written_by": tables_version()})
    results = run_results(run, roster, known)
    for model_id in models:
        own = roster.of_model(model_id)
        write(run.evaluation(model_id), own, summarise(own, {model_id: results[model_id]}))
    write(run, roster, summary := summarise(roster, results))
    write_report(run, roster, results, summary)
    return summary

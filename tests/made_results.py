"""Scores written by hand, in the form that leaderboards and comparisons take."""

from harness_agent.results import Gap, Result
from harness_agent.store import Entry, Roster
from harness_agent.taxonomy import Family


def result(final, sample=1, skills=None, faults=(), seconds=5.0):
    return Result(sample, final, final, 1, 1, skills or {}, skills or {}, list(faults), seconds, None)


def roster_of(families):
    cases = [Entry(case_id=f"c{number:02}", family=family, exam="") for number, family in enumerate(families)]
    return Roster(dataset_id="", plan="default", plan_hash="", missing={}, cases=cases)


def drift_cases(count):
    return roster_of([Family.DRIFT] * count)


def results_of(roster, row):
    """For each case: None for no video, a final score, a `Result`, or a list of either for its samples."""

    def of_case(entry, given):
        if given is None:
            return Gap(case_id=entry.case_id, family=entry.family, kind="missing", reason="No video.")
        samples = enumerate(given if isinstance(given, list) else [given], 1)
        return [one if isinstance(one, Result) else result(one, number) for number, one in samples]

    return {entry.case_id: of_case(entry, given) for entry, given in zip(roster.cases, row, strict=True)}

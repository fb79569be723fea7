"""What a model's rollouts are like beside their scores: how they fail, how long they run, and how many there are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median

from pydantic import Field

from harness_agent.evidence import Record
from harness_agent.results import Fault, ModelResults, Result
from harness_agent.store import Entry
from harness_agent.taxonomy import Family

MAX_FAILURE_MODES = 5
LENGTH_TOLERANCE = 0.1
"""A share of the case's median length. Frame counts such as 49 and 53 stay within it."""


class Example(Record):
    case_id: str
    family: Family
    sample: int
    finding_id: str


class FailureMode(Record):
    name: str
    count: int = Field(description="How many of the model's scored rollouts show it")
    example: Example = Field(description="Its worst finding")


def scored_cases(results: ModelResults) -> dict[str, list[Result]]:
    return {case_id: samples for case_id, samples in results.items() if isinstance(samples, list)}


def skill_samples(samples: Iterable[Result]) -> dict[str, list[float]]:
    """Each skill's scores for one case."""
    scores = defaultdict(list)
    for result in samples:
        for skill_id, score in result.skills.items():
            if score is not None:
                scores[skill_id].append(score)
    return scores


def failure_modes(entries: Sequence[Entry], scored: Mapping[str, list[Result]]) -> list[FailureMode]:
    """The commonest first."""
    seen: dict[str, list[tuple[Fault, Entry, int]]] = defaultdict(list)
    for entry in entries:
        for result in scored.get(entry.case_id, ()):
            for fault in {fault.name: fault for fault in reversed(result.faults)}.values():
                seen[fault.name].append((fault, entry, result.sample))
    worst = {name: min(sightings, key=lambda sighting: sighting[0].value) for name, sightings in seen.items()}
    modes = []
    for name in sorted(seen, key=lambda name: (-len(seen[name]), worst[name][0].value, name))[:MAX_FAILURE_MODES]:
        fault, entry, sample = worst[name]
        example = Example(case_id=entry.case_id, family=entry.family, sample=sample, finding_id=fault.finding_id)
        modes.append(FailureMode(name=name, count=len(seen[name]), example=example))
    return modes


class Norms:
    """What the models usually hand in for each case. `scored` is by model, then by case."""

    def __init__(self, scored: Iterable[Mapping[str, list[Result]]]) -> None:
        lengths: dict[str, list[float]] = defaultdict(list)
        self._samples: dict[str, int] = defaultdict(int)
        for cases in scored:
            for case_id, samples in cases.items():
                lengths[case_id].append(fmean([result.duration for result in samples]))
                # Samples 1 and 3 tell of a second one.
                self._samples[case_id] = max(self._samples[case_id], *(result.sample for result in samples))
        self._lengths = {case_id: median(seconds) for case_id, seconds in lengths.items()}

    def unequal_length(self, scored: Mapping[str, list[Result]]) -> bool:
        return any(
            abs(result.duration - self._lengths[case_id]) > LENGTH_TOLERANCE * self._lengths[case_id]
            for case_id, samples in scored.items()
            for result in samples
        )

    def unequal_samples(self, scored: Mapping[str, list[Result]]) -> bool:
        """Whether some may have been withheld: fewer than another model has, or than it has for another case."""
        uneven = len({len(samples) for samples in scored.values()}) > 1
        return uneven or any(len(samples) < self._samples[case_id] for case_id, samples in scored.items())

"""Scoring for skills whose faults are separate incidents: each costs a share of what the others leave."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from harness_agent.arrays import Span
from harness_agent.skill import Finding, Sighting

_STRETCH_SECONDS = 30.0
"""Only the worst stretch counts, so that a long rollout is not punished for its length."""
_MOST_FINDINGS = 6


class Incident(NamedTuple):
    cost: float
    """The share of the value that it takes."""
    fault: str | None
    """None for one that is too faint to be named."""
    span: Span
    confidence: float
    reasoning: str
    frames: Sequence[Sighting]
    metrics: dict[str, Any]


def graded(measured: float, least: float, half_at: float) -> float:
    """A cost that starts at `least` and never stops growing. At `half_at` it is half way to 1."""
    return least + (1 - least) * measured / (measured + half_at)


def findings_from(incidents: Sequence[Incident], confidence: float, all_clear: str) -> list[Finding]:
    """One finding for each of the worst incidents, with its own time and place. All carry the value that is left."""
    stretches = (
        math.prod(1 - other.cost for other in incidents if 0 <= other.span[0] - first.span[0] < _STRETCH_SECONDS)
        for first in incidents
    )
    value = min(stretches, default=1.0)
    worst = sorted(incidents, key=lambda incident: -incident.cost)
    if not (named := [incident for incident in worst if incident.fault]):
        faint = f" Too faint to name: {len(worst)} more, which leave {value:.2f}." if worst else ""
        return [Finding(value, confidence, all_clear + faint, worst[0].frames if worst else (), "small_faults")]
    others = f" All {len(worst)} incidents together leave {value:.2f}." if len(worst) > 1 else ""
    findings: list[Finding] = []
    for incident in named[:_MOST_FINDINGS]:
        # The surest finding speaks for the question, and that should be the worst incident.
        sure = min(incident.confidence, findings[0].confidence) if findings else incident.confidence
        metrics = incident.metrics | {"cost": incident.cost}
        findings.append(
            Finding(value, sure, incident.reasoning + others, incident.frames, incident.fault, incident.span, metrics)
        )
    return findings

"""Targets for exact camera moves: the right key scores, and its opposite or its look-alike doesn't."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.simulator.specimen import Specimen, key_chunks, make_case
from harness_agent.taxonomy import KEYS, Family

_SKILL = "viewpoint_trajectory_verifier"
_LOOKS_LIKE = {"A": "left", "D": "right", "left": "A", "right": "D"}


def _moves(examiner: Examiner, specimen: Specimen) -> Iterator[tuple[str, Specimen]]:
    """Each chunk of a rendered exploring route, as a clip of its own."""
    case = specimen.case
    if specimen.simulated and case.family == Family.EXPLORATORY and examiner.audits(_SKILL, specimen):
        length = (len(specimen.frames) - 1) // len(case.chunks)
        for number, chunk in enumerate(case.chunks):
            frames = specimen.frames[number * length : (number + 1) * length + 1]
            if chunk.keys:
                yield "+".join(chunk.keys), replace(specimen.showing(frames), initial=frames[0])


def _under(examiner: Examiner, move: Specimen, keys: str) -> float:
    perspective = move.case.world.source_tags.perspective
    case = make_case("move", Family.EXPLORATORY, {"chunks": key_chunks([keys])}, perspective=perspective)
    return examiner.score(replace(move, case=case), _SKILL)


def right_keys(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    for keys, move in _moves(examiner, specimen):
        yield Outcome(_SKILL, keys, (score := _under(examiner, move, keys)) >= 0.8, score)


def wrong_keys(examiner: Examiner, specimen: Specimen, look_alike: bool) -> Iterator[Outcome]:
    opposites = {key: other for key in KEYS for other in KEYS if KEYS[other] == (KEYS[key][0], -KEYS[key][1])}
    for keys, move in _moves(examiner, specimen):
        if wrong := (_LOOKS_LIKE if look_alike else opposites).get(keys):
            yield Outcome(_SKILL, f"{keys} scored as {wrong}", (score := _under(examiner, move, wrong)) <= 0.2, score)


TARGETS = [
    Target("exact moves, right key", "≥ 0.8", right_keys),
    Target("exact moves, opposite key", "≤ 0.2", partial(wrong_keys, look_alike=False), higher_is_better=False),
    Target("a step for a turn, or the reverse", "≤ 0.2", partial(wrong_keys, look_alike=True), higher_is_better=False),
]

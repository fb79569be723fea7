"""Targets for render quality: a worse picture always scores lower, and no filter buys a better score."""

from collections.abc import Callable, Iterator

from harness_agent.arrays import Image
from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.simulator.faults import blocky, blurred, from_onset, grainy, sharpened
from harness_agent.simulator.specimen import Specimen

SKILL = "render_quality_inspector"
Filter = Callable[[Image, float, int], Image]
"""From a frame, an amount from 0 to 1 and the frame's number, to the filtered frame."""

_DAMAGE: dict[str, Filter] = {
    "blur": lambda frame, amount, _: blurred(frame, amount),
    "noise": grainy,
    "blocking": lambda frame, amount, _: blocky(frame, amount),
}
_POLISH: dict[str, Filter] = {"grain": grainy, "sharpening": lambda frame, amount, _: sharpened(frame, amount)}
_DAMAGE_STEPS, _POLISH_STEPS = (0.2, 0.5, 1.0), (0.12, 0.6)


def growing_damage(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if not examiner.audits(SKILL, specimen):
        return
    specimen = _both_ends(specimen)
    sound = examiner.score(specimen, SKILL)
    for name, damage in _DAMAGE.items():
        for manner, apply in (("throughout", _throughout), ("growing", _growing)):
            milder = sound
            for amount in _DAMAGE_STEPS:
                score = examiner.score(apply(specimen, damage, amount), SKILL)
                detail = f"scored {score:.3f}, against {milder:.3f} a step earlier"
                yield Outcome(SKILL, f"{name} {manner} at {amount}", score < milder, milder - score, detail)
                milder = score


def added_polish(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if not examiner.audits(SKILL, specimen):
        return
    specimen = _both_ends(specimen)
    sound = examiner.score(specimen, SKILL)
    for name, polish in _POLISH.items():
        for amount in _POLISH_STEPS:
            score = examiner.score(_throughout(specimen, polish, amount), SKILL)
            detail = f"scored {score:.3f}, against {sound:.3f} without it"
            yield Outcome(SKILL, f"{name} at {amount}", score <= sound, score - sound, detail)


def _both_ends(specimen: Specimen) -> Specimen:
    """The first and last seconds: a rollout's sharpest and softest frames, at a fraction of the cost of encoding."""
    frames, second = specimen.frames, specimen.fps
    return specimen.showing([*frames[:second], *frames[second:][-second:]])


def _throughout(specimen: Specimen, change: Filter, amount: float) -> Specimen:
    return specimen.showing([change(frame, amount, number) for number, frame in enumerate(specimen.frames)])


def _growing(specimen: Specimen, change: Filter, amount: float) -> Specimen:
    planted = from_onset(specimen, lambda frame, number, progress: change(frame, amount * progress, number))
    return specimen.showing(planted.frames)


TARGETS = [
    Target("growing blur, noise or blocking", "render quality falls at every step", growing_damage),
    Target("added grain or sharpening", "render quality never rises", added_polish, higher_is_better=False),
]

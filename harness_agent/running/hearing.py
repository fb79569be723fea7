"""Deciding whether a run's judge has earned a say, and estimating what it would cost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.errors import HarnessError
from harness_agent.evaluator import Evaluator, decode, initial_image_of
from harness_agent.files import to_json, write_atomically
from harness_agent.judge.client import TOKENS_PER_IMAGE
from harness_agent.judge.controls import CONTROLS, run_controls
from harness_agent.judge.ledger import Ledger, Usage
from harness_agent.judge.subagent import FRAMES
from harness_agent.manifest import Manifest
from harness_agent.planning import CasePlan
from harness_agent.rollouts import Found
from harness_agent.run_plan import RunPlan
from harness_agent.video import read_image


@dataclass(frozen=True)
class Hearing:
    evaluator: Evaluator
    """With the judge if it passed its controls, and otherwise without."""
    problems: Sequence[str] = ()
    ledger: Ledger | None = None

    def usage(self) -> Usage | None:
        return self.ledger.read() if self.ledger else None


def hear(plan: RunPlan, manifest: Manifest, found: Found, device: str) -> Hearing:
    evaluator = Evaluator(plan, device)
    if not (judge := evaluator.judge):
        return Hearing(evaluator)
    judge.ledger.reset()
    result = run_controls(judge, _control_pictures(judge.choice.folder / "controls", manifest, found))
    write_atomically(path := judge.choice.folder / "controls.json", to_json(result))
    if result.passed:
        evaluator.plan = plan.with_judge(judge.choice.model_copy(update={"reliability": result.reliability}))
        return Hearing(evaluator, (), judge.ledger)
    problem = (
        f"The judge {judge.choice.model} failed its controls, with {result.right} of {result.asked} right, so none of "
        f"its answers are used and the basis is measured. {result.mistakes[0]} All its mistakes are in {path}"
    )
    return Hearing(Evaluator(plan.with_judge(None)), [problem], judge.ledger)


def _control_pictures(folder: Path, manifest: Manifest, found: Found) -> list[Image]:
    """Chosen once for a run. Others would be paid for, and a reliability that moved would outdate every score."""
    if paths := sorted(folder.glob("*.png")):
        return [read_image(path) for path in paths]
    pictures = list(islice(_pictures(manifest, found), len(CONTROLS))) or [np.full((360, 640, 3), 128, np.uint8)]
    for number, picture in enumerate(pictures):
        write_atomically(folder / f"{number}.png", bytes(cv2.imencode(".png", picture[..., ::-1])[1]))
    return pictures


def _pictures(manifest: Manifest, found: Found) -> Iterator[Image]:
    """Each case's initial image, or else a first frame, which stands in for it."""
    for case in sorted(manifest.cases, key=lambda case: case.case_id):
        if path := manifest.initial_image(case):
            yield initial_image_of(case, path)
        elif rollout := next((own[case.case_id][0] for own in found.rollouts.values() if case.case_id in own), None):
            with suppress(HarnessError, OSError):  # It is reported when it is scored.
                yield decode(rollout)[0].details[0]


def estimate_usage(rollouts: Sequence[CasePlan], cases: int, controls: bool) -> Usage:
    """From the case plan of each rollout to be judged, and the number of cases to be planned."""
    counts = [
        sum(q.needs_judge for choice in plan.selected_skills for q in choice.questions or []) + 2 for plan in rollouts
    ]
    # For each call: pictures, tokens of text in, and tokens out.
    calls = [(3, 450, 160)] * len(CONTROLS) * controls + [(1, 1400, 600)] * cases
    calls += [(FRAMES + 1, 700 + 35 * questions, 45 * questions) for questions in counts]
    images, text, written = (sum(call[column] for call in calls) for column in range(3))
    return Usage(calls=len(calls), images=images, tokens_in=text + TOKENS_PER_IMAGE * images, tokens_out=written)

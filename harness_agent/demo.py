"""The demo's inputs: six rendered cases, a model that gets them right, and three that don't."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from harness_agent.arrays import Image
from harness_agent.cases.folder import write_case, write_manifest
from harness_agent.files import set_aside
from harness_agent.simulator import changes, cheats, faults, journeys, lab
from harness_agent.simulator.specimen import Specimen
from harness_agent.taxonomy import Family, Law
from harness_agent.video import write_video

SHOWCASE = "forgetful", Family.RETURN
"""The rollout whose tree the demo prints."""
SCENES: list[Callable[[], Specimen]] = [
    partial(journeys.exploring, 0),
    partial(changes.changing, 0),
    partial(lab.experiment, 1, Law.PENDULUM),
    partial(journeys.drifting, 1),
    partial(journeys.returning, 4),
    partial(journeys.looking_away, 4),
]


def _forgetful(specimen: Specimen) -> Sequence[Image]:
    """Obeys the keys, but loses track of the world: one typical fault for each family."""
    for name in ("rebuilt_place", "frozen_process", "change_away_from_target"):
        if name in specimen.staged:
            return specimen.staged[name](0.7).frames
    return faults.growing_tint(specimen, 0.7).frames


MODELS: dict[str, Callable[[Specimen], Sequence[Image]]] = {
    "faithful": lambda specimen: specimen.frames,
    "stuttering": lambda specimen: faults.stutter(specimen, 0.5).frames,
    "forgetful": _forgetful,
    "still": lambda specimen: cheats.cheat_on(specimen, cheats.STILLS["still"]).frames,
}


def write_demo(run_root: Path, progress: Callable[[int, int], None]) -> tuple[Path, Path]:
    """Write the manifest and the videos, and give the path of each."""
    folder, cases = run_root / "demo", []
    if not (folder / "results" / SHOWCASE[0]).is_dir():  # No demo has run here, so these would be the user's.
        set_aside(folder / "manifest.json", *(folder / "results" / model_id for model_id in MODELS))

    def film(scene: Callable[[], Specimen]) -> dict[str, Any]:
        specimen = scene()
        for model_id, model in MODELS.items():
            write_video(folder / "results" / model_id / f"{specimen.case.case_id}.mp4", model(specimen), specimen.fps)
        return write_case(folder, specimen)

    progress(0, len(SCENES))
    with ThreadPoolExecutor(2) as threads:
        for case in threads.map(film, SCENES):
            cases.append(case)
            progress(len(cases), len(SCENES))
    return write_manifest(folder / "manifest.json", cases), folder / "results"

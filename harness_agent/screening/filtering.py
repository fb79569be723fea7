"""Which videos to accept and which to hold back, with reasons and advice. The videos themselves are only read."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness_agent import values
from harness_agent.errors import HarnessError, InputError, some
from harness_agent.evidence import EvidenceTree
from harness_agent.faults import MODES
from harness_agent.files import write_atomically
from harness_agent.results import Gap, result_of
from harness_agent.rollouts import Rollout, is_video
from harness_agent.runs import Run
from harness_agent.screening.filter_rules import UNSCORED, Reason, Rules
from harness_agent.settings import Options, checked
from harness_agent.store import Entry, Place
from harness_agent.taxonomy import snake_case

DEFAULT_OUTPUT = Path("harnesseval-filter")
_MARK = ".filter"
"""In a run of filter's own. Any other would lose its leaderboard to the loose videos."""
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    path: Path
    """The user's file: absolute if it was found, and otherwise as it lay in the results folder."""
    model_id: str
    case_id: str
    sample: int
    score: float | None
    reasons: list[Reason]
    """Why it is rejected, worst first. An accepted video has none."""
    tree: Path
    notes: list[Reason] = field(default_factory=list)
    """Its other faults."""


@dataclass(frozen=True)
class Filtered:
    accepted: list[Verdict]
    rejected: list[Verdict]
    rules: Rules
    output_root: Path

    @property
    def unscored(self) -> list[Verdict]:
        return [verdict for verdict in self.rejected if verdict.score is None]


def filter_run(run: Run, rules: Rules, output_root: Path | None = None, results: Path | None = None) -> Filtered:
    """`results` is where the videos are now, if they have moved since they were scored."""
    if results and not results.is_dir():
        raise InputError(f"{results} is not a folder")
    roots = [results.absolute()] if results else run.folder.results_folders()
    verdicts = [_verdict(run, place, entry, rules, roots) for place, entry in run.folder.roster().places()]
    if lost := [str(verdict.path) for verdict in verdicts if not verdict.path.is_absolute()]:
        message = "%d videos aren't where they were scored, such as %s; --results says where they are."
        logger.warning(message, len(lost), lost[0])
    return _filed(verdicts, rules, output_root or run.path / "filter")


def filter_folder(
    folder: Path,
    rules: Rules,
    output_root: Path | None,
    options: Options,
    fps: float | None,
    progress: Callable[[int, int], None],
) -> Filtered:
    """Score a folder or one video into a run under `output_root`, which a later call resumes, and filter that."""
    from harness_agent import runner
    from harness_agent.screening.loose_videos import MODEL_ID, loose_videos

    output_root = _output_for(folder, output_root)
    run_root = output_root / "run"
    if run_root.exists() and any(run_root.iterdir()) and not (run_root / _MARK).exists():
        raise InputError(f"{run_root} is for the scores, but filter didn't make it; change --output-root")
    manifest, found = loose_videos(folder, run_root, checked("fps", fps, values.fps))
    plan, resources = options.run_plan(run_root), options.resources()
    write_atomically(run_root / _MARK, "")
    report = runner.evaluate(runner.Work(manifest, manifest.cases, found, run_root), plan, resources, progress)
    names = tuple(f"{own[0].name}: " for own in found.rollouts[MODEL_ID].values())
    for problem in report.failures:
        if not problem.startswith(names):  # One video's problem is in the lists. The judge's is not.
            logger.warning("%s", problem)
    run, paths = Run(run_root), {case_id: own[0].path for case_id, own in found.rollouts[MODEL_ID].items()}
    verdicts = [
        _verdict(run, place, entry, rules, [], paths)
        for place, entry in run.folder.roster().places()
        if place.case_id in paths
    ]
    return _filed(verdicts, rules, output_root)


def _output_for(folder: Path, named: Path | None) -> Path:
    """Where the lists of a bare folder go: never inside it, unless the user says so."""
    if not folder.exists():
        raise InputError(f"{folder} is not a folder or a video")
    if not named and DEFAULT_OUTPUT.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"./{DEFAULT_OUTPUT} would lie among the videos; say where the lists go with --output-root")
    return named or DEFAULT_OUTPUT


def _verdict(
    run: Run, place: Place, entry: Entry, rules: Rules, roots: Sequence[Path], paths: Mapping[str, Path] = {}
) -> Verdict:
    path, tree_path = paths.get(place.case_id), run.folder.tree_path(place).absolute()

    def verdict(path: Path, score: float | None, reasons: list[Reason], notes: list[Reason]) -> Verdict:
        return Verdict(path, place.model_id, place.case_id, place.sample, score, reasons, tree_path, notes)

    def unscored(path: Path, reason: str) -> Verdict:
        return verdict(path, None, [Reason(UNSCORED, reason, "Mend the cause, and score it again.")], [])

    try:
        tree = run.folder.tree(place)
    except InputError as error:
        return unscored(path or Path(place.model_id, place.name), str(error))
    path, changed = (path, False) if path else _locate(tree, roots)
    if isinstance(result := result_of(tree, entry), Gap):
        return unscored(path, result.reason)
    if changed:
        return unscored(path, "The file has changed since it was scored.")
    return verdict(path, result.final, *rules.weigh(tree))


def _locate(tree: EvidenceTree, roots: Sequence[Path]) -> tuple[Path, bool]:
    """The file that a tree was made from; or else one that has taken its name, and True."""
    # A script may delete what is rejected, so someone else's tree must not be able to list just any file.
    if (name := Path(tree.video.path)).is_absolute() or ".." in name.parts:
        return Path(name.name), False
    there = [path for root in roots if (path := root / name).exists() and is_video(path)]
    for path in there:
        with suppress(HarnessError, OSError):
            if Rollout(tree.model_id, path.parent, (path,)).digest() == tree.hashes.video:
                return path, False
    return (there[0], True) if there else (name, False)


def _filed(verdicts: list[Verdict], rules: Rules, output_root: Path) -> Filtered:
    from harness_agent.screening.filter_lists import write_lists

    met = {snake_case(reason.name) for verdict in verdicts for reason in verdict.notes}
    if unknown := [name for name in rules.allow if name not in MODES and name not in met]:
        logger.warning("No failure mode is called %s, so allowing it changes nothing.", some(unknown))
    verdicts = sorted(verdicts, key=lambda verdict: str(verdict.path))
    accepted, rejected = [v for v in verdicts if not v.reasons], [v for v in verdicts if v.reasons]
    write_lists(filtered := Filtered(accepted, rejected, rules, output_root))
    return filtered

"""Scoring frames that are held in memory, as from a training loop."""

import copyreg
import hashlib
import multiprocessing
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness_agent import values
from harness_agent.api.tensors import Layout, ValueRange, rgb_frames, rgb_image
from harness_agent.arrays import Image, Spool
from harness_agent.case import Case
from harness_agent.errors import InputError, RolloutError
from harness_agent.evidence import EvidenceTree, Hashes
from harness_agent.files import digest, validate
from harness_agent.manifest import Manifest, load_manifest
from harness_agent.rollouts import Concat
from harness_agent.run_plan import load_run_plan
from harness_agent.settings import Options, PathName, checked
from harness_agent.store import Place

if TYPE_CHECKING:
    from harness_agent.clip import Clip
    from harness_agent.evaluator import Evaluator
    from harness_agent.running.workers import LocalWorker

copyreg.pickle(Spool, lambda spool: (Spool, (), None, (spool[n] for n in range(len(spool)))))  # type: ignore[arg-type,return-value]


@dataclass(frozen=True)
class _Job:
    case: Case
    clip: "Clip"
    initial: Image | None
    last_frames: list[int]
    digest: str
    fps: float


class Scorer:
    """Keeps the plan's models loaded from one call to the next, and writes no file.

    They live in a process of their own. So the caller's threads, RNGs, grad mode, autocast and logging are never
    touched, and none of them can move a score.
    """

    def __init__(
        self,
        manifest: PathName | None = None,
        *,
        assets_root: PathName | None = None,
        plan: PathName = "default",
        device: str | None = None,
        threads: int | None = None,
        timeout: float = 3600,
    ) -> None:
        from harness_agent.registry import load_skills
        from harness_agent.running.workers import LocalWorker, cores

        if multiprocessing.current_process().daemon:
            raise InputError("A Scorer starts a process, which a daemon such as a DataLoader's worker can't do.")
        self._manifest = load_manifest(Path(manifest), Path(assets_root) if assets_root else None) if manifest else None
        self._assets = self._manifest or Manifest(Path("case"), "", [], [Path(assets_root or ".").absolute()])
        run_plan, resources = load_run_plan(os.fspath(plan)), Options(device=device, timeout=timeout).resources()
        load_skills(run_plan)  # A mistake in the plan is better met here than in the worker.
        threads = checked("threads", threads, values.positive(int)) or cores()
        self._worker = LocalWorker(run_plan, resources.devices[0], threads, timeout, None)
        self._stop = weakref.finalize(self, _stop, self._worker, os.getpid())

    def score(
        self,
        frames: Any,
        fps: float,
        case: str | Case | Mapping[str, Any] | None = None,
        *,
        initial_image: Any = None,
        layout: Layout | None = None,
        value_range: ValueRange | None = None,
        chunk_frames: Sequence[int] = (),
    ) -> EvidenceTree:
        """The tree of one RGB video. Its score is `tree.root.score`; a video that can't be scored raises.

        `frames` is a NumPy array, a torch tensor or a list of frames. Any but uint8 needs `value_range`, and `layout`
        is needed where the shape doesn't tell. `case` is an id in the manifest, or a case's fields; without one, the
        video is scored as having no action. `chunk_frames` gives each chunk's frames, if they aren't equal.
        """
        from harness_agent.running.workers import Failure
        from harness_agent.video import clip_from_arrays

        if not self._stop.alive:
            raise InputError("This Scorer is closed.")
        rate, chosen, content = checked("fps", fps or 0, values.fps), self._case(case), hashlib.sha256()
        assert rate
        last_frames = validate(Concat, {"segment_frame_counts": list(chunk_frames)}, "chunk_frames").last_frames

        def hashed() -> Iterator[Image]:
            for frame in rgb_frames(frames, layout, value_range):
                content.update(frame.data)
                yield frame

        try:
            clip = clip_from_arrays(hashed(), rate)
        except RolloutError as error:
            raise InputError(f"The video {error}") from error
        if last_frames and (len(last_frames), last_frames[-1] + 1) != (max(len(chosen.chunks), 1), len(clip)):
            raise InputError(f"chunk_frames must share {len(clip)} frames among the case's {len(chosen.chunks)} chunks")
        job = _Job(
            chosen, clip, self._initial(chosen, initial_image, value_range), last_frames, content.hexdigest(), rate
        )
        tree = self._worker.submit(_score, job).result()
        if isinstance(tree, Failure) or tree.root.score is None:
            raise RolloutError(tree.reason if isinstance(tree, Failure) else tree.root.reasoning)
        return tree

    def _case(self, case: str | Case | Mapping[str, Any] | None) -> Case:
        if isinstance(case, str):
            if not self._manifest:
                raise InputError(f"The case {case!r} is an id, but this Scorer was given no manifest.")
            return self._manifest.select([case])[0]
        return case if isinstance(case, Case) else validate(Case, {"case_id": "frames", **(case or {})}, "case")

    def _initial(self, case: Case, given: Any, value_range: ValueRange | None) -> Image | None:
        from harness_agent.evaluator import initial_image_of

        if given is not None and not isinstance(given, str | os.PathLike):
            return rgb_image(given, value_range, "initial_image")
        path = self._assets.initial_image(case) if given is None else Path(given)
        return initial_image_of(case, path) if path else None

    def close(self) -> None:
        """Free the models. Leaving a `with` block, dropping the last reference and exiting do the same."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stop(worker: "LocalWorker", owner: int) -> None:
    if os.getpid() == owner:  # A forked DataLoader worker has a copy of the Scorer, but not its threads.
        worker.stop()


def _score(evaluator: "Evaluator", job: _Job) -> EvidenceTree:
    from harness_agent.evaluator import chunk_spans, facts_of

    exam, chunks = evaluator.set_exam(job.case), chunk_spans(job.clip, len(job.case.chunks), job.last_frames)
    root = evaluator.examine(exam, job.clip, job.initial, chunks)
    hashes = Hashes(
        video=job.digest,
        case=exam.case_plan.case_hash or "",
        plan=exam.plan_digest,
        exam=exam.digest,
        rollout=digest([job.digest, job.fps, job.last_frames]),
    )
    video = facts_of(job.clip, "", f"{job.fps:g} frames a second, from the caller", chunks)
    place = Place("memory", job.case.family, job.case.case_id)
    return evaluator.tree(exam, place, hashes, video, root, evaluator.models.versions)

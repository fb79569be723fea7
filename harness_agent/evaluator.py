"""Scoring one rollout, from its file to its Evidence Tree."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from harness_agent import graph
from harness_agent.arrays import Image, Span
from harness_agent.case import Case
from harness_agent.clip import Clip
from harness_agent.errors import HarnessError, InputError, RolloutError, describe
from harness_agent.evidence import EvidenceTree, Hashes, Root, VideoFacts
from harness_agent.files import digest, digest_files
from harness_agent.judge.client import Judge
from harness_agent.planning import CasePlan, as_read
from harness_agent.registry import load_skills, source_digest, version_of
from harness_agent.rollouts import Rollout
from harness_agent.run_plan import RunPlan
from harness_agent.scoring import score_root
from harness_agent.tools.models import Models
from harness_agent.tools.workbench import Workbench
from harness_agent.video import read_frames, read_image, read_video


@dataclass(frozen=True)
class Exam:
    """What every model's rollout of a case is put through."""

    case: Case
    case_plan: CasePlan
    initial_image: Path | None
    skill_versions: dict[str, str]
    digest: str


@dataclass(frozen=True)
class Scored:
    tree: EvidenceTree
    images: dict[str, bytes]
    """The JPEG of each frame that the tree cites, by its `image` path."""


class Evaluator:
    def __init__(self, plan: RunPlan, device: str = "auto", threads: int | None = None) -> None:
        self.plan = plan
        self.skills = load_skills(plan)
        self.models = Models(plan.tools, device, threads)
        self.judge = Judge(plan.judge, self.models) if plan.judge else None

    def set_exam(self, case: Case, initial_image: Path | None = None, given: CasePlan | None = None) -> Exam:
        shown = initial_image_of(case, initial_image) if self.judge and initial_image else None
        case_plan = graph.plan_case(self._setting(case), given, shown)
        versions = {choice.skill_id: version_of(self.skills[choice.skill_id]) for choice in case_plan.selected_skills}
        image = initial_image and digest_files([initial_image])
        contents = [case_plan, image, self.plan.digest, versions, source_digest("harness_agent")]
        return Exam(as_read(case, case_plan.reading), case_plan, initial_image, versions, digest(contents))

    def hashes(self, exam: Exam, rollout: Rollout) -> Hashes:
        try:
            video = rollout.digest()
            timing = [rollout.metadata().concat.last_frames, rollout.path.is_dir() and rollout.frame_rate()]
        except (HarnessError, OSError):  # `score` meets the same error, and reports it.
            video, timing = "", []
        case = exam.case_plan.case_hash or ""
        return Hashes(video=video, case=case, plan=self.plan.digest, exam=exam.digest, rollout=digest([video, timing]))

    def score(self, exam: Exam, rollout: Rollout) -> Scored:
        hashes = self.hashes(exam, rollout)
        try:
            clip, clock = decode(rollout)
            chunks = chunk_spans(clip, len(exam.case.chunks), rollout.metadata().concat.last_frames)
            initial = read_image(exam.initial_image) if exam.initial_image else None
        except (RolloutError, InputError, OSError) as error:
            return self.failed(exam, rollout, describe(error))
        root = self.examine(exam, clip, initial, chunks)
        width, height = clip.native_size
        facts = VideoFacts(
            path=rollout.name,
            width=width,
            height=height,
            frames=len(clip),
            duration=round(clip.duration, 3),
            clock=clock,
            chunks=np.round(chunks, 3).tolist(),
        )
        tree = self._tree(exam, rollout, hashes, facts, root)
        return Scored(tree, {leaf.image: _jpeg(clip.frames[leaf.index]) for leaf in tree.frames()})

    def examine(self, exam: Exam, clip: Clip, initial: Image | None = None, chunks: list[Span] | None = None) -> Root:
        self.models.versions.clear()
        chunks = chunks or chunk_spans(clip, len(exam.case.chunks))
        bench = Workbench(clip, clip.details[0] if initial is None else initial, chunks, self.models)
        return graph.examine(self._setting(exam.case), exam.case_plan, bench)

    def _setting(self, case: Case) -> graph.Setting:
        return graph.Setting(case, self.plan, self.skills, self.judge)

    def failed(self, exam: Exam, rollout: Rollout, error: str) -> Scored:
        self.models.versions.clear()
        root = Root(id="final", reasoning=error, confidence=0, has_action=exam.case.has_action, error=error, skills=[])
        facts = VideoFacts(path=rollout.name)
        return Scored(self._tree(exam, rollout, self.hashes(exam, rollout), facts, score_root(root, {})), {})

    def _tree(self, exam: Exam, rollout: Rollout, hashes: Hashes, video: VideoFacts, root: Root) -> EvidenceTree:
        judged = {"judge": self.plan.judge.identity} if self.plan.judge else {}
        return EvidenceTree(
            case_id=exam.case.case_id,
            model_id=rollout.model_id,
            family=exam.case.family,
            plan=self.plan.name,
            hashes=hashes,
            skill_versions=exam.skill_versions,
            model_versions=dict(sorted(self.models.versions.items())) | judged,
            verifier=self.plan.verifier,
            video=video,
            skipped_skills={skill.skill_id: skill.reason for skill in exam.case_plan.skipped_skills},
            root=root.model_copy(update={"basis": "judged" if judged else "measured"}),
        )


def initial_image_of(case: Case, path: Path) -> Image:
    try:
        return read_image(path)
    except RolloutError as error:
        raise InputError(f"case {case.case_id!r}: world.initial_observation.path: {error}") from error


def chunk_spans(clip: Clip, count: int, last_frames: list[int] | None = None) -> list[Span]:
    """When each chunk plays. A case without chunks is one span."""
    if count < 2 or not last_frames:
        return list(pairwise(np.linspace(0, clip.duration, max(count, 1) + 1).tolist()))
    if len(last_frames) != count:
        raise RolloutError(f"The metadata lists {len(last_frames)} segments, but the case has {count} chunks.")
    # In proportion, so that the metadata still serves after a change of frame rate.
    ends = [round(last * (len(clip) - 1) / max(last_frames[-1], 1)) for last in last_frames]
    return list(pairwise([0.0, *clip.stamps[ends].tolist()]))


def decode(rollout: Rollout) -> tuple[Clip, str]:
    files = rollout.files()
    if not rollout.path.is_dir():
        return read_video(files[0]), "the video's timestamps"
    fps, source = rollout.frame_rate()
    return read_frames(files, fps), f"{fps:g} frames a second, from {source}"


def _jpeg(frame: Image) -> bytes:
    return bytes(cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 82])[1])

"""Scoring one rollout, from its file to its Evidence Tree."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from harness_agent.arrays import Image, Span
from harness_agent.case import Case
from harness_agent.clip import Clip
from harness_agent.errors import InputError, RolloutError, describe
from harness_agent.evidence import Command, EvidenceTree, Hashes, QuestionNode, Root, Task, VideoFacts
from harness_agent.exam import JUDGE, Exam, code_of, exam_of
from harness_agent.files import digest, read_model, to_json, write_atomically
from harness_agent.judge.client import Judge
from harness_agent.planning import CasePlan
from harness_agent.playback import playable
from harness_agent.registry import load_skills
from harness_agent.rollouts import Rollout
from harness_agent.run_plan import RunPlan
from harness_agent.scoring import score_root
from harness_agent.store import Place, Scored
from harness_agent.tally import Setting, tally
from harness_agent.tools.models import Models
from harness_agent.tools.workbench import Workbench
from harness_agent.video import as_jpeg, read_frames, read_image, read_video

_KEPT_QUALITY = 82
"""Of the JPEGs that are kept with each tree."""


class Evaluator:
    def __init__(self, plan: RunPlan, device: str = "auto", threads: int | None = None) -> None:
        self.plan = plan
        self.skills = load_skills(plan)
        self.models = Models(plan.tools, device, threads)
        self.judge = Judge(plan.judge, self.models) if plan.judge else None

    def set_exam(
        self, case: Case, initial_image: Path | None = None, given: CasePlan | None = None, cache: Path | None = None
    ) -> Exam:
        """`cache` keeps case plans. A judge's are made afresh, from its own cached replies."""
        known = [case, given, self.plan.digest, code_of(self.skills)]
        kept = cache / f"{digest(known)}.json" if cache and not self.judge else None
        case_plan = None
        with suppress(InputError):  # Absent or damaged, it is made again.
            case_plan = read_model(CasePlan, kept) if kept else None
        if not case_plan or any(choice.skill_id not in self.skills for choice in case_plan.selected_skills):
            from harness_agent import graph  # LangGraph takes a second to import, and a rerun can do without.

            shown = initial_image_of(case, initial_image) if self.judge and initial_image else None
            case_plan = graph.plan_case(self._setting(case), given, shown)
            if kept and not any(choice.error for choice in case_plan.selected_skills):
                write_atomically(kept, to_json(case_plan))
        return exam_of(case, case_plan, initial_image, self.plan, self.skills)

    def score(
        self, exam: Exam, rollout: Rollout, hashes: Hashes | None = None, earlier: Scored | None = None
    ) -> Scored:
        """`earlier` is of the same video and case. Those of its answers that still hold are not worked out again."""
        hashes, place = hashes or exam.hashes(rollout), exam.place(rollout)
        held = _still_holding(earlier.tree, exam) if earlier else set()
        skills = earlier.tree.root.skills if earlier else []
        known = {question.id: question for skill in skills if skill.id in held for question in skill.questions}
        used = {tool for skill_id in held for tool in exam.skill_tools.get(skill_id, ())}
        versions = {
            tool: name for tool, name in (earlier.tree.model_versions if earlier else {}).items() if tool in used
        }
        if earlier and held == exam.skill_keys.keys() and (JUDGE in held or earlier.tree.root.basis == "measured"):
            root = tally(self._setting(exam.case), exam.case_plan, known)
            video = earlier.tree.video.model_copy(update={"path": rollout.name})
            tree = self.tree(exam, place, hashes, video, root, versions)
            return _filed(tree, place, earlier.files)
        try:
            clip, clock = decode(rollout)
            chunks = chunk_spans(clip, len(exam.case.chunks), rollout.metadata().concat.last_frames)
            initial = read_image(exam.initial_image) if exam.initial_image else None
        except (RolloutError, InputError, OSError) as error:
            return self.failed(exam, rollout, describe(error))
        root = self.examine(exam, clip, initial, chunks, known)
        video = facts_of(clip, rollout.name, clock, chunks)
        tree = self.tree(exam, place, hashes, video, root, versions | self.models.versions)
        suffix, playback = playable(rollout, clip)
        tree.video.playback = f"video{suffix}"
        cited = {leaf.index: leaf.image for leaf in tree.frames()}
        files = {Path(image).name: as_jpeg(clip.frames[index], _KEPT_QUALITY) for index, image in cited.items()}
        shown = {} if initial is None else {"initial.jpg": as_jpeg(initial, _KEPT_QUALITY)}
        return _filed(tree, place, files | shown | {tree.video.playback: playback})

    def examine(
        self,
        exam: Exam,
        clip: Clip,
        initial: Image | None = None,
        chunks: list[Span] | None = None,
        known: Mapping[str, QuestionNode] = {},
    ) -> Root:
        from harness_agent import graph

        self.models.versions.clear()
        chunks = chunks or chunk_spans(clip, len(exam.case.chunks))
        bench = Workbench(clip, clip.details[0] if initial is None else initial, chunks, self.models)
        return graph.examine(self._setting(exam.case), exam.case_plan, bench, known)

    def _setting(self, case: Case) -> Setting:
        return Setting(case, self.plan, self.skills, self.judge)

    def failed(self, exam: Exam, rollout: Rollout, error: str) -> Scored:
        root = Root(id="final", reasoning=error, confidence=0, has_action=exam.case.has_action, error=error, skills=[])
        video = VideoFacts(path=rollout.name)
        return Scored(self.tree(exam, exam.place(rollout), exam.hashes(rollout), video, score_root(root, {}), {}), {})

    def tree(
        self, exam: Exam, place: Place, hashes: Hashes, video: VideoFacts, root: Root, models: dict[str, str]
    ) -> EvidenceTree:
        judged = {"judge": self.plan.judge.identity} if self.plan.judge else {}
        commands = [
            Command(chunk_id=chunk.chunk_id, keys=[*chunk.keys], text=chunk.words) for chunk in exam.case.chunks
        ]
        return EvidenceTree(
            **place._asdict(),
            task=Task(action=exam.case.action.text, commands=commands),
            plan=self.plan.name,
            hashes=hashes,
            skill_versions=exam.skill_versions,
            model_versions=dict(sorted(models.items())) | judged,
            verifier=self.plan.verifier,
            video=video,
            skipped_skills={skill.skill_id: skill.reason for skill in exam.case_plan.skipped_skills},
            root=root.model_copy(update={"basis": "judged" if judged else "measured"}),
        )


def _still_holding(tree: EvidenceTree, exam: Exam) -> set[str]:
    """The skills whose measured answers in a tree are those that this exam would get, and the judge if its are."""
    sound = {JUDGE, *(skill.id for skill in tree.root.skills if skill.status != "error")}
    return {key for key, value in exam.skill_keys.items() if key in sound and tree.hashes.skills.get(key) == value}


def _filed(tree: EvidenceTree, place: Place, files: dict[str, bytes]) -> Scored:
    """Point a tree at the folder that its files will be saved in."""
    for leaf in tree.frames():
        leaf.image = f"{place.name}.frames/{Path(leaf.image).name}"
    tree.task.initial_image = f"{place.name}.frames/initial.jpg" if "initial.jpg" in files else None
    tree.video.playback = tree.video.playback and f"{place.name}.frames/{Path(tree.video.playback).name}"
    return Scored(tree, {Path(name).name: files[Path(name).name] for name in tree.files()})


def facts_of(clip: Clip, path: str, clock: str, chunks: list[Span]) -> VideoFacts:
    width, height = clip.native_size
    times = {"duration": round(clip.duration, 3), "chunks": np.round(chunks, 3).tolist()}
    return VideoFacts(path=path, width=width, height=height, frames=len(clip), clock=clock, **times)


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

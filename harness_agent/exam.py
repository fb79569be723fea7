"""What every model's rollout of a case is put through, and the hashes that say which stored answers still hold."""

from dataclasses import dataclass
from pathlib import Path

from harness_agent.case import Case
from harness_agent.errors import HarnessError
from harness_agent.evidence import Hashes
from harness_agent.files import digest, digest_files
from harness_agent.planning import CasePlan, as_read
from harness_agent.registry import Skills, version_of
from harness_agent.rollouts import Rollout
from harness_agent.run_plan import RunPlan
from harness_agent.sources import modules_under, source_digest
from harness_agent.store import Place

JUDGE = "(judge)"
"""Stands among the skills' keys for the judge's answers. Measurements choose its frames, so it depends on them all."""
ENGINE = "harness_agent.evaluator"
_TOOL_MODULES = {
    "flow": "harness_agent.tools.workbench",
    "features": "harness_agent.tools.features",
    "detection": "harness_agent.tools.detectors",
}
"""A skill depends on one of the plan's tools if it imports this. The flow's rate matters to every skill."""


@dataclass(frozen=True)
class Exam:
    case: Case
    case_plan: CasePlan
    initial_image: Path | None
    skill_versions: dict[str, str]
    skill_keys: dict[str, str]
    skill_tools: dict[str, list[str]]
    plan_digest: str
    case_digest: str
    """Of the case as it was read, with its image."""
    digest: str

    def place(self, rollout: Rollout) -> Place:
        return Place(rollout.model_id, self.case.family, self.case.case_id, rollout.sample)

    def hashes(self, rollout: Rollout) -> Hashes:
        try:
            video = rollout.digest()
            timing = [rollout.metadata().concat.last_frames, rollout.path.is_dir() and rollout.frame_rate()]
        except (HarnessError, OSError):  # Decoding meets the same error, and reports it.
            video, timing = "", []
        return Hashes(
            video=video,
            case=self.case_plan.case_hash or "",
            plan=self.plan_digest,
            exam=self.digest,
            rollout=digest([video, timing]),
            sitting=digest([video, timing, self.case_digest]),
            engine=source_digest(ENGINE),
            skills=self.skill_keys,
        )


def code_of(skills: Skills) -> dict[str, str]:
    """The version of the engine, and of each skill."""
    return {"harnesseval": source_digest(ENGINE)} | {skill_id: version_of(skill) for skill_id, skill in skills.items()}


def exam_of(case: Case, case_plan: CasePlan, initial_image: Path | None, plan: RunPlan, skills: Skills) -> Exam:
    versions, keys, tools = {}, {}, {}
    for choice in case_plan.selected_skills:
        skill_id, skill = choice.skill_id, skills[choice.skill_id]
        versions[skill_id] = version_of(skill)
        imported = modules_under(type(skill).__module__)
        tools[skill_id] = [name for name, module in _TOOL_MODULES.items() if module in imported]
        settings = [skill.params, [plan.content["tools"][name] for name in tools[skill_id]], plan.verifier]
        keys[skill_id] = digest([versions[skill_id], choice.questions, settings, source_digest(ENGINE)])[:16]
    if plan.judge:
        keys[JUDGE] = digest([keys, case_plan, plan.judge.identity, plan.judge.reliability])[:16]
    read, image = as_read(case, case_plan.reading), initial_image and digest_files([initial_image])
    whole = digest([case_plan, image, plan.digest, keys])
    return Exam(read, case_plan, initial_image, versions, keys, tools, plan.digest, digest([read, image]), whole)

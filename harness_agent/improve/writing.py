"""Proposing with a judge: it writes a new skill as data, from a gap and what its examples measure."""

from collections.abc import Sequence

from harness_agent.errors import InputError
from harness_agent.failure_modes import MODES
from harness_agent.improve.gaps import Gap
from harness_agent.improve.marks import Examples
from harness_agent.improve.measurements import MEASURES, STATISTICS
from harness_agent.improve.recipe import Draft, Recipe, skill_of
from harness_agent.judge.client import Judge, as_data
from harness_agent.library import Changes
from harness_agent.registry import check_id, list_skills
from harness_agent.run_plan import RunPlan
from harness_agent.skill import Params

_TASK = (
    "You write a skill for a program that scores generated videos, to close a gap in what it checks. A skill is a few "
    "questions. Each takes one statistic of one listed measurement, and turns it into an answer from 0 (wrong) to 1 "
    "(right). Its score is halfway between the weighted mean of its answers and the worst one. A core skill checks "
    "that the action was carried out; an observation skill checks how the video looks. The examples give each "
    f"measurement's {', '.join(STATISTICS)} values, in that order. Choose thresholds with room for other scenes: the "
    "skill is kept only if it does better on examples that you haven't seen, and leaves right videos alone. A fault "
    "must cost at least a fifth of the score, and more when it is stronger. Name a fault from the list if one fits."
)
_SHOWN_CASES = 8
_SCALES = (1, 0.5, 2)


def write_skill(judge: Judge, plan: RunPlan, gap: Gap, examples: Examples, refused: Sequence[object]) -> Recipe:
    """`refused` has the earlier proposals for this gap, and why each was turned down."""
    actions = [[case.action.text, *(chunk.words for chunk in case.chunks)] for case in gap.cases[:_SHOWN_CASES]]
    parts = [
        f"Gap: {as_data({'kind': gap.kind, 'description': gap.description, 'actions': actions})}",
        f"Measurements: {as_data({name: measure.meaning for name, measure in MEASURES.items()})}",
        f"Faults: {as_data(list(MODES))}",
        f"Examples: {as_data(examples.profiles())}",
        f"Turned down before: {as_data(refused)}",
    ]
    catches = [gap.drill.fault] if gap.drill and gap.drill.fault else []

    def recipe(draft: Draft) -> Recipe:
        return Recipe(**dict(draft), catches=catches)

    def check(draft: Draft) -> None:
        try:
            check_id(draft.name)
        except InputError as error:
            raise ValueError(str(error)) from error
        if any(each.skill_id == draft.name for each in list_skills(plan)):
            raise ValueError(f"there is a skill {draft.name!r} already")
        skill = skill_of(recipe(draft).model_dump())(Params())
        if gap.cases and not any(skill.applies(case).role == "core" for case in gap.cases):
            raise ValueError("it is the core skill of none of the gap's cases")

    return recipe(judge.ask(_TASK, parts, Draft, 2500, check))


def variants(recipe: Recipe) -> list[Changes]:
    """As it was written, and with each question's slope twice and half as steep."""
    found = []
    for scale in _SCALES:
        data = recipe.model_dump(mode="json")
        for check in data["questions"] if scale != 1 else ():
            check["zero_at"] = float(f"{check['one_at'] + (check['zero_at'] - check['one_at']) * scale:.4g}")
        found.append(Changes(recipes={recipe.name: data}))
    return found

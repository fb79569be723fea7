"""Finding installed skills through the `harnesseval.skills` entry points."""

import logging
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_args

from harness_agent.errors import InputError, describe
from harness_agent.files import validate
from harness_agent.run_plan import RunPlan
from harness_agent.skill import Params, Skill
from harness_agent.sources import source_digest

GROUP = "harnesseval.skills"
BUILT_IN = "harnesseval_skills."
Skills = dict[str, Skill[Any]]
logger = logging.getLogger(__name__)


@cache
def installed_skills() -> dict[str, type[Skill[Any]]]:
    """Every skill that loads. One that is broken, or takes another's id, is named and left out."""
    found: dict[str, type[Skill[Any]]] = {}
    built_in_first = sorted(entry_points(group=GROUP), key=lambda e: (not e.module.startswith(BUILT_IN), e.name))
    for entry in built_in_first:
        try:
            if entry.name in found:
                raise TypeError(f"the id is taken by {found[entry.name].__module__}")
            skill = entry.load()
            if not (isinstance(skill, type) and issubclass(skill, Skill)):
                raise TypeError("it is not a subclass of harness_agent.skill.Skill")
            found[entry.name] = skill
        except Exception as error:
            logger.warning("Skill %s (%s) is left out: %s", entry.name, entry.value, describe(error))
    return found


def skill_class(skill_id: str, named_by: str) -> type[Skill[Any]]:
    if skill_id not in installed_skills():
        raise InputError(f"{named_by}: no skill {skill_id!r} is installed; there are {', '.join(installed_skills())}")
    return installed_skills()[skill_id]


def load_skills(plan: RunPlan) -> Skills:
    """Every installed skill, with the plan's thresholds."""
    for skill_id in plan.skills:
        skill_class(skill_id, f"plan {plan.name}")
    return {
        skill_id: skill(validate(params_of(skill), plan.settings(skill_id).params, f"plan {plan.name}: {skill_id}"))
        for skill_id, skill in installed_skills().items()
    }


def params_of(skill: type[Skill[Any]]) -> type[Params]:
    """The `YourParams` of `Skill[YourParams]`."""
    arguments = (
        arg for parent in skill.__mro__ for base in vars(parent).get("__orig_bases__", ()) for arg in get_args(base)
    )
    return next((arg for arg in arguments if isinstance(arg, type) and issubclass(arg, Params)), Params)


def version_of(skill: Skill[Any]) -> str:
    """The stated version and a hash of the code, so that an edit is never answered from stored results."""
    return f"{skill.version}+{source_digest(type(skill).__module__)}"

"""Finding skills: installed ones through the `harnesseval.skills` entry points, and those of a plan's library."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from harness_agent.errors import InputError, describe
from harness_agent.files import validate
from harness_agent.run_plan import RunPlan
from harness_agent.scoring import Formula
from harness_agent.skill import Params, Skill
from harness_agent.sources import source_digest
from harness_agent.taxonomy import snake_case

GROUP = "harnesseval.skills"
BUILT_IN = "harnesseval_skills."
RECIPES = "harness_agent.improve.recipe"
"""Imported by name, so that the tools which it uses don't count as the engine's code."""
Skills = dict[str, Skill[Any]]
SkillClass = type[Skill[Any]]
logger = logging.getLogger(__name__)
_RESERVED = ("final", "longer_clip")
"""They stand beside skills' ids in trees and tables."""


@dataclass(frozen=True)
class Listed:
    skill_id: str
    kind: Literal["built-in", "plugin", "library"]
    origin: str
    skill: SkillClass | None = None
    problem: str = ""
    """Why it is left out."""


@cache
def _installed() -> list[Listed]:
    listed: list[Listed] = []
    for entry in sorted(entry_points(group=GROUP), key=lambda e: (not e.module.startswith(BUILT_IN), e.name, e.value)):
        listed.append(_load(entry, {each.skill_id: each.origin for each in listed if each.skill}))
    return listed


def _load(entry: EntryPoint, taken: dict[str, str]) -> Listed:
    skill_id, package = snake_case(entry.name), f"{entry.dist.name} {entry.dist.version}, " if entry.dist else ""
    found = Listed(skill_id, "built-in" if entry.module.startswith(BUILT_IN) else "plugin", f"{package}{entry.value}")
    try:
        if skill_id in taken:
            raise InputError(f"the id is taken by {taken[skill_id]}")
        check_id(skill_id)
        return replace(found, skill=checked_class(entry.load()))
    except (Exception, SystemExit) as error:
        return replace(found, problem=describe(error))


def check_id(skill_id: str) -> None:
    if skill_id in _RESERVED:
        raise InputError(f"the id {skill_id!r} is reserved")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", skill_id):
        raise InputError(f"{skill_id!r} can't be an id: use up to 64 of a-z, 0-9 and _, starting with no _")


def checked_class(skill: object) -> SkillClass:
    """A skill that can be made with its own defaults. Anything else raises."""
    if not (isinstance(skill, type) and issubclass(skill, Skill)):
        raise InputError("it is not a subclass of harness_agent.skill.Skill")
    if skill.decompose is Skill.decompose:
        raise InputError("it has no decompose(case)")
    if not (isinstance(skill.catches, tuple | list) and all(isinstance(name, str) for name in skill.catches)):
        raise InputError('its `catches` is not a tuple of names, such as ("flicker",)')
    # Pydantic takes a default on trust, unless it is passed in.
    fields = params_of(skill).model_fields.items()
    defaults = {name: field.get_default(call_default_factory=True) for name, field in fields if not field.is_required()}
    skill(validate(params_of(skill), defaults, "the defaults of its Params"))
    return skill


@cache
def installed_skills() -> dict[str, SkillClass]:
    """Every skill that loads. One that is broken, or takes another's id, is named and left out."""
    for each in _installed():
        if each.problem:
            logger.warning("Skill %s (%s) is left out: %s", each.skill_id, each.origin, each.problem)
    return {each.skill_id: each.skill for each in _installed() if each.skill}


def list_skills(plan: RunPlan | None = None) -> list[Listed]:
    """Those that are left out too."""
    listed = list(_installed())
    if not (plan and plan.library):
        return listed
    taken, origin = {each.skill_id: each.origin for each in listed if each.skill}, f"version {plan.library.version}"
    for skill_id, recipe in plan.library.recipes.items():
        try:
            if skill_id in taken:
                raise InputError(f"the id is taken by {taken[skill_id]}")
            listed.append(Listed(skill_id, "library", origin, resolve_name(f"{RECIPES}:skill_of")(recipe)))
        except InputError as error:
            listed.append(Listed(skill_id, "library", origin, problem=str(error)))
    return listed


def skill_class(skill_id: str, named_by: str, plan: RunPlan | None = None) -> SkillClass:
    listed = list_skills(plan)
    same_id = [each for each in listed if each.skill_id == skill_id]
    if skill := next((each.skill for each in same_id if each.skill), None):
        return skill
    if same_id:
        raise InputError(f"{named_by}: the skill {skill_id} ({same_id[0].origin}) is broken: {same_id[0].problem}")
    known = ", ".join(each.skill_id for each in listed if each.skill)
    raise InputError(f"{named_by}: no skill {skill_id!r} is installed; there are {known}")


def formula_of(skill_id: str, named_by: str) -> Formula:
    """`score` depends on nothing but its argument, so it needs no parameters."""
    return object.__new__(skill_class(skill_id, f"{named_by}: a score needs its skill's own formula")).score


def load_skills(plan: RunPlan) -> Skills:
    """Every installed skill and every skill of the plan's library, with the plan's thresholds."""
    classes, named_by, skills = dict(installed_skills()), f"plan {plan.name}", {}
    for each in list_skills(plan):
        if each.kind == "library":
            if not each.skill:  # The plan asks for it, so no score may be given without it.
                raise InputError(f"{named_by}: the library's skill {each.skill_id} can't be used: {each.problem}")
            classes[each.skill_id] = each.skill
    for skill_id in plan.skills.keys() - classes.keys():
        skill_class(skill_id, named_by)
    for skill_id, skill in classes.items():
        params = validate(params_of(skill), plan.settings(skill_id).params, f"{named_by}: {skill_id}")
        try:
            skills[skill_id] = skill(params)
        except Exception as error:
            raise InputError(f"{named_by}: {skill_id} refuses its params: {describe(error)}") from error
    return skills


def params_of(skill: SkillClass) -> type[Params]:
    """The `YourParams` of `Skill[YourParams]`."""
    arguments = (
        arg for parent in skill.__mro__ for base in vars(parent).get("__orig_bases__", ()) for arg in get_args(base)
    )
    return next((arg for arg in arguments if isinstance(arg, type) and issubclass(arg, Params)), Params)


def version_of(skill: Skill[Any]) -> str:
    """The stated version and a hash of the code, so that an edit is never answered from stored results."""
    return f"{skill.version}+{source_digest(type(skill).__module__)}"

"""The commands for writing skills, and for improving them."""

import inspect
import shlex
from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_agent.cli import display, given
from harness_agent.errors import InputError
from harness_agent.library import Changes, Library
from harness_agent.registry import Listed, list_skills
from harness_agent.run_plan import RunPlan, load_run_plan

if TYPE_CHECKING:
    from harness_agent.improve.record import Decision


def show(args: Namespace) -> int:
    plan, library = load_run_plan(args.plan), args.library and Library(args.library)
    versions = [library.version(number) for number in library.numbers()] if library else []
    if library and not versions:
        raise InputError(f"{args.library} holds no version of a skill library")
    if versions and not plan.library:
        plan = plan.changed(versions[-1].changes, versions[-1].version)
    listed = list_skills(plan)
    rows = [_row(each, plan) for each in listed]
    display.table({title: [row[n] for row in rows] for n, title in enumerate(("Skill", "From", "State", "Checks"))})
    for version in versions:
        made = (Changes.model_validate(each["changes"]) for each in version.evidence)
        display.say(f"Version {version.version} ({version.digest}): {'; '.join(_changes(each, {}) for each in made)}")
    problems = [f"{each.skill_id} ({each.origin}) is left out: {each.problem}" for each in listed if each.problem]
    return display.outcome(problems)


def _row(listed: Listed, plan: RunPlan) -> tuple[str, str, str, str]:
    origin = listed.kind if listed.kind == "built-in" else f"{listed.kind}: {listed.origin.partition(',')[0]}"
    if not listed.skill:
        return listed.skill_id, origin, "LEFT OUT", listed.problem
    settings = plan.settings(listed.skill_id)
    state = "off" if not settings.enabled else "on" if settings == type(settings)() else "tuned"
    return listed.skill_id, origin, state, inspect.cleandoc(listed.skill.__doc__ or "").partition("\n")[0]


def new(args: Namespace) -> int:
    from harness_agent.scaffold import new_skill

    skill_id, package, path = new_skill(args.name, args.output_root)
    display.say(f"Wrote the skill {skill_id} to {path}. To install it:")
    display.say(f"  python -m pip install --editable {shlex.quote(str(package.absolute()))}")
    return 0


def improve(args: Namespace) -> int:
    from harness_agent.improve import loop, record
    from harness_agent.runs import Run

    if bool(args.results) != bool(args.manifest) or (args.results and not args.ratings):
        raise InputError("--results and --manifest go together, and with --ratings")
    run = Run(args.path or args.run_root)
    plan = load_run_plan(args.plan) if args.plan else loop.plan_of(run)
    library = Library(args.library or (plan.library and plan.library.path) or run.path / "skill-library")
    request = loop.Request(
        run=run,
        plan=plan,
        library=library,
        judge=replace(given.options(args), plan="default").run_plan(library.path).judge,
        audit=args.audit or next(run.path.glob("audit.json"), None),
        ratings=args.ratings,
        videos=given.inputs(args)[::2] if args.results else None,
        only_skill=args.skill,
        max_gaps=args.max_gaps,
        held_out_worlds=args.worlds,
    )
    with display.stages() as advance:
        done = loop.improve(request, given.resources(args), advance)
    for each in done.decisions:
        _decision(each)
    found = "Every gap and decision is in" if done.decisions else "No gap was found. The round is recorded in"
    display.say(f"{found} {record.round_path(library, done.round)}")
    if done.version:
        display.say(f"Saved version {done.version}. To score with it: --plan {library.plan_path(done.version)}")
    else:
        display.say("Nothing was admitted, so there is no new version.")
    return display.outcome([f"{each.subject}: {each.reason}" for each in done.decisions if each.verdict == "error"])


def _decision(made: "Decision") -> None:
    display.say(f"Gap ({made.kind}): {made.gap}")
    if made.changes:
        display.say(f"  Proposed by {made.proposed_by}: {_changes(made.changes, made.replaces)}")
    display.say(f"  {made.verdict.capitalize()}. {made.reason}")


def _changes(changes: Changes, before: dict[str, float]) -> str:
    was = {key: f" (was {value:g})" for key, value in before.items()}
    settings = [f"{key} = {value:g}{was.get(key, '')}" for key, value in changes.settings.items()]
    return ", ".join([*settings, *(f"a new skill, {skill_id}" for skill_id in changes.recipes)])

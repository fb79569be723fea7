"""The commands that make cases, check them, and run a model on them."""

from argparse import Namespace
from dataclasses import fields

from harness_agent.cases.recipe import Recipe
from harness_agent.cli import display, given
from harness_agent.errors import InputError
from harness_agent.manifest import load_manifest
from harness_agent.taxonomy import LEADERBOARD_COLUMNS


def build(args: Namespace) -> int:
    from harness_agent.cases.build import TRUE_ROLLOUTS, build_cases

    recipe = Recipe(**{field.name: getattr(args, field.name) for field in fields(Recipe)})
    with display.progress("Building") as advance:
        built = build_cases(args.output_root, recipe, given.options(args), advance)
    scenes = sorted({scene for scene, _ in built.coverage})
    counts = {name.split("_")[0]: [built.coverage[scene, name] for scene in scenes] for name in LEADERBOARD_COLUMNS}
    counts["all"] = [sum(row) for row in zip(*counts.values(), strict=True)]
    display.table({"scene": [*scenes, "all"]} | {name: [*map(str, [*row, sum(row)])] for name, row in counts.items()})
    display.say(f"Wrote {display.count(built.coverage.total(), 'case')} to {built.manifest}")
    if args.rollouts:
        display.say(f"To score their true rollouts, give eval --results {args.output_root / TRUE_ROLLOUTS.parent}")
    return display.outcome(built.problems)


def check(args: Namespace) -> int:
    from harness_agent.cases.check import check_cases
    from harness_agent.cases.folder import MANIFEST

    if bool(args.path) == bool(args.manifest):
        raise InputError("name one manifest, bare or with --manifest")
    path = args.path or args.manifest
    manifest = load_manifest(path / MANIFEST if path.is_dir() else path, args.assets_root)
    with display.progress("Checking") as advance:
        checked = check_cases(manifest, manifest.select(args.case_id, args.limit), given.options(args), advance)
    for flaw in checked.flaws:
        display.say(f"{flaw.case_id}: {flaw.kind}: {flaw.reason}")
    for doubt in checked.unchecked[: None if args.case_id else 10]:
        display.say(f"Not checked in {doubt.case_id}: {doubt.reason}")
    if not args.case_id and len(checked.unchecked) > 10:
        display.say(f"{len(checked.unchecked) - 10} more things were not checked; --case-id shows a case's own.")
    flawed = len({flaw.case_id for flaw in checked.flaws})
    advice = " eval still runs them." * bool(flawed)
    display.say(f"Found a flaw in {flawed} of {display.count(checked.cases, 'case')}.{advice}")
    return int(bool(flawed))


def generate(args: Namespace) -> int:
    from harness_agent.generation.run import generate_videos

    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    with display.progress("Generating") as advance:
        done = generate_videos(args.adapter, args.model, args.model_id, manifest, cases, args.output_root, advance)
    counts = (
        f"Generated {display.count(len(done.made), 'video')} and reused {len(done.skipped)}; {len(done.failed)} failed"
    )
    display.say(f"{counts}. Videos are in {args.output_root}")
    return display.outcome([f"{case_id}: {reason}" for case_id, reason in done.failed.items()])

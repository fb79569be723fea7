"""The commands that set scores against other scores, and against people's ratings."""

import logging
import shlex
from argparse import Namespace

from harness_agent.cli import display
from harness_agent.errors import InputError
from harness_agent.files import to_json, write_atomically
from harness_agent.rankings import comparison
from harness_agent.rankings.comparison import CaseChange, ModelComparison
from harness_agent.rating import agreement, pairs, ratings
from harness_agent.tables import figure, span

_SHOWN = 5
logger = logging.getLogger(__name__)


def compare(args: Namespace) -> int:
    tolerance = comparison.TOLERANCE if args.tolerance is None else args.tolerance
    found = comparison.compare(args.a, args.b, args.run_root, args.model_id, tolerance)
    if args.json:
        write_atomically(args.json, to_json(found))
    for model in found.models:
        display.say(f"A: {_title(found.a, model.model_a)}")
        display.say(f"B: {_title(found.b, model.model_b)}")
        _changes(model)
    for doubt in found.unjudged + found.failures * (not args.fail_on_regression):
        logger.warning("%s", doubt)
    if not args.fail_on_regression:
        return 0
    passed = "Passed, except for what can't be judged." if found.unjudged else "Passed: no regression was found."
    return display.outcome(found.failures, passed)


def _title(source: str, model_id: str) -> str:
    return source if model_id in source else f"{model_id} in {source}"


def _changes(model: ModelComparison) -> None:
    if model.overall:
        changes = [model.overall, *model.families, *sorted(model.skills, key=lambda change: change.change)]
        columns = {
            "Score": [change.name for change in changes],
            "A": [figure(change.a) for change in changes],
            "B": [figure(change.b) for change in changes],
            "Change": [f"{change.change:+.3f}" for change in changes],
            "95% interval": [span(change.interval, "+.2f") if change.interval else "" for change in changes],
            "Up/down/of": [f"{change.cases_better}/{change.cases_worse}/{change.cases}" for change in changes],
            "Verdict": [change.verdict.replace("_", " ") for change in changes],
        }
        for spare in ("Up/down/of", "A"):
            columns |= {} if display.fits(columns) else {spare: []}
        display.table(columns)
    _cases("Worse", [case for case in model.cases if case.change < 0])
    _cases("Better", [case for case in reversed(model.cases) if case.change > 0])
    for note in model.notes:
        display.say(note)


def _cases(title: str, cases: list[CaseChange]) -> None:
    def why(case: CaseChange) -> str:
        moved = [f"{skill_id} {move:+.2f}" for skill_id, move in case.skills.items() if move * case.change > 0]
        label, faults = ("new", case.new_faults) if case.change < 0 else ("mended", case.mended_faults)
        return "; ".join(moved[:1] + [f"{label}: {', '.join(faults[:2])}"] * bool(faults))

    if shown := cases[:_SHOWN]:
        display.table(
            {
                title + f" ({_SHOWN} of {len(cases)})" * (len(cases) > _SHOWN): [case.case_id for case in shown],
                "A": [figure(case.a) for case in shown],
                "B": [figure(case.b) for case in shown],
                "Why": [why(case) for case in shown],
            }
        )


def export_pairs(args: Namespace) -> int:
    run_root = args.path or args.run_root
    export = pairs.export_pairs(run_root, args.output_root, args.pairs, args.model_id, args.seed)
    written = display.count(export.pairs, "pair")
    display.say(f"Wrote {written}. Send the raters all of {args.output_root}; they open {export.page.name}.")
    display.say(f"The key is {export.key}. Keep it from them.")
    display.say(f"Then run: harnesseval agree report --run-root {shlex.quote(str(run_root))} RATINGS.csv ...")
    return 0


def report_agreement(args: Namespace) -> int:
    run_root, *files = [args.run_root, *args.ratings] if args.run_root else args.ratings
    if not files:
        raise InputError("name the run and the ratings, as in: agree report --run-root RUN RATINGS.csv")
    found = agreement.agreement(run_root, ratings.read_ratings(run_root, files))
    if args.json:
        write_atomically(args.json, to_json(found))
    display.say(
        f"Raters: {found.raters}. Pairs: {found.pairs}. Ratings: {found.ratings}, with {found.tie_ratings} ties."
    )
    rates = [found.final, *found.skills, found.baseline, *filter(None, [found.between_raters])]
    display.table(
        {
            "Measure": [rate.name for rate in rates],
            "Agrees": [f"{rate.agreement:.0%}" for rate in rates],
            "95% interval": [span(rate.interval, ".0%") for rate in rates],
            "Pairs": [str(rate.pairs) for rate in rates],
            "Equal scores": [str(rate.equal_scores) for rate in rates],
        }
    )
    display.say("Chance is 50%. Equal scores earn half, and the raters' ties are left out.")
    if shown := found.disagreements[:_SHOWN]:
        sides = [sorted(_sides(rated), key=lambda side: -side[0]) for rated in shown]
        display.table(
            {
                f"Disagreements ({len(shown)} of {len(found.disagreements)})": [rated.pair.case_id for rated in shown],
                "Raters prefer": [liked[1] for liked, _ in sides],
                "The score prefers": [other[1] for _, other in sides],
                "Votes": [f"{liked[0]} to {other[0]}" for liked, other in sides],
            }
        )
    for note in found.notes:
        display.say(note)
    return display.outcome([f"Left out: {reason}" for reason in found.left_out])


def _sides(rated: agreement.RatedPair) -> list[tuple[int, str]]:
    a, b = rated.scores[agreement.FINAL]
    return [(rated.votes_a, f"{rated.pair.a.model_id} {a:.2f}"), (rated.votes_b, f"{rated.pair.b.model_id} {b:.2f}")]

"""`harnesseval report`, `show`, `filter` and `schema`."""

import webbrowser
from argparse import Namespace
from collections import Counter

from harness_agent import api
from harness_agent.cli import display, given, tree_view
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree
from harness_agent.files import read_model, to_json
from harness_agent.runs import Run


def report(args: Namespace) -> int:
    index = Run(args.path or args.run_root).report()
    display.say(f"The report is {index}")
    if args.open and not webbrowser.open(index.resolve().as_uri()):
        return display.outcome(["No browser could be started; open the file by hand."])
    return 0


def show(args: Namespace) -> int:
    if args.path and args.path.is_file():
        if not args.path.name.lower().endswith(".json") or args.path.name.endswith(".scores.json"):
            raise InputError(f"{args.path} is not a tree; give an .evidence.json file, or a run's folder")
        tree = read_model(EvidenceTree, args.path)
    else:
        tree = Run(args.path or args.run_root).tree(args.model_id, args.case_id)
    tree_view.evidence(tree, args.all)
    return int(tree.root.score is None)


def filter_videos(args: Namespace) -> int:
    min_answer = api.Rules.min_answer if args.min_answer is None else args.min_answer
    with display.progress("Scoring") as advance:
        filtered = api.filter_videos(
            args.path or Run(args.run_root),
            args.output_root,
            rules=api.Rules(args.min_score, min_answer, args.allow),
            results=args.results,
            fps=args.fps,
            options=given.options(args),
            progress=advance,
        )
    causes = Counter(verdict.reasons[0].name for verdict in filtered.rejected)
    why = ", ".join(f"{count} {name}" for name, count in causes.most_common())
    display.say(f"Accepted {len(filtered.accepted)} and rejected {len(filtered.rejected)}{f': {why}' * bool(why)}.")
    display.say(f"The lists are accepted.csv, rejected.csv and their .json twins, in {filtered.output_root}")
    return display.outcome([f"{verdict.path}: {verdict.reasons[0].reason}" for verdict in filtered.unscored])


def schema(args: Namespace) -> int:
    print(to_json(api.json_schema(args.name)), end="")
    return 0

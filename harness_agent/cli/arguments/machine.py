"""The commands for setting up: a machine, a job array, or an editor."""

from pathlib import Path

from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    fetch = commands.add("fetch", "machine:fetch", "Download a plan's weights, so that later commands work offline.")
    options.add_plan(fetch)
    fetch.add_argument("--judge", metavar="hf:NAME", help="also a model that is to run in process")
    options.add_embedders(fetch, "or the preset default or paper, to fetch for video-llm; repeatable")

    doctor = commands.add("doctor", "machine:doctor", "Check the devices, weights, plugins and judge.")
    options.add_plan(doctor)
    options.add_device(doctor)
    options.add_judge(doctor, budget=False)

    merge = commands.add("merge", "scoring:merge", "Gather shards or other runs of one plan into one leaderboard.")
    merge.add_argument("runs", type=Path, nargs="*", metavar="RUN", help="run folders, which are left as they are")
    merge.add_argument("--run-root", type=Path, required=True, metavar="DIR", help="a new or existing run to add to")

    schema = commands.add("schema", "findings:schema", "Print the JSON Schema of one of our files.")
    schema.add_argument("name", choices=["manifest", "plan", "case-plan", "tree"], help="plan is that of --plan")

"""The commands that get a machine ready."""

from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    fetch = commands.add("fetch", "machine:fetch", "Download a plan's weights, so that later commands work offline.")
    options.add_plan(fetch)
    fetch.add_argument("--judge", default="none", metavar="hf:NAME", help="also a model that is to run in process")

    doctor = commands.add("doctor", "machine:doctor", "Check the devices, weights, plugins and judge.")
    options.add_plan(doctor)
    options.add_device(doctor)
    options.add_judge(doctor, budget=False)

"""The commands that make cases, check and plan them, and run a model on them."""

from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options


def register(commands: options.Commands) -> None:
    cases = commands.group("cases", "Build cases, and check that they can be judged.")
    build = cases.add("build", "cases:build", "Write a balanced manifest, with an initial image for each case.")
    options.add_output(build, "where manifest.json and the images are written")
    options.add_seed(build, "the cases")
    add = build.add_argument
    add("--count", type=values.positive(int), metavar="N", help="default: one a scene and family, or one a photograph")
    add("--family", dest="families", action="append", default=[], metavar="NAME", help="only this family; repeatable")
    add("--scene", dest="scenes", action="append", default=[], metavar="NAME", help="only this scene; repeatable")
    add("--taxonomy", type=Path, metavar="FILE", help="your own copy of scenes.toml")
    add("--rollouts", action="store_true", help="also render each case's true rollout, into rollouts/simulator")
    add = build.add_argument_group("photographs", "Without these, the simulator renders the images.").add_argument
    add("--images", type=Path, metavar="DIR", help="build on the photographs in this folder")
    add("--image-model", metavar="MODEL", help="ask this image model for each; its key is HARNESSEVAL_IMAGE_KEY")
    add("--image-url", type=values.url, metavar="URL", help="an OpenAI-compatible endpoint; default: OpenAI's")
    add("--image-size", metavar="WxH", help="default: the endpoint's")

    check = cases.add("check", "cases:check", "Find the cases that can't be judged, and say why. eval still runs them.")
    check.add_argument("path", type=Path, nargs="?", metavar="MANIFEST", help="or its folder; in place of --manifest")
    options.add_cases(check, required=False)
    for command in (build, check):
        options.add_plan(command)
        options.add_device(command)
        options.add_judge(command)

    plan = commands.add("plan", "scoring:plan", "Write each case's skills and questions, without looking at any video.")
    options.add_cases(plan, required=True)
    options.add_output(plan, "where case plans are written")
    options.add_plan(plan)
    options.add_judge(plan)

    generate = commands.add("generate", "cases:generate", "Run a world model on each case, through its adapter.")
    add = generate.add_argument
    add("--adapter", type=Path, required=True, metavar="FILE", help="says how to run the model")
    add("--model", required=True, metavar="PATH", help="its weights or name, which the adapter is given as {model}")
    add("--model-id", required=True, metavar="ID", help="its name in folders and leaderboards")
    options.add_output(generate, "what eval then takes as --results")
    options.add_cases(generate, required=True)

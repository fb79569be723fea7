"""The commands that evaluate models that understand video."""

import argparse
from pathlib import Path

from harness_agent import values
from harness_agent.cli.arguments import options
from harness_agent.video_llm import CONTEXTS

_COUNT = values.positive(int)


def _add_shared(command: argparse.ArgumentParser, name: str, frames: str, embedders: str) -> None:
    add = command.add_argument
    add("--run-root", type=Path, default=Path("runs", name), metavar="DIR", help="for results; default: %(default)s")
    add("--benchmark", metavar="NAME|FILE", help="a benchmark's config; the built-in ones are recognised without it")
    add("--videos", type=Path, metavar="DIR", help="searched at any depth; default: the items' own folder")
    add("--limit", type=_COUNT, metavar="N", help="only the first N items")
    options.add_seed(command, "every random draw")
    options.add_device(command)
    options.add_embedders(command, embedders)
    add = command.add_argument_group("model", "To run a model, and not score saved predictions.").add_argument
    add("--model", metavar="MODEL", help="a served model's name, hf:NAME, FILE.py:CLASS or py:MODULE:CLASS")
    add("--model-url", type=values.url, metavar="URL", help="an OpenAI-compatible endpoint; default: OpenAI's")
    add("--model-timeout", type=values.positive(float), default=300, metavar="SECONDS", help="default: 300")
    add("--concurrency", type=_COUNT, default=4, metavar="N", help="requests to a server at once; default: 4")
    add("--frames", type=_COUNT, metavar="N", help=f"from each clip; default: {frames}")
    add("--frame-size", type=values.frame_size, metavar="WxH", help="each frame is resized to this")
    add("--png", action="store_true", help="send frames as PNG, not JPEG")
    add("--reply-tokens", type=_COUNT, metavar="N", help="the longest reply; default: 64, or 1024 for descriptions")
    add("--thinking", action=argparse.BooleanOptionalAction, help="the chat template's enable_thinking")
    add("--no-controls", dest="controls", action="store_false", help="don't try the model as a judge")


def register(commands: options.Commands) -> None:
    group = commands.group("video-llm", "Evaluate models that understand video.")
    five = "or the preset default or paper; repeatable"

    score = group.add("score", "video_llm:score", "Score question answering, choices, captions or localisation.")
    add = score.add_argument
    add("--task", metavar="TASK", help="qa, choice, caption, localize or a plugin's; default: the benchmark's")
    add("--references", type=Path, required=True, metavar="FILE", help="JSON, JSON Lines, CSV or Parquet")
    add("--predictions", type=Path, metavar="FILE", help="saved answers, by id")
    add("--questions", type=Path, metavar="FILE", help="the questions, if the references lack them")
    add("--metric", action="append", default=[], metavar="NAME", help="in place of the task's own; repeatable")
    _add_shared(score, "video-llm-score", "16", "or a short name, for semantic similarity; default: minilm")

    describe = group.add("describe", "video_llm:describe", "Rank models by their descriptions (CLIP-CC-Bench).")
    add = describe.add_mutually_exclusive_group(required=True).add_argument
    add("--references", type=Path, metavar="FILE", help="one description of each clip")
    add("--judge-scores", type=Path, metavar="FILE", help="only rank this table of judge, model and hm_cf")
    describe.add_argument("--predictions", type=Path, metavar="DIR", help="a file for each model, named after it")
    _add_shared(describe, "video-llm-describe", "16", five)

    bias = group.add("bias", "video_llm:bias", "Measure positional bias (Video-LevelGauge).")
    add = bias.add_argument
    add("--accuracies", type=Path, metavar="DIR", help="score the accuracy files 10-00.json to 10-10.json")
    add("--predictions", type=Path, metavar="DIR", help="score the prediction files 10-00.jsonl to 10-10.jsonl")
    add("--references", "--questions", type=Path, action="append", default=[], metavar="FILE", help="one for each task")
    add("--probes", type=_COUNT, default=24, metavar="N", help="to render if there are no --references; default: 24")
    add("--task", action="append", default=[], choices=("choice", "describe"), help="only this task")
    add("--context", action="append", choices=CONTEXTS, help="repeatable; default: the first five")
    add("--context-length", type=_COUNT, metavar="N", help="units of background; default: 9")
    add("--positions", type=_COUNT, metavar="N", help="spread evenly over the context; default: up to 10")
    add("--long-videos", type=Path, metavar="DIR", help="videos for the long-video context")
    add("--passages", type=Path, metavar="FILE", help="text for the contexts, with an empty line between passages")
    add("--write-videos", action="store_true", help="write the joined videos; needs no model")
    add("--compare", type=Path, nargs="+", action="extend", default=[], metavar="DIR", help="other runs, to plot too")
    add("--label", metavar="TEXT", help="this run's name in plots; default: the model's")
    _add_shared(bias, "video-llm-bias", "6", five)

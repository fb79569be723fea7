"""Running the model under test: through the judge's client and cache, with every prompt and reply saved."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

from harness_agent import values
from harness_agent.errors import HarnessError, InputError, JudgeError, JudgeUnreachable, RolloutError
from harness_agent.files import digest, read_json, set_aside, to_json, write_atomically
from harness_agent.judge.chat import CUT_OFF, UNDER_TEST, Request, open_chat
from harness_agent.judge.client import Judge
from harness_agent.judge.controls import CONTROLS, run_controls
from harness_agent.run_plan import JudgeChoice, load_run_plan
from harness_agent.settings import Options, checked
from harness_agent.tools.models import Models
from harness_agent.video_llm import own_model
from harness_agent.video_llm.footage import Footage, MissingVideo, Projector, Prompt, Size, VideoFolder
from harness_agent.video_llm.items import Item, Prediction
from harness_agent.video_llm.output import json_line
from harness_agent.video_llm.progress import Progress, quietly
from harness_agent.video_llm.tasks import Task

_FRAMES = 16
_THINKING_TOKENS = 4096
_HOPELESS = 12
"""If this many requests fail before any succeeds, the rest would too."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Each means what the flag of that name means."""

    model: str
    model_url: str | None = None
    model_timeout: float = 300
    device: str | None = None
    frames: int | None = None
    """From each clip; by default, as many as the command shows."""
    frame_size: Size | None = None
    png: bool = False
    reply_tokens: int | None = None
    thinking: bool | None = None
    concurrency: int = 4
    controls: bool = True

    def __post_init__(self) -> None:
        checked("model_url", self.model_url, values.url)
        checked("model_timeout", self.model_timeout, values.positive(float))
        checked("frame_size", self.frame_size and "x".join(map(str, self.frame_size)), values.frame_size)
        for name in ("frames", "reply_tokens", "concurrency"):
            checked(name, getattr(self, name), values.positive(int))

    @property
    def label(self) -> str:
        mode = {None: "", True: " (thinking)", False: " (not thinking)"}[self.thinking]
        return self.model.removeprefix("hf:").removeprefix(own_model.PREFIX).rpartition("/")[2] + mode


class Question(NamedTuple):
    about: dict[str, str]
    """Names it in the transcript."""
    prompt: Prompt
    max_tokens: int
    video: Path
    """The one that it asks about."""


def _openers_first(questions: Sequence[Question]) -> list[Question]:
    """The first few are about different videos, so that one which a server refuses doesn't stop the run."""
    firsts: dict[Path, int] = {}
    for number, question in enumerate(questions):
        firsts.setdefault(question.video, number)
    openers = set(list(firsts.values())[:_HOPELESS])
    return [questions[number] for number in sorted(range(len(questions)), key=lambda number: number not in openers)]


class Examinee:
    def __init__(self, options: ModelOptions, root: Path, progress: Progress = quietly) -> None:
        self.options, self._root, self._progress = options, root, progress
        is_class = own_model.names_a_class(options.model)
        self._is_served = not (is_class or options.model.startswith("hf:"))
        if options.model_url and not self._is_served:
            raise InputError(f"--model-url is for a served model, and {options.model} runs in this process")
        if is_class and (options.thinking is not None or options.reply_tokens):
            raise InputError("--thinking and --reply-tokens can't reach a Python class; set them in the class")
        kind, version = own_model.load_class(options.model) if is_class else (None, "")
        choice = JudgeChoice(
            model=f"{options.model}@{version}" if kind else options.model,
            url=options.model_url,
            folder=root / "cache",
            timeout=options.model_timeout,
        )
        models = Models(load_run_plan().tools, Options(device=options.device).chosen_device())
        connect = partial(own_model.OwnModel, kind) if kind else partial(open_chat, choice, models, UNDER_TEST)
        self._client, self._projector = Judge(choice, models, connect), Projector(options.png)
        self._client.ledger.reset()
        self._cut_off, self._failures, self._unreadable = 0, list[str](), False

    def ask(self, questions: Sequence[Question]) -> Iterator[tuple[Question, Prediction]]:
        """A request that fails is not kept, so the same command asks it again."""
        questions = _openers_first(questions)
        workers = self.options.concurrency if self._is_served else 1
        if not (path := self._root / "transcript.jsonl").exists():  # Our own answers follow a transcript.
            written = "predictions.jsonl", "predictions/choice", "predictions/describe", "accuracies"
            set_aside(*(self._root / name for name in written))
        with (
            path.open("w", encoding="utf-8", buffering=1) as transcript,
            self._progress("Asking") as advance,
            ThreadPool(workers) if workers > 1 else nullcontext() as threads,
        ):
            advance(0, len(questions))
            replies = threads.imap(self._reply, questions) if threads else map(self._reply, questions)
            for done, (question, prediction) in enumerate(zip(questions, replies, strict=True), 1):
                said = {"prompt": question.prompt, "reply": prediction.reply, "problem": prediction.problem or None}
                transcript.write(json_line(question.about | said))
                self._cut_off += prediction.problem == CUT_OFF
                self._failures += [prediction.problem] * prediction.failed
                # A video that can't be read fails all its own requests, and says nothing of the rest.
                if len(self._failures) == done == min(_HOPELESS, len(questions)) and not self._unreadable:
                    raise HarnessError(f"The first {done} requests all failed. {prediction.problem}")
                advance(done, len(questions))
                yield question, prediction

    def answer(self, task: Task, items: Sequence[Item], videos: VideoFolder) -> dict[str, Prediction]:
        """Each item's question, about its own video."""
        predictions, questions = {}, []
        for item in items:
            try:
                video = videos.find(item.video)
            except MissingVideo as error:
                predictions[item.id] = Prediction(problem=str(error))
                continue
            frames = Footage((video,), self.options.frames or _FRAMES, self.options.frame_size, timed=task.states_times)
            questions.append(Question({"id": item.id}, (frames, task.question(item)), task.max_tokens, video))
        if not questions:
            raise InputError(f"No item has its video: {predictions[items[0].id].problem}")
        questions.sort(key=lambda own: own.video)  # So that its frames are still at hand.
        predictions |= {own.about["id"]: reply for own, reply in self.ask(questions)}
        rows = (
            {"id": item.id, "prediction": own.reply, "error": own.problem if own.failed else None}
            for item in items
            if (own := predictions[item.id]).failed or own.reply is not None
        )
        write_atomically(self._root / "predictions.jsonl", "".join(map(json_line, rows)))
        return predictions

    def finish(self, notes: list[str], problems: list[str]) -> dict[str, Any]:
        """Puts the judge's controls to the model, lets go of it, and gives what a summary says of it."""
        if self._cut_off:
            notes.append(f"Replies that were cut off at their limit, which --reply-tokens raises: {self._cut_off}.")
        if self._failures:
            problems.append(
                f"Requests that failed, which the same command asks again: {len(self._failures)}. {self._failures[0]}"
            )
        as_judge = self._as_judge() if self.options.controls else None
        self._client.close()
        settings = {name: value for name, value in vars(self.options).items() if name not in ("model", "model_url")}
        usage = self._client.ledger.read().model_dump()
        return {"name": self.options.model, "settings": settings, "usage": usage, "as_judge": as_judge}

    def _reply(self, question: Question) -> Prediction:
        thinking = self.options.thinking
        tokens = self.options.reply_tokens or question.max_tokens + _THINKING_TOKENS * bool(thinking)
        try:
            reply = self._client.say(
                [self._projector.content(question.prompt), tokens, thinking],
                lambda: Request("", list(self._projector.parts(question.prompt)), None, tokens, thinking),
            )
        except JudgeUnreachable:
            raise
        except (JudgeError, RolloutError) as error:
            self._unreadable |= isinstance(error, RolloutError)
            return Prediction(failed=True, problem=str(error))
        return Prediction(reply.text.strip(), problem=reply.problem or "")

    def _as_judge(self) -> dict[str, Any]:
        path = self._root / "cache" / f"controls-{digest(self._client.choice.identity)[:16]}.json"
        with suppress(InputError):  # A model that fails the controls leaves no replies in the cache.
            return read_json(path)
        from harness_agent.simulator.render import Camera
        from harness_agent.simulator.world import build_world

        world = build_world(0)
        with self._progress("Trying it as a judge") as advance:
            advance(0, 1)
            try:
                result = run_controls(self._client, [world.view(Camera(yaw=turn)) for turn in range(len(CONTROLS))])
            except JudgeError as error:
                return {"passed": None, "problem": str(error)}
            advance(1, 1)
        write_atomically(path, to_json(result))
        return result.model_dump()

"""A model adapter: the command that runs a model, and how it is started and stopped."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from harness_agent.case import Section
from harness_agent.errors import InputError
from harness_agent.files import read_model

_SECRET = re.compile(r"HARNESSEVAL_\w+_(KEY|URL)|OPENAI_API_KEY")
"""The last is the judge's key too, when it has none of its own."""
_GRACE_SECONDS = 3
_POLL_SECONDS = 0.5
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class AdapterFile(Section, str_strip_whitespace=False):
    schema_version: Literal["harnesseval.command_model_adapter"] = "harnesseval.command_model_adapter"
    command: list[Text] = Field(min_length=1)
    environment: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text] = Field(default_factory=dict)
    pass_environment: list[str] = Field(default_factory=list)
    working_directory: Text = "."
    timeout_seconds: float = Field(default=3600, gt=0)

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError('no shell reads it, so give a list such as ["python", "run.py", "{request}"]')
        return command


@dataclass(frozen=True)
class Adapter:
    path: Path
    file: AdapterFile
    placeholders: Mapping[str, str]

    def uses(self, name: str) -> bool:
        texts = (*self.file.command, *self.file.environment.values(), self.file.working_directory)
        return any(f"{{{name}}}" in text for text in texts)

    def filled(self, text: str) -> str:
        """In one pass, so that a value is never read as a placeholder. Other braces are left as they are."""
        sources = {"": self.placeholders, "$": self._inherited()}
        return re.sub(r"(\$?)\{(\w+)\}", lambda match: sources[match[1]].get(match[2], match[0]), text)

    @property
    def folder(self) -> Path:
        return (self.path.parent / self.filled(self.file.working_directory)).resolve()

    def _inherited(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not _SECRET.fullmatch(name) and name != "OLDPWD"}
        return kept | {name: os.environ[name] for name in self.file.pass_environment if name in os.environ}

    def environment(self) -> dict[str, str]:
        own = {name: self.filled(value) for name, value in self.file.environment.items()}
        return self._inherited() | {"PWD": str(self.folder)} | own

    def check(self) -> None:
        if not self.folder.is_dir():
            raise InputError(f"{self.path}: working_directory: {self.folder} is not a folder")
        program = self.filled(self.file.command[0])
        if not shutil.which(self.folder / program if "/" in program else program, path=self.environment().get("PATH")):
            raise InputError(f"{self.path}: command: there is no program {program!r} that can be run")

    def run(self, log: Path, tick: Callable[[], None]) -> str | None:
        """Run the command once, and say how it failed, if it did. Nothing that it starts outlives it."""
        command, limit = [self.filled(argument) for argument in self.file.command], self.file.timeout_seconds
        with log.open("wb") as output, _signals_interrupt():
            try:
                child = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=self.environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(f"{self.path}: command: {command[0]} can't be started: {error.strerror}") from error
            try:
                deadline = time.monotonic() + limit
                while child.poll() is None:
                    if (left := deadline - time.monotonic()) <= 0:
                        return f"timed out after {limit:g} s"
                    tick()
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(min(left, _POLL_SECONDS))
            finally:
                _stop(child)
        if child.returncode < 0:
            return f"was killed by signal {-child.returncode} ({signal.strsignal(-child.returncode)})"
        return f"exited with status {child.returncode}" if child.returncode else None


def load_adapter(path: Path, placeholders: Mapping[str, object]) -> Adapter:
    own = {"adapter_root": path.absolute().parent, "python": sys.executable}
    values = {name: str(value) for name, value in (own | dict(placeholders)).items()}
    return Adapter(path.absolute(), read_model(AdapterFile, path), values)


def _stop(child: subprocess.Popen[bytes]) -> None:
    # macOS answers PermissionError for a group that has ended.
    try:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(_GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """The command has a session of its own, so a scheduler's stop or a closed terminal would leave it running."""
    in_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if in_main and signal.getsignal(each) == signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)

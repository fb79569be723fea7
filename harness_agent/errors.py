"""Errors whose message is written for the user, and needs no traceback."""

from collections.abc import Sequence


class HarnessError(Exception):
    pass


class InputError(HarnessError):
    """The call or an input file is wrong. Nothing is run."""


class RolloutError(HarnessError):
    """One rollout can't be read. It gets no score, and the others go on."""


class ToolError(HarnessError):
    """A tool that the plan names can't be loaded."""


class JudgeError(HarnessError):
    """The judge gave no usable answer, even after retries."""


class UnusableReply(JudgeError):
    """The judge did reply, but refused, was cut off, or didn't keep to the form."""


class JudgeUnreachable(JudgeError, InputError):
    """The judge's key, URL or name is wrong. At the start, this stops the run."""


class WorkerLost(HarnessError):
    """A worker died under a job, which is given to another."""


class BudgetSpent(HarnessError):
    """The run stops, and keeps what it has."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"


def some(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """The first few names, for a message."""
    return (separator.join(names[:most]) or "nothing") + f" and {len(names) - most} more" * (len(names) > most)

"""How long work tells its caller how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Progress = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]
"""Given what is being done, it yields a function that takes how much is done, and of how much."""


def quietly(doing: str) -> AbstractContextManager[Callable[[int, int], None]]:
    return nullcontext(lambda done, total: None)

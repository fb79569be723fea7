"""Keeping two commands out of one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness_agent.errors import InputError


@contextmanager
def held(path: Path, busy: str) -> Iterator[None]:
    """Hold a lock file, or else raise an error with the message `busy`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise InputError(busy) from None
    with lock:
        yield

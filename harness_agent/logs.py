"""A run's log file, which the main process and its workers all append to."""

import logging
from pathlib import Path

PACKAGE = logging.getLogger("harness_agent")


def log_to(path: Path) -> logging.Handler:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    PACKAGE.addHandler(handler)
    PACKAGE.setLevel(logging.DEBUG)
    return handler

"""The `harnesseval` command. Exit status: 0, done; 1, something has no score or failed a check; 2, bad input."""

import errno
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from harness_agent.cli.arguments import parser
from harness_agent.errors import HarnessError, InputError

SETTINGS_FILE = Path("harnesseval.env")
_RESUMES = "What is done is kept, and the same command resumes."


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    arguments = parser().parse_args(argv)
    from harness_agent.cli import display  # After parsing, so that --help is instant.

    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[display.Warnings(logging.WARNING)])
    logging.raiseExceptions = False  # A log on a full disk is not the error to report.
    try:
        _load_settings()
        status: int = resolve_name(f"{__name__}.{arguments.handler}")(arguments)
        return status
    except HarnessError as error:
        display.error(str(error))
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:  # As when piped to `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            display.error(f"The disk is full. {_RESUMES}")
            return 1
        display.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 2 if error.filename else 1
    except (RuntimeError, ValueError) as error:
        if not (problem := _bad_name(error)):
            raise
        display.error(problem)
        return 2
    except KeyboardInterrupt:
        display.error(f"Interrupted. {_RESUMES}")
        return 130


def _bad_name(error: Exception) -> str | None:
    """Two faults of a path that don't come as an OSError."""
    if isinstance(cause := error.__context__, OSError) and cause.errno == errno.ELOOP:
        return f"{cause.filename}: {cause.strerror}"
    if "surrogates not allowed" in str(error):
        names = [ascii(name) for name in (*sys.argv[1:], str(Path.cwd())) if not name.isprintable()]
        return f"A name is not UTF-8, so it can't be written in the results; rename it. {' '.join(names)}".strip()
    return None


def _load_settings() -> None:
    # Workers are the unit of parallelism; idle BLAS threads would only spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not SETTINGS_FILE.is_file():
        return
    from dotenv.parser import parse_stream

    from harness_agent.files import read_text

    settings = {}
    for line in parse_stream(io.StringIO(read_text(SETTINGS_FILE))):
        if line.error or (line.key and (line.value is None or "=" in line.key or "\0" in line.original.string)):
            raise InputError(f"{SETTINGS_FILE}: line {line.original.line}: expected NAME=value")
        if line.key and line.value:
            settings[line.key.upper()] = line.value
    for name, value in settings.items():
        os.environ.setdefault(name, value)

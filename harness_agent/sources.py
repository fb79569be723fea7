"""Hashing the code that a result depends on, so that an edit redoes what it could change and nothing else."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from harness_agent.files import digest_files

# Only these statements are parsed, which is twenty times quicker than parsing whole files.
_IMPORT = re.compile(rb"^[ \t]*((?:from [\w.]+ )?import (?:\([^)]*\)|(?:[\w., *]|\\\r?\n)+))", re.MULTILINE)


@cache
def modules_under(module: str) -> dict[str, Path]:
    """A loaded module and all that it imports, directly or not, from its own package or from ours."""
    packages, waiting, found = {module.partition(".")[0], "harness_agent"}, [module], {}
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] in packages and (path := _source(name)):
            found[name] = path
            waiting += _imports(name, path)
    return dict(sorted(found.items()))


@cache
def source_digest(module: str) -> str:
    return digest_files(list(modules_under(module).values()))[:12]


@cache
def _source(name: str) -> Path | None:
    """Found without importing it. Our own top module only hands out the API, so it counts for nothing."""
    package, *inner = name.split(".")
    if name == "harness_agent" or not (file := getattr(sys.modules.get(package), "__file__", None)):
        return None
    if not inner or Path(file).stem != "__init__":
        return None if inner else Path(file)
    stem = Path(file).parent.joinpath(*inner)
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


@cache
def _imports(name: str, path: Path) -> list[str]:
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return [found for statement in _IMPORT.findall(path.read_bytes()) for found in _named(statement, package)]


def _named(statement: bytes, package: str) -> Iterator[str]:
    try:
        match ast.parse(statement).body[0]:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                yield (parent := resolve_name("." * level + (module or ""), package))
                yield from (f"{parent}.{alias.name}" for alias in names)
    except (SyntaxError, ImportError):  # A line of a docstring.
        return

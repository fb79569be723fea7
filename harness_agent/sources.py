"""Hashing the code that a result depends on, so that an edit redoes what it could change and nothing else."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from harness_agent.files import digest_files

# Only these statements are parsed, which is twenty times quicker than parsing whole files.
_IMPORT = re.compile(
    rb"(?:^|[:;\xbf])[ \t]*"  # The start of a line, `try:`, or a byte-order mark.
    rb"((?:from +[\w.]+ +)?import\b *(?:\((?:[^)#]|#.*\n)*\)|(?:[\w., *]|\\\r?\n)+))",
    re.MULTILINE,
)
_OURS = ("harness_agent", "harnesseval_skills")


@cache
def modules_under(module: str) -> dict[str, Path]:
    """A module and all that it imports, directly or not, from its own package, from ours, or from beside it."""
    own = module.partition(".")[0]
    packages, waiting, found = {own, *_OURS, *_neighbours(own)}, [module], {}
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
def _stems(package: str) -> list[Path]:
    """A top-level package's folders, or a lone module's file less its suffix."""
    try:
        spec = find_spec(package)
    except ValueError:  # A script or a notebook.
        return []
    lone = [Path(spec.origin).with_suffix("")] if spec and spec.origin else []
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()] or lone


def _neighbours(package: str) -> set[str]:
    """The modules in a plugin's working folder. Where pip has installed it, its neighbours are libraries."""
    folders = [] if package in _OURS else [stem.parent for stem in _stems(package)]
    working = [folder for folder in folders if not any(folder.glob("*.dist-info/RECORD"))]
    modules = {path.stem for folder in working for path in folder.glob("*.py")}
    return modules | {path.parent.name for folder in working for path in folder.glob("*/__init__.py")}


@cache
def _source(name: str) -> Path | None:
    """Found without importing it. Our own top module holds only the version, so it counts for nothing."""
    package, *inner = name.split(".")
    stems = [] if name == "harness_agent" else [stem.joinpath(*inner) for stem in _stems(package)]
    paths = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, paths), None)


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

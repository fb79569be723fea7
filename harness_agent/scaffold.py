"""`skills new`: writing a package with one working skill and its tests."""

import keyword
import re
import sys
import unicodedata
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from string import Template

from harness_agent.errors import InputError
from harness_agent.files import write_atomically
from harness_agent.registry import check_id, list_skills

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "skill.py": "src/$module.py",
    "test_skill.py": "tests/test_$module.py",
}


def id_for(name: str) -> str:
    """`SteadyLight`, `steady-light` and `Steady Light` all give `steady_light`."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    if not re.fullmatch(r"[\w .-]+", plain, re.ASCII):
        raise InputError(f"{name!r} can't name a skill: use Latin letters, digits, spaces, - and _")
    skill_id = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", plain).lower()))
    check_id(skill_id)
    return skill_id


def new_skill(name: str, folder: Path) -> tuple[str, Path, Path]:
    """Write the package into a folder, or below it if it holds other things. Gives the id, the folder and the file."""
    skill_id = id_for(name)
    module = f"skill_{skill_id}" if skill_id[0].isdigit() else skill_id
    if keyword.iskeyword(module):
        raise InputError(f"{module!r} is a Python keyword; choose another name")
    if taken := next((each for each in list_skills() if each.skill_id == skill_id), None):
        raise InputError(f"a skill {skill_id!r} is installed already ({taken.origin}); choose another name")
    # A bare folder is found too, as a namespace package, but a real module always wins over one.
    if module in sys.stdlib_module_names or ((spec := find_spec(module)) and spec.origin):
        raise InputError(f"{module!r} is the name of a Python module that is installed; choose another name")
    if not _is_free(folder) and folder.is_dir() and not (folder / "src" / f"{module}.py").exists():
        folder /= skill_id.replace("_", "-")
    if not _is_free(folder):
        raise InputError(f"{folder} is not an empty folder; name a new one")
    names = {
        "id": skill_id,
        "module": module,
        "class": f"{module.title().replace('_', '')}Skill",
        "package": f"harnesseval-skill-{skill_id.replace('_', '-')}",
    }
    paths = {template: folder / Template(path).substitute(names) for template, path in _FILES.items()}
    for template, path in paths.items():
        text = (resources.files("harness_agent") / "templates" / f"{template}.tmpl").read_text("utf-8")
        write_atomically(path, Template(text).substitute(names))
    return skill_id, folder, paths["skill.py"]


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))

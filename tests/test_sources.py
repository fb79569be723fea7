"""Which code a plugin's stored answers depend on."""

import pytest

from harness_agent import sources


@pytest.mark.parametrize(
    "line",
    [
        "import beside",
        "\ufeffimport beside",
        "try: import beside\nexcept ImportError: pass",
        "def late():\n    from beside import (a,  # (one)\n        b)",
        "from loose.inner import a",
    ],
)
def test_a_plugins_hash_covers_the_modules_beside_it(tmp_path, monkeypatch, line):
    (tmp_path / "loose").mkdir()  # A namespace package.
    for name, text in {"loose/skill.py": line, "loose/inner.py": "import beside", "beside.py": "import numpy"}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    for cached in (sources.modules_under, sources._stems, sources._source):
        cached.cache_clear()
    assert sources.modules_under("loose.skill").keys() - {"loose.inner"} == {"loose.skill", "beside"}


def test_a_plugin_built_on_a_built_in_skill_depends_on_its_code_and_tools(tmp_path, monkeypatch):
    (tmp_path / "stricter.py").write_text("from harnesseval_skills.drift import Drift")
    monkeypatch.syspath_prepend(tmp_path)
    assert {"harnesseval_skills.drift", "harness_agent.tools.features"} <= sources.modules_under("stricter").keys()

"""The manual's commands run, its flags and settings exist, and its links lead somewhere."""

import argparse
import glob
import re
import shlex
import shutil
import webbrowser
from pathlib import Path

import PIL.Image
import pytest

from harness_agent.cli import main
from harness_agent.cli.arguments import parser
from harness_agent.run_plan import load_run_plan
from helpers import encode, short_walk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ONLY_PARSED = {
    r"^(demo|audit|skills improve)|skill-library": "takes minutes; its own test file runs it on small worlds",
    r"--plan full|--ray ": "needs GPUs or a cluster",
    r"--model-url|--image-model": "needs a served model",
}
RUN_ELSEWHERE = {"skill_development.md": "test_skill_authors.py", "performance.md": "it measures at full size"}
SMALLER = {"cases build --count": ["--count", "1"], "video-llm describe": ["--embedder", "minilm"]}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [body for kind, body in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ").replace("$SLURM_ARRAY_TASK_ID", "1")
    return [shlex.split(line, comments=True) for line in re.findall(r"^harnesseval (.+)", script, re.MULTILINE)]


def leaves(command, name=""):
    """Each command's parser, by its whole name."""
    groups = [action for action in command._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield name.strip(), command
    for group in groups:
        for word, inner in group.choices.items():
            yield from leaves(inner, f"{name} {word}")


def anchors(page):
    titles = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """What the pages take a reader to have: the quickstart's manifest, videos, runs, photographs and answers."""
    folder, frames = tmp_path_factory.mktemp("desk"), short_walk().frames
    (folder / "manifest.json").write_text(blocks(ROOT / "docs/quickstart.md", "json")[0])
    PIL.Image.fromarray(frames[0]).save(folder / "corridor.png")
    encode(folder / "results/my-model/corridor.mp4", frames)
    encode(folder / "results/other/corridor.mp4", frames[::-1])
    inputs = [f"--{flag}={folder / name}" for flag, name in (("results", "results"), ("manifest", "manifest.json"))]
    assert main(["eval", *inputs, f"--run-root={folder / 'runs/first'}", "--workers=1"]) == 0
    for name in ("step-1000", "step-2000", "part-1"):
        shutil.copytree(folder / "runs/first", folder / "runs" / name)
    shutil.copytree(folder / "results/my-model", folder / "uploads")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, content in {
        "photos/corridor.png": (folder / "corridor.png").read_bytes(),
        "ratings/first.csv": b"case,model_a,model_b,choice\ncorridor,my-model,other,A\n",
        "test_a.json": b'{"1": "yes"}',
        "mine.json": b'{"1": "yes"}',
        "clip_cc_dataset.json": b'{"1": "A dog runs."}',
        "models/mine.json": b'{"1": "A dog walks."}',
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_work_in_order(page, desk, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    monkeypatch.setattr(webbrowser, "open", lambda url: url.endswith("/report/index.html"))
    for words in commands(page):
        parser().parse_args(words)
        line = " ".join(words)
        if page.name in RUN_ELSEWHERE or any(re.search(pattern, line) for pattern in ONLY_PARSED):
            continue
        expanded = [name for word in words for name in (glob.glob(word) if "*" in word else [word])]  # noqa: PTH207
        smaller = [word for start, flags in SMALLER.items() if line.startswith(start) for word in flags]
        assert main([*expanded, *smaller]) == 0, line


@each_page
def test_the_commands_and_flags_in_the_text_exist(page):
    known = dict(leaves(parser()))
    flags = {flag for command in known.values() for flag in command._option_string_actions}
    for code in re.findall(r"`([^`]+)`", prose(page)):
        if re.match(r"harnesseval [a-z]", code):
            named = [name for name in known if f"{code} ".startswith(f"harnesseval {name} ")]
            assert named, code
            assert set(re.findall(r"--[\w-]+", code)) <= set(known[named[0]]._option_string_actions), code
        elif code.startswith("--"):
            assert set(re.findall(r"--[\w-]+", code)) <= flags, code


def test_every_command_has_an_example():
    examples = [" ".join(words) for page in PAGES for words in commands(page)]
    assert [name for name, _ in leaves(parser()) if not any(line.startswith(name) for line in examples)] == []


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_readme_links_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_the_architecture_names_every_package_and_no_lost_file():
    layout = prose(ROOT / "docs/architecture.md").partition("## Layout")[2].partition("Beside it")[0]
    named = set(re.findall(r"`(\w+(?:/|\.py))`", layout)) - {"harness_agent/"}
    assert [name for name in named if not (ROOT / "harness_agent" / name).exists()] == []
    assert {f"{path.parent.name}/" for path in ROOT.glob("harness_agent/*/__init__.py")} <= named


def test_the_example_settings_are_all_that_the_code_and_the_manual_name():
    def named(paths):
        return {name for path in paths for name in re.findall(r"HARNESSEVAL_[A-Z_]*[A-Z]", path.read_text())}

    used = named([*ROOT.glob("harness_agent/**/*.py"), *PAGES]) - {"HARNESSEVAL_TEST_DATA"}
    assert used <= named([ROOT / "config/example.env"])


def test_the_example_plan_loads(tmp_path):
    (plan := tmp_path / "plan.toml").write_text(blocks(ROOT / "docs/options.md", "toml")[0])
    assert load_run_plan(str(plan)).settings("object_permanence_inspector").weight == 2

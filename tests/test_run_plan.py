import pytest

from harness_agent.errors import InputError
from harness_agent.registry import installed_skills, load_skills, params_of
from harness_agent.run_plan import load_run_plan


def plan_from(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    return load_run_plan(str(tmp_path / "mine.toml"))


def test_a_file_changes_only_what_it_names(tmp_path):
    plan = plan_from(tmp_path, '\ufeffextends = "full"\r\n[tools.flow]\r\nrate = 8\r\n')
    assert (plan.name, plan.tools.flow.backend, plan.tools.flow.rate, plan.tools.detection.backend) == (
        "mine",
        "raft",
        8,
        "yolo",
    )
    assert plan.digest != load_run_plan("full").digest
    assert plan_from(tmp_path, "").digest == load_run_plan("default").digest


def test_local_weights_count_by_their_content(tmp_path, monkeypatch):
    (tmp_path / "raft.pth").write_bytes(b"first")
    text = 'extends = "full"\n[tools.flow]\nmodel = "raft.pth"'
    first = plan_from(tmp_path, text).digest
    monkeypatch.setenv("HARNESSEVAL_RAFT_WEIGHTS", str(tmp_path / "raft.pth"))
    assert load_run_plan("full").digest == first
    assert load_run_plan("default").tools.flow.model == ""
    (tmp_path / "raft.pth").write_bytes(b"second")
    assert plan_from(tmp_path, text).digest != first


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tools.flow]\nbackend = 'magic'", "tools.flow.backend"),
        ("[tool.flow]\nrate = 8", "tool: Extra inputs"),
        ("[tools.flow]\nmodel = './absent.pth'", "no weights at"),
        ("extends = 'mine.toml'", "extends itself"),
        ("rate = ", "not valid TOML"),
        ("[skills.sharpness]\nweight = 2", "no skill 'sharpness' is installed"),
        ("[skills.render_quality_inspector]\nweight = -1", "weight"),
        ("[skills.render_quality_inspector.params]\nblurr = 1", "render_quality_inspector: blurr"),
    ],
)
def test_a_wrong_plan_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_skills(plan_from(tmp_path, text))


def test_twelve_skills_are_installed_and_explain_every_threshold():
    built_in = [skill for skill in installed_skills().values() if skill.__module__.startswith("harnesseval_skills.")]
    assert len(built_in) == 12
    for skill in built_in:
        assert skill.__doc__
        assert all(field.description for field in params_of(skill).model_fields.values())

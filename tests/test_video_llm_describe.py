"""`video-llm describe`: matching with a real embedder, Borda points, agreement and the bootstrap."""

import json
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from harness_agent.api import video_llm
from harness_agent.cli import main
from harness_agent.errors import InputError, ToolError
from harness_agent.video_llm import borda
from harness_agent.video_llm.describe import describe
from harness_agent.video_llm.embedders import Embedded, Embedder, choose_embedders
from harness_agent.video_llm.matching import match, sentences

SCENES = [
    "A dog chases a ball",
    "A chef slices onions",
    "Rain falls on a tent",
    "A train leaves",
    "Two boys swim",
    "A cat naps",
]


@pytest.fixture(scope="module")
def minilm():
    return Embedder("minilm", "cpu")


def test_the_papers_scores_give_the_papers_ranking(tmp_path, real_data):
    folder = real_data / "video-llm/clipcc"
    assert (
        main(["video-llm", "describe", "--judge-scores", str(folder / "judge_scores.csv"), "--run-root", str(tmp_path)])
        == 0
    )
    summary, paper = (json.loads(path.read_text()) for path in (tmp_path / "summary.json", folder / "paper_v1.json"))
    for ours, theirs in zip(summary["ranking"], paper["rows"], strict=True):
        assert (ours["model"], ours["borda"], ours["rank"]) == (theirs["slug"], theirs["borda"], theirs["rank"])
        means = [ours[name] for name in ("mean_hm", "mean_coarse", "mean_fine_f1")]
        assert means == pytest.approx([theirs[name] for name in ("mean_hm_cf", "mean_coarse", "mean_fine")], abs=1e-9)
    figures = [round(summary["agreement"][name], 4) for name in ("mean_spearman", "mean_tau", "kendall_w")]
    assert figures == [0.9779, 0.9206, 0.9824]


def test_matching_follows_its_formulas():
    x, y, between, opposite = (Embedded(np.array(own), 1) for own in ([1.0, 0], [0, 1.0], [0.6, 0.8], [-1.0, 0]))
    found = match([x, x, y], [between, x, x, between])
    fine = 2 * (2.8 / 3) * 0.9 / (2.8 / 3 + 0.9)
    assert found[:5] == pytest.approx((0.6, 2.8 / 3, 0.9, fine, 2 * 0.6 * fine / (0.6 + fine)))
    assert match([x, x], [opposite, x])[:5] == (-1, 1, 1, 1, 0)
    assert sentences(" Mr. Li waits\nfor 2.5 hours. He leaves!  ") == ["Mr. Li waits\nfor 2.5 hours.", "He leaves!"]


def test_equal_scores_share_points_and_a_last_tie_goes_by_name():
    points, ranks = borda.borda(np.array([[0.5, 0.5, 0.1, 0.9], [0.5, 0.5, 0.8, 0.2]]))
    assert points.tolist() == [3, 3, 3, 3] and ranks.tolist() == [2, 3, 4, 1]


@given(arrays(float, (3, 6), elements=st.sampled_from([0.1, 0.2, 0.3, 0.4])))
def test_agreement_is_scipys_with_ties(scores):
    scores[:, :2] = 0.1, 0.4
    found = borda.agreement(scores, "abc")
    assert found["pairs"][0]["spearman"] == pytest.approx(stats.spearmanr(*scores[:2])[0], abs=1e-9)
    assert found["pairs"][0]["tau"] == pytest.approx(stats.kendalltau(*scores[:2])[0], abs=1e-9)
    assert found["kendall_w"] == pytest.approx(stats.friedmanchisquare(*scores.T)[0] / (3 * 5), abs=1e-9)


def test_the_bootstrap_shares_one_draw_among_models():
    clips, wobble = np.linspace(0.2, 0.8, 40), np.resize([0.05, -0.05], 40)
    models, whole = borda.stability(np.array([[clips + 0.001, clips, clips - 0.2, clips - 0.2 + wobble]] * 2), 0)
    assert [own["rank_interval"] for own in models] == [[1, 1], [2, 2], [3, 4], [3, 4]]
    assert models[0]["rank_holds"] == 1 and 0.3 < models[2]["rank_holds"] < 0.7
    assert whole["mean_tau"] == pytest.approx(1 - (1 - models[2]["rank_holds"]) / 3)


def test_vectors_are_those_of_the_library_as_it_comes(minilm):
    from sentence_transformers import SentenceTransformer

    ours = np.stack([own.vector for own in minilm.embed(SCENES).values()])
    expected = SentenceTransformer(minilm.spec.model, device="cpu", local_files_only=True).encode(SCENES)
    assert ours == pytest.approx(expected, abs=1e-5)


def test_the_api_takes_plain_names_and_prints_nothing(tmp_path, minilm, capsys):
    (said := tmp_path / "m.json").write_text('{"1": "A dog runs.", "2": "It rains."}')
    found = video_llm.describe(str(said), str(tmp_path / "run"), predictions=str(said), embedders=[minilm], limit=1)
    assert (found.summary["clips"], found.summary["ranking"][0]["mean_hm"]) == (1, pytest.approx(1))
    assert capsys.readouterr() == ("", "")


def test_the_end_of_a_long_text_counts(minilm):
    start = "A man walks along a quiet street and looks at the houses. " * 25
    texts = [start + ending * 25 for ending in ("A volcano erupts and lava flows. ", "Two cats sleep on a red sofa. ")]
    found = minilm.embed([*texts, "A volcano erupts.", "火山" * 300])
    volcano, cats, short, unspaced = found.values()
    assert (volcano.pieces, short.pieces, unspaced.pieces) == (3, 1, 3)
    assert volcano.cosine(short) > cats.cosine(short) + 0.2
    pieces = minilm.pieces(texts)[texts[0]]
    assert " ".join(piece for piece, _ in pieces) == texts[0].strip()
    assert max(tokens for _, tokens in pieces) <= minilm.window


def test_models_are_ranked_on_the_clips_that_all_have_and_each_text_is_embedded_once(tmp_path, minilm, monkeypatch):
    true = {f"{n:03}": f"{scene}. The light fades." for n, scene in enumerate(SCENES)}
    (references := tmp_path / "references.json").write_text(json.dumps(true))
    said = {
        "copy": true,
        "terse": {key: text.partition(".")[0] for key, text in true.items()} | {"000": " "},
        "wrong": dict.fromkeys(list(true)[:5], "Shares fell sharply. " * 70),
    }
    (folder := tmp_path / "models").mkdir()
    for name, own in said.items():
        (folder / f"{name}.json").write_text(json.dumps(own))
    batches, encode = [], minilm.encode
    monkeypatch.setattr(minilm, "encode", lambda texts: batches.append(texts) or encode(texts))
    summary = describe(references, tmp_path / "run", predictions=folder, embedders=[minilm]).summary
    copy, terse, wrong = summary["ranking"]
    assert [(row["model"], row["borda"]) for row in summary["ranking"]] == [("copy", 2), ("terse", 1), ("wrong", 0)]
    assert copy["mean_hm"] == pytest.approx(1) and copy["rank_interval"] == [1, 1]
    assert (summary["clips"], wrong["missing"], terse["empty"], wrong["past_window"]) == (
        5,
        ["005"],
        ["000"],
        {"minilm": 5},
    )
    rows = [json.loads(line) for line in (tmp_path / "run/items.jsonl").read_text().splitlines()]
    own = [row["hm"] for row in rows if row["model"] == "terse"]
    assert own[0] == 0 and terse["mean_hm"] == pytest.approx(np.mean(own))
    embedded = list(chain(*batches))
    assert len(embedded) == len(set(embedded)) > 3 * len(batches)
    batches.clear()
    assert describe(references, tmp_path / "run", predictions=folder, embedders=[minilm]).summary == summary
    assert not batches


def test_a_judge_that_fails_is_an_error(tmp_path):
    (said := tmp_path / "m.json").write_text('{"1": "A dog runs."}')
    (tmp_path / "empty").mkdir()
    with pytest.raises(ToolError, match="can't be loaded"):
        describe(said, tmp_path / "run", predictions=said, embedders=[Embedder(str(tmp_path / "empty"), "cpu")])
    assert not (tmp_path / "run/summary.json").exists()


def test_remote_code_needs_the_flag_and_e5_gets_its_prefix():
    with pytest.raises(InputError, match="--trust-remote-code"):
        choose_embedders(["paper"])
    assert len(choose_embedders(["paper"], trust_remote_code=True)) == 5
    chosen = choose_embedders(["default", "intfloat/e5-small-v2", "intfloat/e5-large-v2"])
    assert [own.spec.prefix for own in chosen] == ["", "", "query: ", "", "", "query: "]

"""`video-llm score`: its readers, parsers and metrics, and the command."""

import json
import math
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.cli import main
from harness_agent.video_llm import meteor, ngrams
from harness_agent.video_llm.replies import Unparsed, normalised, option_letter, spans
from harness_agent.video_llm.score import score

OPTIONS = ["a man enters", "a dog runs", "3", "A bird"]


def lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run(tmp_path, references, predictions, *flags, status=0):
    root = tmp_path / "run"
    arguments = ["--references", references, "--predictions", predictions, "--run-root", root, *flags]
    assert main(["video-llm", "score", *map(str, arguments)]) == status
    return json.loads((root / "summary.json").read_text()) if status < 2 else None


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *[(reply, "B") for reply in ("b", " (B) ", "**B**.", "[b]", "<answer>B</answer>", "Option B", r"$\boxed{B}$")],
        *[(reply, "B") for reply in ("Answer: B", "the answer is (b)", '{"answer": "B"}', r"So \boxed{\text{B}}")],
        *[(reply, "B") for reply in ("B. a dog runs", "B) dog", "(B) a dog runs", "B: it runs", "A dog runs.")],
        ("Answer: A. No, wait. The final answer is **C**", "C"),
        ("A man is there, so the answer is D.", "D"),
        ("The answer is A because a man enters", "A"),
        ("Answer: B, a dog runs. Option A is wrong.", "B"),
        ("<think>Answer: A</think>\nC", "C"),
        ("Answer: A, surely</think>D", "D"),
        ("3", "C"),
        *[(reply, "B") for reply in ("Answer: B, A is wrong", "The answer to the question is B", "\uff22")],
        *[(reply, "A") for reply in ("the answer is a.", "answer: a because he enters", "answer: a\nHe enters.")],
        *[(f"the answer is a{rest}", None) for rest in (" (small) dog", "\ndog", " given", " “dog”")],
        ("(A) a man enters or (B) a dog runs", None),
        ("B. a dog runs, a small one", "B"),
        ("a bird", "D"),
        *[(reply, None) for reply in ("A man runs", "the answer is a dog", "Answer: A man runs", "A or B", "", "E")],
        *[
            (reply, None)
            for reply in ("Answer: A or B", "(A) and (B)", "Answer: B/C", "I can't tell.", "D.C. at night")
        ],
        *[(reply, None) for reply in ("<think>Answer: A", "The answer is Berlin", "The answer is not A", "a dog")],
    ],
)
def test_an_option_letter_is_read_and_never_guessed(reply, letter):
    if letter:
        assert option_letter(reply, OPTIONS) == letter
    else:
        with pytest.raises(Unparsed):
            option_letter(reply, OPTIONS)


@pytest.mark.parametrize(
    ("reply", "span"),
    [
        *[
            (reply, (2, 8))
            for reply in ([2, 8], "[2, 8]", "2-8", "2.0 - 8.0 seconds.", "From 0:02 to 0:08.", "2s to 8s")
        ],
        *[(reply, (2, 8)) for reply in ({"start": 2, "end": "8"}, [[2, 8, 0.9], [1, 3, 0.1]], "start: 2, end: 8")],
        ("Persons 1 and 2 meet from 01:05.5 to 1:01:00", (65.5, 3660)),
        ("between 4 and 10 seconds, then 20-30", (4, 10)),
        ("1 to 2 minutes", (60, 120)),
        *[(reply, (2, 8)) for reply in (["0:02-0:08", "10-12"], {"Start": 2, "End": 8}, '{"timestamps": [2, 8]}')],
        *[(reply, (2, 8)) for reply in ("[2,8]", "[2; 8]", "2-8,10-12", "the time frame 2 up to 8", "frames 2-8 s")],
        *[(reply, None) for reply in ("0 to 1,500 s", "2,5 - 8,5", "1 to 2 hours", "frames 2 to 8", "1:75-2:80")],
        ("<think>0-1</think>1 min 5 s - 2m", (65, 120)),
        *[(reply, None) for reply in ("at 5 seconds", "", "[-2, 8]", [1], [math.nan, 2], [True, 2], None)],
    ],
)
def test_a_span_is_read_from_seconds_or_clock_times(reply, span):
    if span:
        assert spans(reply)[0] == span
    else:
        with pytest.raises(Unparsed):
            spans(reply)


def test_normalising_forgives_form_and_nothing_else():
    for first, second in [("The  Dog!", "dog"), ("twenty-one", "21"), ("Two.", "2"), ("1,000", "one thousand")]:
        assert normalised(first) == normalised(second)
    for first, second in [("T-shirt", "tshirt"), ("T-shirt", "t shirt"), ("a hundred", "100"), ("two hundred", "200")]:
        assert normalised(first) == normalised(second)
    for first, second in [("दिन", "दान"), ("one two", "12"), ("1 .5", "1.5")]:
        assert normalised(first) != normalised(second)
    for first, second in [("2.5", "25"), ("-3", "3"), ("no", "not"), ("red car", "red"), ("a", "the"), ("?", "!")]:
        assert normalised(first) != normalised(second)


@given(*[st.lists(st.sampled_from("abc"), max_size=12)] * 2)
def test_the_common_subsequence_is_that_of_the_plain_table(first, second):
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for place, other in enumerate(second):
            row.append(above[place] + 1 if word == other else max(above[place + 1], row[-1]))
    assert ngrams.common_length(first, second) == row[-1]


def test_always_yes_on_activitynet_gives_the_golden_values(tmp_path, real_data):
    folder = real_data / "video-llm/activitynet-qa"
    ids = [row["question_id"] for row in json.loads((folder / "test_a.json").read_text())]
    (said := tmp_path / "yes.json").write_text(json.dumps([{"question_id": own, "answer": "yes"} for own in ids]))
    summary = run(tmp_path, folder / "test_a.json", said, "--task", "qa", "--questions", folder / "test_q.json")
    assert summary["metrics"]["accuracy"] == 22 / 200
    assert summary["by_type"]["yes/no"]["metrics"]["accuracy"] == 22 / 40
    assert summary["by_group"]["free"]["metrics"]["accuracy"] == 22 / 140
    assert [own["counts"]["items"] for own in summary["by_type"].values()] == [20] * 3 + [40] + [20] * 5
    assert summary["intervals"]["accuracy"] == pytest.approx([0.072, 0.159], abs=0.01)  # Jeffreys' interval.


def test_minicpm_captions_give_the_golden_values(tmp_path, real_data):
    folder, metrics = real_data / "video-llm/clipcc", ["bleu", "rouge_l", "cider_d"]
    said = folder / "models/minicpm.json"
    summary = score(folder / "clip_cc_dataset.json", tmp_path, predictions=said, metrics=metrics).summary
    golden = {"bleu_1": 0.24982, "bleu_4": 0.03052, "rouge_l": 0.17818, "cider_d": 0.01088}
    assert {name: round(summary["metrics"][name], 5) for name in golden} == golden
    assert (summary["counts"]["scored"], summary["counts"]["missing"]) == (199, 1)
    assert "126" in summary["notes"][0] and "paragraphs" in summary["notes"][1]


def test_several_references_clip_counts_and_give_the_best_precision_and_recall():
    words, references = ["a", "a", "b"], [["a", "b"], ["a", "c", "c", "a"]]
    assert ngrams.bleu_counts(words, references) == [3, 1, 0, 0, 3, 2, 1, 0, 3, 2]
    assert ngrams.rouge_l(words, references) == pytest.approx(2.44 * (2 / 3) / (1 + 1.44 * 2 / 3))
    assert ngrams.cider_d([words], [[words]]) == [0]


@pytest.mark.skipif(not Path("/usr/share/wordnet").is_dir(), reason="wordnet-base is not installed")
def test_meteor_matches_synonyms_by_real_wordnet():
    measure = meteor.load_meteor()
    assert measure(["a", "car", "stops"], [["a", "auto", "stopped"]]) == pytest.approx(1 - 0.5 / 27)
    assert measure(["a", "cat", "stops"], [["a", "auto", "stopped"]]) == pytest.approx(2 / 3 * 0.5)


def test_without_wordnet_meteor_is_null_and_the_rest_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv(meteor.VARIABLE, str(tmp_path))
    references = lines(tmp_path / "r.jsonl", {"id": 1, "captions": ["a dog runs", "a cat"]}, {"id": 2, "captions": "x"})
    said = lines(tmp_path / "p.jsonl", {"id": 1, "caption": "A dog runs."}, {"id": 2, "caption": ""})
    summary = run(tmp_path, references, said, "--task", "caption")
    assert summary["metrics"]["meteor"] is None and "WordNet" in summary["unavailable"]["meteor"]
    assert summary["metrics"]["rouge_l"] == 0.5 and summary["counts"]["unparsed"] == 1
    assert summary["metrics"]["semantic_similarity"] == pytest.approx(0.48, abs=0.02)
    run(tmp_path, references, said, "--task", "caption", "--metric", "accuracy", status=2)


def test_localisation_counts_hits_at_each_threshold(tmp_path):
    truths = [[4, 10], [[50, 60], [0, 1]], "0:10-0:20", [0, 5], [0, 5], [0, 5]]
    replies = ["[2, 8]", [0.1, 0.4], "10 to 20 s", "5-1", "no idea"]
    references = lines(tmp_path / "r.jsonl", *({"id": n, "spans": own} for n, own in enumerate(truths)))
    said = lines(tmp_path / "p.jsonl", *({"id": n, "pred": own} for n, own in enumerate(replies)))
    summary = run(tmp_path, references, said, "--task", "localize")
    expected = {"miou": 1.8 / 6, "recall_at_0.3": 3 / 6, "recall_at_0.5": 2 / 6, "recall_at_0.7": 1 / 6}
    assert summary["metrics"] == pytest.approx(expected)
    assert summary["unparsed_reasons"] == {"reversed": 1, "no span": 1}


ITEMS = [
    {"question_id": f"q{n}", "question": "<b>?", "gt_answer": "blue", "video_name": "v", "question_type": f"t{n % 2}"}
    | {"answer_number": 1, "candidates": ["red", "blue", "green"], "video_len": 5.0 + 20 * (n > 2)}
    for n in range(6)
]


@pytest.mark.parametrize("form", ["json", "jsonl", "csv", "parquet"])
def test_every_format_gives_the_same_error_analysis(tmp_path, form):
    references = tmp_path / f"r.{form}"
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ITEMS), references)
    elif form == "csv":
        rows = [";".join(ITEMS[0]).upper(), *(";".join(map(str, item.values())) for item in ITEMS)]
        references.write_text("\ufeffMy benchmark\r\n\r\n" + "\r\n".join(rows), newline="")
    else:
        references.write_text(json.dumps(ITEMS, indent=1) if form == "json" else "\n".join(map(json.dumps, ITEMS)))
    replies = enumerate(["Answer: B", "C", "A man", "blue", None])
    said = lines(tmp_path / "p.json", *({"id": f"q{n}", "answer": "blue", "pred": own} for n, own in replies))
    summary = run(tmp_path, references, said)
    assert (summary["task"], summary["metrics"]["accuracy"]) == ("choice", 2 / 6)
    assert summary["counts"] == {
        "items": 6,
        "right": 2,
        "wrong": 1,
        "scored": 0,
        "unparsed": 1,
        "missing": 1,
        "failed": 1,
    }
    assert summary["confusions"] == {"B": {"B": 2, "C": 1, "failed": 1, "missing": 1, "unparsed": 1}}
    assert [own["counts"]["failed"] for own in summary["by_type"].values()] == [1, 0]
    assert {name: own["counts"]["items"] for name, own in summary["by_length"].items()} == {
        "under 10 s": 3,
        "10 to 30 s": 3,
    }
    assert [row["id"] for row in summary["worst"]] == ["q1", "q2"]
    assert len((tmp_path / "run/items.jsonl").read_text().splitlines()) == 6
    assert "<b>" not in (tmp_path / "run/RESULTS.md").read_text() + (tmp_path / "run/index.html").read_text()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.jsonl", '{"id": "q0", "pred": "A"}\n\n{"id": "q0", "pred": "A"}', "p.jsonl: line 3: duplicate id 'q0'"),
        ("p.json", '{\n"q0": "A",\n"q0": "A"}', "p.json: line 3: duplicate id 'q0', first given at line 2"),
        ("p.json", '[\n{"id": "q0", "pred": "A"},\n{"id": "z", "pred": "A"}]', "line 3, item 2: the id 'z' is not in"),
        ("p.csv", "id,pred\nq0,A\n,B\n", "p.csv: line 3: the row has no id"),
        ("p.jsonl", '{"id": "q0", "pred": "A"}\n{"id": "q1", "pred": \n{"id": 2}', "p.jsonl: line 2: not valid JSON"),
        ("p.jsonl", '{"id": "q0", "pred": "A"}\n{"id": "q1"}', "p.jsonl: line 2: the row has no pred"),
        ("p.jsonl", '{"id": "q0", "pred": "A"}\n{"id": "q1", "pred": ["A"]}', "p.jsonl: line 2: expected text"),
        ("p.jsonl", '{"id": "q0", "answer": "blue", "model_output": "A"}', "could be answer or modeloutput"),
        ("p.jsonl", "{'id': 'q0', 'pred': print(1)}", "p.jsonl: line 1: not valid JSON"),
        ("p.parquet", "PAR1", "p.parquet: not valid Parquet"),
        ("p.json", "[]", "p.json: has no rows"),
    ],
)
def test_a_wrong_row_is_refused_with_its_file_and_line(tmp_path, capsys, name, text, message):
    (tmp_path / name).write_text(text)
    run(tmp_path, lines(tmp_path / "r.jsonl", *ITEMS), tmp_path / name, status=2)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists() or not (tmp_path / "run/summary.json").exists()


@pytest.mark.parametrize(
    ("answers", "options", "accuracy"),
    [
        ((0, 2), ["x", "y", "z"], 0.5),
        ((1, 3), ["x", "y", "z"], 0.5),
        ((3, 1), ["3", "2", "1"], 0.5),
        (("(a)", "z"), ["A. x", "B. y", "C. z"], 0.5),
        ((1, 2), ["x", "y", "z"], None),
        (("A", "D"), ["x", "y", "z"], None),
    ],
)
def test_a_numbered_answer_is_read_only_where_the_file_shows_how(tmp_path, answers, options, accuracy):
    references = lines(
        tmp_path / "r.jsonl", *({"id": n, "answer": a, "options": options} for n, a in enumerate(answers))
    )
    said = lines(tmp_path / "p.jsonl", {"id": 0, "pred": "A"}, {"id": 1, "pred": "B"})
    summary = run(tmp_path, references, said, "--task", "choice", status=0 if accuracy else 2)
    assert (summary and summary["metrics"]["accuracy"]) == accuracy


def test_a_new_benchmark_is_a_config_file(tmp_path):
    (config := tmp_path / "mine.toml").write_text(
        'task = "choice"\nfirst_option = 1\n[columns]\nid = "key"\nanswer = "gold"\ntype = "kind"\n'
        '[types]\nc = "causal"\n[groups]\nwhy = ["c", "d"]\n'
    )
    (references := tmp_path / "r.csv").write_text("key,gold,kind,a0,a1,a2\nk,2,c,x,y,z\nl,1,d,x,y,z\nm,1,e,x,y,z\n")
    (said := tmp_path / "p.json").write_text('{"k": "B", "l": "B", "m": "x"}')
    summary = run(tmp_path, references, said, "--benchmark", config)
    assert (summary["benchmark"], summary["metrics"]["accuracy"]) == ("mine", 2 / 3)
    assert list(summary["by_type"]) == ["causal", "d", "e"]
    assert summary["by_group"]["why"]["metrics"]["accuracy"] == 0.5


PLUGIN = """
from harness_agent.video_llm.metrics import Figure
from harness_agent.video_llm.replies import Unparsed
from harness_agent.video_llm.tasks import Task


class Count(Task):
    prompt = "{question} Answer with a number."
    metrics = ("accuracy", "off_by_one")

    def truth(self, item):
        return int(item.answer)

    def parse(self, reply, item):
        if not str(reply).isdecimal():
            raise Unparsed("not a number")
        return int(reply)

    def is_right(self, parsed, truth):
        return parsed == truth


def off_by_one(exam):
    return {"off_by_one": Figure([a.parsed is not None and abs(a.parsed - a.truth) <= 1 for a in exam.answers])}
"""


def test_a_task_and_a_metric_can_be_plugins(tmp_path, monkeypatch, capsys):
    (tmp_path / "counting.py").write_text(PLUGIN)
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: counting\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[harnesseval.video_llm.tasks]\ncount = counting:Count\nbroken = counting:off_by_one\n"
        "[harnesseval.video_llm.metrics]\noff_by_one = counting:off_by_one\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    references = lines(tmp_path / "r.jsonl", *({"id": n, "answer": 3} for n in range(4)))
    said = lines(tmp_path / "p.jsonl", *({"id": n, "pred": own} for n, own in enumerate([3, "4", 9, "many"])))
    assert run(tmp_path, references, said, "--task", "count")["metrics"] == {"accuracy": 0.25, "off_by_one": 0.5}
    run(tmp_path, references, said, "--task", "broken", status=2)
    assert "counting:off_by_one) can't be loaded" in capsys.readouterr().err
    del sys.modules["counting"]


def test_another_commands_results_are_not_overwritten(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/summary.json").write_text(kept := '{"leaderboard": []}')
    run(tmp_path, lines(tmp_path / "r.jsonl", *ITEMS), lines(tmp_path / "p.jsonl", {"id": "q0", "pred": "A"}), status=2)
    assert (tmp_path / "run/summary.json").read_text() == kept

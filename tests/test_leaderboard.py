import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.case import Counterfactual
from harness_agent.rankings.counterfactual import group_orders
from harness_agent.rankings.leaderboard import summarise
from harness_agent.results import Fault
from harness_agent.store import Entry
from harness_agent.tables import summary_files
from harness_agent.taxonomy import Family
from made_results import drift_cases, result, results_of, roster_of

ROSTER = roster_of([Family.DRIFT, Family.DRIFT, Family.RETURN])


def summary_of(rows, roster=ROSTER):
    return summarise(roster, {model: results_of(roster, row) for model, row in rows.items()})


def standings(rows, roster=ROSTER):
    return {row.model_id: row for row in summary_of(rows, roster).leaderboard}


def test_overall_is_the_mean_over_families_and_a_gap_unranks_only_what_it_touches():
    whole, twin, gappy = summary_of(
        {"gappy": (1, None, 0.9), "whole": (0.2, 0.4, 0.8), "wholly": (0.2, 0.4, 0.8)}
    ).leaderboard
    assert (whole.overall_macro, whole.rank, twin.rank) == (0.55, 1, 1)
    assert (gappy.overall_macro, gappy.rank, [gap.case_id for gap in gappy.gaps]) == (None, None, ["c01"])
    assert gappy.family_ranks == {Family.DRIFT: None, Family.RETURN: 1}
    assert whole.family_ranks == {Family.DRIFT: 1, Family.RETURN: 2}


@given(st.lists(st.tuples(*[st.floats(0, 1)] * 3), min_size=2, max_size=5), st.integers(0, 2))
def test_the_order_of_models_changes_nothing_and_withholding_a_video_never_helps(rows, withheld):
    finals = {f"m{number}": row for number, row in enumerate(rows)}
    assert summary_of(finals) == summary_of(dict(reversed(finals.items())))
    holed = finals | {"m0": [None if number == withheld else final for number, final in enumerate(rows[0])]}
    before, after = (next(r for r in summary_of(f).leaderboard if r.model_id == "m0") for f in (finals, holed))
    assert after.rank is None
    assert all(rank in (None, before.family_ranks[family]) for family, rank in after.family_ranks.items())


def test_models_that_the_cases_cannot_separate_are_tied_and_the_order_of_cases_changes_nothing():
    rng, roster = np.random.default_rng(0), drift_cases(12)
    level = rng.uniform(0.3, 0.6, 12)
    gaps = {"best": 0.3, "one": 0, "two": 0, "worst": -0.2}
    rows = {model: (level + gap + rng.normal(0, 0.03, 12)).tolist() for model, gap in gaps.items()}
    summary, board = summary_of(rows, roster), standings(rows, roster)
    assert [row.rank for row in summary.leaderboard] == [1, 2, 3, 4]
    assert [board[model].rank_range for model in gaps] == [(1, 1), (2, 3), (2, 3), (4, 4)]
    assert [board[model].tied_with for model in gaps] == [[], ["two"], ["one"], []]
    assert board["one"].family_rank_ranges == {Family.DRIFT: (2, 3)}
    assert "separate 5 of the 6 pairs" in summary.notes[0] and not summary.too_few_cases
    assert "| 2 | 2-3 |" in summary_files(summary)["LEADERBOARD.md"]
    results = {model: dict(reversed(results_of(roster, row).items())) for model, row in rows.items()}
    assert summarise(roster.model_copy(update={"cases": roster.cases[::-1]}), results) == summary


def test_many_equal_models_stay_tied():
    rng, roster = np.random.default_rng(0), drift_cases(10)
    boards = (standings({f"m{n}": rng.random(10).tolist() for n in range(12)}, roster) for _ in range(40))
    assert sum(any(row.rank_range != (1, 12) for row in board.values()) for board in boards) <= 4


def test_too_few_cases_still_give_an_order_but_establish_none():
    summary = summary_of({"good": (0.9, 1, 0.9), "bad": (0, 0.1, 0)})
    good, bad = summary.leaderboard
    assert (good.model_id, good.rank, bad.rank, good.rank_range, good.tied_with) == ("good", 1, 2, (1, 2), ["bad"])
    assert summary.too_few_cases and summary.notes[0] in summary_files(summary)["LEADERBOARD.md"]
    assert good.overall_interval[0] < 0.7 and good.family_intervals[Family.RETURN] is None


def test_a_case_counts_once_however_many_samples_it_has():
    samples = [result(final, number, {"skill": final}) for number, final in enumerate((0, 0.3, 0.3), 1)]
    (row,) = summary_of({"m": (samples, result(1, skills={"skill": 1}), 0.4)}).leaderboard
    assert (row.family_scores[Family.DRIFT], row.skill_scores, row.skill_cases) == (0.6, {"skill": 0.6}, {"skill": 2})
    assert (row.rollouts, row.samples_range) == (5, (1, 3))


@pytest.mark.parametrize(
    "kept",
    [([0.9], [0.9, 0.1], [0.9, 0.1]), ([0.9], [0.9], [0.9]), ([result(0.9, 2)],) * 3],
    ids=["one", "one of each", "the first of each"],
)
def test_withheld_samples_are_flagged(kept):
    summary = summary_of({"honest": ([0.9, 0.1],) * 3, "picky": kept})
    assert [(row.model_id, row.unequal_samples) for row in summary.leaderboard] == [("picky", True), ("honest", False)]
    assert any(note.startswith("Unequal samples") for note in summary.notes)


def test_clip_lengths_are_compared_case_by_case():
    lengths = {"one": (2, 16, 5), "two": (2.1, 16, 5), "short": (2, 4, 5)}
    board = standings({model: [result(0.5, seconds=length) for length in own] for model, own in lengths.items()})
    assert [board[model].unequal_length for model in lengths] == [False, False, True]
    assert (board["short"].clip_seconds, board["short"].clip_seconds_range) == (pytest.approx(11 / 3), (2, 5))


def test_failure_modes_count_rollouts_and_point_to_the_worst_finding():
    twice = result(0, faults=[Fault("cut", "s", "f0", 0), Fault("blur", "s", "f1", 0.3), Fault("blur", "s", "f2", 0.5)])
    (row,) = summary_of({"m": (twice, 1, [1, result(0, 2, faults=[Fault("blur", "s", "f3", 0.1)])])}).leaderboard
    blur, cut = row.failure_modes
    assert (blur.name, blur.count, cut.name, cut.count) == ("blur", 2, "cut", 1)
    assert blur.example.model_dump() == {"case_id": "c02", "family": Family.RETURN, "sample": 2, "finding_id": "f3"}


def test_names_stay_text_in_spreadsheets_and_markdown():
    files = summary_files(summary_of({'=cmd("x"),|<b>[a](b)': (1, 1, 1), "plain_name": (0, 0, 0)}))
    names = [row[0] for row in csv.reader(files["leaderboard_latest.csv"].splitlines())]
    assert names == ["model", '\'=cmd("x"),|<b>[a](b)', "plain_name"]
    assert r"\|&lt;b&gt;\[a\](b)" in files["LEADERBOARD.md"]
    assert "| plain_name |" in files["LEADERBOARD.md"]


@pytest.mark.parametrize(
    ("relation", "sizes", "verdict"),
    [
        ("sag_increases_as_load_increases", (0.1, 0.2, 0.3), "in_order"),
        ("sag_increases_as_load_increases", (0.1, 0.3, 0.2), "out_of_order"),
        ("sag_increases_as_load_increases", (0, 0, 0), "out_of_order"),
        ("range_decreases_as_drag_increases", (0.3, 0.2, 0.1), "in_order"),
        ("sag_increases_as_load_increases", (0.1, None, 0.3), "incomplete"),
        ("period_is_independent_of_mass", (0.1, 0.2, 0.3), "relation_not_understood"),
    ],
)
def test_a_counterfactual_group_is_checked_in_the_order_of_its_parameter(relation, sizes, verdict):
    values = {"low": 2, "middle": 10, "high": 100}
    entries = [
        Entry(
            case_id=case_id,
            family=Family.PHYSICAL,
            exam="",
            group_size=3,
            counterfactual=Counterfactual(
                group_id="g", parameter_value=values[case_id], expected_group_relation=relation
            ),
        )
        for case_id in sorted(values)
    ]
    (order,) = group_orders(entries, dict(zip(values, sizes, strict=True)))
    assert (order.verdict, list(order.response_sizes)) == (verdict, list(values))

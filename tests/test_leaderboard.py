import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.case import Counterfactual
from harness_agent.counterfactual import group_orders
from harness_agent.leaderboard import summarise
from harness_agent.results import Gap, Result
from harness_agent.store import Entry, Roster
from harness_agent.tables import summary_files
from harness_agent.taxonomy import Family

FAMILIES = {"a": Family.DRIFT, "b": Family.DRIFT, "c": Family.RETURN}
ROSTER = Roster(
    dataset_id="",
    plan="default",
    plan_hash="",
    missing={},
    cases=[Entry(case_id=c, family=f, exam="") for c, f in FAMILIES.items()],
)


def summary_of(finals):
    def result(case_id, final):
        if final is None:
            return Gap(case_id=case_id, family=FAMILIES[case_id], kind="missing", reason="No video.")
        return [Result(1, final, final, 1, 1, {}, {}, [], 5.0, None)]

    return summarise(
        ROSTER, {model: {c: result(c, f) for c, f in zip(FAMILIES, row, strict=True)} for model, row in finals.items()}
    )


def test_overall_is_the_mean_over_families_and_a_gap_unranks_only_what_it_touches():
    whole, twin, gappy = summary_of(
        {"gappy": (1, None, 0.9), "whole": (0.2, 0.4, 0.8), "wholly": (0.2, 0.4, 0.8)}
    ).leaderboard
    assert (whole.overall_macro, whole.rank, twin.rank) == (0.55, 1, 1)
    assert (gappy.overall_macro, gappy.rank, [gap.case_id for gap in gappy.gaps]) == (None, None, ["b"])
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

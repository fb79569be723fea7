"""Whether the responses in a group of cases that differ in one parameter come in the expected order."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

from harness_agent.case import Counterfactual
from harness_agent.evidence import Record
from harness_agent.store import Entry

_MORE = r"increas\w*|grow\w*|ris(?:es?|ing)|larger|greater|higher|longer|farther|faster|stronger|heavier|more"
_LESS = r"decreas\w*|shrink\w*|reduc\w*|smaller|lower|shorter|slower|weaker|lighter|less"


class GroupOrder(Record):
    group_id: str
    expected: str
    verdict: Literal["in_order", "out_of_order", "incomplete", "relation_not_understood"]
    response_sizes: dict[str, float | None]
    """By case, from the lowest value of the parameter to the highest."""


def group_orders(entries: Sequence[Entry], sizes: Mapping[str, float | None]) -> list[GroupOrder]:
    groups: dict[str, list[tuple[Entry, Counterfactual]]] = defaultdict(list)
    for entry in entries:
        if entry.counterfactual and entry.counterfactual.group_id:
            groups[entry.counterfactual.group_id].append((entry, entry.counterfactual))
    return [_order(members, sizes) for _, members in sorted(groups.items())]


def _order(members: list[tuple[Entry, Counterfactual]], sizes: Mapping[str, float | None]) -> GroupOrder:
    entry, first = members[0]
    numeric = all(isinstance(variant.parameter_value, float) for _, variant in members)
    levels = {
        member.case_id: variant.parameter_value if numeric else variant.variant_index for member, variant in members
    }
    known = {case_id: float(level) for case_id, level in levels.items() if level is not None}
    ordered = {case_id: sizes.get(case_id) for case_id in sorted(levels, key=lambda case_id: known.get(case_id, 0))}
    points = [(known.get(case_id, 0), size) for case_id, size in ordered.items() if size is not None]
    order = GroupOrder(
        group_id=first.group_id, expected=first.expected_group_relation, verdict="incomplete", response_sizes=ordered
    )
    if len(points) < max(entry.group_size, 2):
        return order
    sign = _direction(first.expected_group_relation)
    steps = [high[1] - low[1] for low, high in combinations(points, 2) if high[0] > low[0]]
    if not sign or not steps or len(known) < len(levels):
        order.verdict = "relation_not_understood"
    else:
        order.verdict = "in_order" if all(sign * step > 0 for step in steps) else "out_of_order"
    return order


def _direction(relation: str) -> int:
    """1 for `sag_increases_as_load_increases`, -1 for `range_decreases_as_drag_increases`, 0 if unclear."""
    words = re.findall(r"[a-z]+", relation.lower())
    signs = [1 if re.fullmatch(_MORE, word) else -1 for word in words if re.fullmatch(f"{_MORE}|{_LESS}", word)]
    return math.prod(signs) if len(signs) in (1, 2) and "not" not in words else 0

"""Which models a comparison is between, and whether they sat the same exam."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_agent.case import fold
from harness_agent.errors import InputError, some
from harness_agent.evidence import EvidenceTree
from harness_agent.store import EvaluationFolder, Folder, Roster, RunFolder


@dataclass(frozen=True)
class Source:
    """A run, or a part of one."""

    path: Path
    roster: Roster
    models: dict[str, EvaluationFolder]
    whole: bool
    """A run's root, with no model picked out."""

    def only(self, model_ids: Sequence[str]) -> "Source":
        known = {fold(model_id): model_id for model_id in self.models}
        model_ids = [known.get(fold(model_id), model_id) for model_id in model_ids]
        if unknown := [model_id for model_id in model_ids if model_id not in self.models]:
            raise InputError(f"{self.path} has no model {unknown[0]!r}; it has {some(list(self.models))}")
        return Source(self.path, self.roster, {model_id: self.models[model_id] for model_id in model_ids}, False)


def open_source(name: str | Path, run_root: Path | None = None) -> Source:
    """`name` is a run, a model's evaluation folder, `RUN:MODEL` or `RUN/MODEL`; with `run_root`, a model's id."""
    if run_root:
        return open_source(run_root).only([str(name)])
    path = Path(name)
    for folder in (path, path / "evaluation"):
        if Folder(folder).roster_path.is_file():
            Folder(folder).refuse_outside_links()
            roster = Folder(folder).roster()
            models = {model_id: RunFolder(folder).evaluation(model_id) for model_id in sorted(roster.missing)}
            if len(models) > 1 or any(own.path.is_dir() for own in models.values()):
                return Source(folder, roster, models, True)
            return Source(folder, roster, {model_id: EvaluationFolder(folder, model_id) for model_id in models}, False)
    text = str(path)
    splits = [(Path(text[:at]), text[at + 1 :]) for at, letter in enumerate(text) if letter == ":"]
    for run, model_id in [*splits, (path.parent, path.name)]:
        if Folder(run).roster_path.is_file():
            return open_source(run).only([model_id])
    raise InputError(
        f"{name}: no run is there. Give a folder that `eval` wrote, or RUN:MODEL, or a model's id with --run-root"
    )


def matched_models(a: Source, b: Source) -> list[tuple[str, str]]:
    """The one model of each, whatever their ids, or else the models that both have."""
    if len(a.models) == len(b.models) == 1:
        return list(zip(a.models, b.models, strict=True))
    if shared := [model_id for model_id in a.models if model_id in b.models]:
        return [(model_id, model_id) for model_id in shared]
    raise InputError(
        f"{a.path} has {some(list(a.models))}, and {b.path} has {some(list(b.models))}. "
        "Say which to compare, as RUN:MODEL"
    )


def require_same_exam(a: Source, b: Source) -> None:
    if differences := _plan_differences(a.roster, b.roster) or list(_exam_differences(a, b)):
        raise InputError(
            f"{a.path} (A) and {b.path} (B) were not scored alike: {some(differences, separator='; ')}. "
            "Evaluate both under the same plan, judge, cases and version"
        )


def _plan_differences(a: Roster, b: Roster) -> list[str]:
    found = list(_differences(a.judge or "none", b.judge or "none", "the judge"))
    if a.plan_hash != b.plan_hash:
        ours, theirs = ({k: v for k, v in run.settings.items() if k not in ("name", "judge")} for run in (a, b))
        found += [f"the plan's {difference}" for difference in _differences(ours, theirs, "")]
        found = found or [f"the plan is {a.plan} ({a.plan_hash[:8]}) in A and {b.plan} ({b.plan_hash[:8]}) in B"]
    return found


def _differences(a: Any, b: Any, place: str) -> Iterator[str]:
    if isinstance(a, dict | None) and isinstance(b, dict | None):
        for key in sorted((a or {}) | (b or {})):
            yield from _differences((a or {}).get(key), (b or {}).get(key), f"{place}.{key}".lstrip("."))
    elif a != b:
        ours, theirs = ("not set" if value is None else json.dumps(value, ensure_ascii=False) for value in (a, b))
        yield f"{place} is {ours} in A and {theirs} in B"


def _exam_differences(a: Source, b: Source) -> Iterator[str]:
    exams = {entry.case_id: entry.exam for entry in b.roster.cases}
    if not (
        changed := [entry.case_id for entry in a.roster.cases if exams.get(entry.case_id, entry.exam) != entry.exam]
    ):
        return
    others = f" (the exams of {len(changed)} cases differ)" if len(changed) > 1 else ""
    ours, theirs = _some_tree(a, changed[0]), _some_tree(b, changed[0])
    causes = list(_causes(ours, theirs)) if ours and theirs else []
    causes = causes or ["its initial image, its case plan or the version of HarnessEval differs"]
    yield f"in case {changed[0]}{others}, {causes[0]}"
    yield from causes[1:]


def _causes(a: EvidenceTree, b: EvidenceTree) -> Iterator[str]:
    if a.hashes.case != b.hashes.case:
        yield "the manifest's entry differs"
    yield from (f"the version of {found}" for found in _differences(a.skill_versions, b.skill_versions, ""))
    roles = {skill.id: skill.role for skill in a.root.skills}
    for skill in b.root.skills:
        yield from _differences(roles.get(skill.id, skill.role), skill.role, f"the role of {skill.id}")


def _some_tree(source: Source, case_id: str) -> EvidenceTree | None:
    for model_id, folder in source.models.items():
        for entry, places in source.roster.rollouts(model_id):
            if entry.case_id == case_id and places and folder.tree_path(entry.family, places[0].name).is_file():
                return folder.tree(entry.family, places[0].name)
    return None

"""`verify run`: does every stored figure follow from the trees? Loads no model."""

import csv
import io
import json
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness_agent.case import Case
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree
from harness_agent.exam import ENGINE
from harness_agent.files import read_text, to_json
from harness_agent.manifest import load_manifest
from harness_agent.planning import case_hash
from harness_agent.rankings.leaderboard import summarise
from harness_agent.results import Gap, Result, result_of, stored_results
from harness_agent.score_file import score_file
from harness_agent.scoring import Formula, score_root
from harness_agent.sources import source_digest
from harness_agent.store import EvaluationFolder, Folder, Place, Roster, RunFolder
from harness_agent.tables import summary_files, tables_version
from harness_agent.verify import prune

_SENTENCES = ("reasoning", "reason", "notes")


def verify(path: Path, manifest: Path | None, model_id: str | None, is_evaluation: bool = False) -> list[str]:
    """The problems of a run, or of one model's evaluation folder, each once."""
    cases = load_manifest(manifest).cases if manifest else []
    if not path.is_dir():
        raise InputError(f"{path} is not a folder")
    (run := RunFolder(path)).refuse_outside_links()
    if is_evaluation:
        problems = check_evaluation(EvaluationFolder(path, model_id or min(run.roster().missing, default="")), cases)
    else:
        problems = check_evaluation(run.evaluation(model_id), cases) if model_id else check_run(run, cases)
    return list(dict.fromkeys(problems))


def check_run(run: RunFolder, cases: Sequence[Case] = ()) -> Iterator[str]:
    """Each problem, starting with the file that has it."""
    try:
        roster = run.roster()
    except InputError as error:
        yield str(error)
        return
    results = {}
    for model_id in roster.missing:
        folder = run.evaluation(model_id)
        known = yield from _check_evaluation(folder, cases, roster)
        results[model_id] = stored_results(folder, roster, known)
    yield from _check_files(run, summary_files(summarise(roster, results)), roster.written_by == tables_version())


def check_evaluation(folder: EvaluationFolder, cases: Sequence[Case] = ()) -> Iterator[str]:
    return _check_evaluation(folder, cases, None)


def _check_evaluation(
    folder: EvaluationFolder, cases: Sequence[Case], run: Roster | None
) -> Generator[str, None, dict[Place, Result | Gap]]:
    """Returns the figures of the trees that it read, where the run has the same exam, so that each is read once."""
    try:
        roster = folder.roster()
    except InputError as error:
        yield str(error)
        return {}
    if folder.model_id not in roster.missing:
        yield f"{folder.roster_path}: this is the evaluation of {', '.join(roster.missing)}, not {folder.model_id}"
        return {}
    exams = {entry.case_id: entry.exam for entry in roster.cases}
    unscored = [(case.family, case.case_id) for case in cases if case.case_id not in exams]
    unscored += [
        (entry.family, entry.case_id) for entry in (run or roster).cases if exams.get(entry.case_id) != entry.exam
    ]
    for family, case_id in dict.fromkeys(unscored):
        yield f"{folder.tree_path(family, case_id)}: the case has no score under this run's plan and manifest"
    hashes, known = {case.case_id: case_hash(case) for case in cases}, {}
    for entry, places in roster.rollouts(folder.model_id):
        if not places:
            yield f"{folder.tree_path(entry.family, entry.case_id)}: missing, since the model has no video for the case"
        for place in places:
            try:
                tree = folder.tree(place.family, place.name)
            except InputError as error:
                yield str(error)
                continue
            known[place], path = result_of(tree, entry), folder.tree_path(place.family, place.name)
            if tree.hashes.exam != entry.exam:
                yield f"{path}: it belongs to another plan than {folder.roster_path.name} says"
            if hashes.get(entry.case_id) not in (None, tree.hashes.case):
                yield f"{path}: the manifest's case has changed since it was scored"
            if tree.root.score is None:
                yield f"{path}: {tree.root.reasoning}"
            yield from check_tree(tree, folder, place)
    results = {folder.model_id: stored_results(folder, roster, known)}
    yield from _check_files(folder, summary_files(summarise(roster, results)), roster.written_by == tables_version())
    return {} if unscored else known


def check_tree(tree: EvidenceTree, folder: EvaluationFolder, place: Place) -> Iterator[str]:
    """Problems with a tree's shape, files and arithmetic, and with the scores file beside it."""
    path, scores_path = folder.tree_path(place.family, place.name), folder.scores_path(place.family, place.name)
    if (tree.model_id, tree.family, tree.case_id, tree.sample) != place:
        yield f"{path}: it belongs to another model, case or sample"
    if defects := tree.defects():
        yield from (f"{path}: {defect}" for defect in defects)
        return
    for name in sorted(tree.files()):
        if not _has_content(path.parent / name):
            yield f"{path.parent / name}: missing or empty, but {path.name} cites it"
    skills = [
        skill.model_copy(update={"questions": [prune(question, tree.verifier) for question in skill.questions]})
        for skill in tree.root.skills
    ]
    try:
        expected = score_root(tree.root.model_copy(update={"skills": skills}), _own_formulas(tree, path))
    except InputError as error:
        yield str(error)
        return
    exact = tree.hashes.engine == source_digest(ENGINE)
    if expected != tree.root:
        stored, wanted = tree.root.model_dump(), expected.model_dump()
        if difference := _difference(stored, wanted if exact else _as_written(stored, wanted), "root"):
            yield f"{path}: {difference}"
    yield from _check_files(Folder(scores_path.parent), {scores_path.name: to_json(score_file(tree))}, exact)


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except (OSError, ValueError):
        return False


def _own_formulas(tree: EvidenceTree, path: Path) -> dict[str, Formula]:
    if not (skill_ids := [skill.id for skill in tree.root.skills if skill.own_formula]):
        return {}
    from harness_agent.registry import formula_of  # Imports every skill, which most checks can do without.

    return {skill_id: formula_of(skill_id, str(path)) for skill_id in skill_ids}


def _check_files(folder: Folder, expected: dict[str, str], exact: bool) -> Iterator[str]:
    """Files that another version wrote are not `exact`: only their figures must agree, and none of Markdown's."""
    for name, text in expected.items():
        path = folder.path / name
        try:
            if (stored := read_text(path)) == text:
                continue
            if name.endswith(".json"):
                found, wanted, place = json.loads(stored), json.loads(text), ""
            elif exact:
                found, wanted, place = *(dict(enumerate(each.splitlines(), 1)) for each in (stored, text)), "line"
            elif name.endswith(".csv"):
                found, wanted, place = *(list(csv.DictReader(io.StringIO(each))) for each in (stored, text)), "row"
            else:
                continue
            difference = _difference(found, wanted if exact else _as_written(found, wanted), place)
        except InputError as error:
            yield str(error)
        except (ValueError, RecursionError) as error:
            yield f"{path}: not valid JSON: {error}"
        except csv.Error as error:
            yield f"{path}: not valid CSV: {error}"
        else:
            yield from [f"{path}: {difference.strip()}"] if difference else []


def _as_written(stored: Any, expected: Any) -> Any:
    """What is expected, in the stored document's words, and without the fields that have been added since."""
    if isinstance(stored, dict) and isinstance(expected, dict):
        shared = [key for key in expected if key in stored]
        return {key: stored[key] if key in _SENTENCES else _as_written(stored[key], expected[key]) for key in shared}
    if isinstance(stored, list) and isinstance(expected, list) and len(stored) == len(expected):
        return list(map(_as_written, stored, expected))
    return expected


def _difference(stored: Any, expected: Any, place: str) -> str | None:
    """The first place where two documents differ."""
    if stored == expected:
        return None
    if isinstance(stored, list) and isinstance(expected, list):
        stored, expected = dict(enumerate(stored)), dict(enumerate(expected))
    if isinstance(stored, dict) and isinstance(expected, dict):
        # Figures are named before the sentences that quote them.
        for key in sorted(expected | stored, key=lambda key: key in _SENTENCES):
            if difference := _difference(stored.get(key, "absent"), expected.get(key, "absent"), f"{place} {key}"):
                return difference
    return f"{place} is {str(stored)[:120]}, but the evidence gives {str(expected)[:120]}"

"""One script file for each rollout, which the report loads on demand: a page on disk may not `fetch`."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from harness_agent import evidence, failure_modes, faults
from harness_agent.errors import InputError
from harness_agent.files import digest_files, write_atomically
from harness_agent.store import Place, Roster, RunFolder

_OURS = re.compile(r"[0-9a-f]{16}\.js")


def write_rollouts(run: RunFolder, roster: Roster, folder: Path) -> dict[Place, str]:
    """Bring the files up to date, and give each one's stem. A rollout with no current tree has none.

    A stem is a hash of all that the file depends on, so a file that exists is up to date.
    """
    code = digest_files(
        [Path(__file__), *(Path(module.__file__ or "") for module in (evidence, failure_modes, faults))]
    )
    present = {path.stem for path in folder.glob("*.js") if _OURS.fullmatch(path.name)}
    stems = {}
    for place, entry in roster.places():
        with suppress(FileNotFoundError, InputError):  # The summary lists it as a gap, with the reason.
            path = run.tree_path(place)
            status = path.stat()
            key = [code, entry.exam, place.model_id, place.name, status.st_size, status.st_mtime_ns]
            stem = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
            if stem not in present:
                if (tree := run.tree(place)).hashes.exam != entry.exam:
                    continue
                write_atomically(folder / f"{stem}.js", _script(tree, path.parent.relative_to(run.path)))
            stems[place] = stem
    for stem in present.difference(stems.values()):
        (folder / f"{stem}.js").unlink(missing_ok=True)
    return stems


def _script(tree: evidence.EvidenceTree, home: Path) -> bytes:
    """`home` is the tree's folder within the run."""
    failures = faults.failures(tree)
    findings = (finding for skill in tree.root.skills for question in skill.questions for finding in question.findings)
    names = {failure.name for failure in failures} | {finding.fault for finding in findings if finding.fault}
    titles = [(name, faults.mode_of(name).title) for name in sorted(names)]
    data = {"home": f"../{home.as_posix()}/", "tree": tree, "failures": failures, "titles": titles}
    return b"document.currentScript.rollout = %s;\n" % to_json(data)

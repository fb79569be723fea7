"""`generate`: one command for all the jobs, so that the model loads once, and again for those that it leaves."""

import logging
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from harness_agent.case import Case
from harness_agent.cases.folder import write_manifest
from harness_agent.errors import HarnessError, InputError, RolloutError
from harness_agent.files import digest, digest_files, to_json, write_atomically
from harness_agent.generation.adapter import Adapter, load_adapter
from harness_agent.generation.jobs import RECORD, Job, folder_name, model_identity
from harness_agent.generation.shown import shown_case
from harness_agent.locks import held
from harness_agent.manifest import Manifest
from harness_agent.taxonomy import axis_of

logger = logging.getLogger(__name__)
_TAIL_BYTES = 2000


@dataclass
class Generated:
    made: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Done before."""
    failed: dict[str, str] = field(default_factory=dict)
    """The reason for each case that has no video."""


def generate_videos(
    adapter_path: Path,
    model: str,
    model_id: str,
    manifest: Manifest,
    cases: Sequence[Case],
    output_root: Path,
    progress: Callable[[int, int], None],
) -> Generated:
    root, model_id = output_root.resolve(), folder_name(model_id)
    # The command starts in another folder. What names no file is passed as typed, since it may be a hub's name.
    model = str(Path(model).absolute()) if model and Path(model).exists() else model
    logs = root / "logs" / "generate" / model_id
    with tempfile.TemporaryDirectory(prefix="request-", dir=_made(logs)) as scratch:
        told = {"model": model, "model_id": model_id, "generation_root": root, "outputs_root": root / "outputs"}
        files = {"request": Path(scratch, "request.json"), "manifest": Path(scratch, "manifest.json")}
        adapter = load_adapter(adapter_path, told | files)
        adapter.check()
        _keep_answers_apart(adapter, manifest.path.resolve())
        identity = model_identity(model, [root, adapter.path, manifest.path.absolute()])
        jobs = [_job(case, manifest, model_id, identity, root, logs / "replaced") for case in cases]
        with held(logs / ".lock", f"Another command is generating {model_id} in {root}."):
            return _Generation(adapter, Path(scratch), logs, progress).run(jobs)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _job(case: Case, manifest: Manifest, model_id: str, model: str, root: Path, attic: Path) -> Job:
    image = manifest.initial_image(case)
    folder = root / "outputs" / (axis_of(case.family) or case.family) / case.family / model_id / case.case_id
    inputs = digest([model, shown_case(case, None), image and digest_files([image])])
    return Job(case, model_id, image, folder, inputs, attic)


def _keep_answers_apart(adapter: Adapter, manifest: Path) -> None:
    for name in ("generation_root", "outputs_root"):
        if adapter.uses(name) and manifest.is_relative_to(adapter.placeholders[name]):
            raise InputError(
                f"The adapter is given {{{name}}}, which holds {manifest.name} and so the answers. "
                "Give an --output-root that the manifest is not in."
            )
    known = [
        str(adapter.folder),
        *(adapter.placeholders[name] for name in ("adapter_root", "generation_root", "model")),
    ]
    if any(folder and manifest.is_relative_to(Path(folder).resolve()) for folder in known):
        logger.warning("%s holds the answers, and lies in a folder that the model works in. Keep it apart.", manifest)


class _Generation:
    def __init__(self, adapter: Adapter, scratch: Path, logs: Path, progress: Callable[[int, int], None]) -> None:
        self._adapter, self._scratch, self._logs, self._progress = adapter, scratch, logs, progress
        self._result, self._total = Generated(), 0

    def run(self, jobs: Sequence[Job]) -> Generated:
        self._put_away_moved(jobs)
        waiting = []
        for job in jobs:
            job.restore()
            if job.is_done():
                self._result.skipped.append(job.case.case_id)
            else:
                waiting.append(job)
        self._total, batches = len(waiting), deque([(waiting, 0)] if waiting else [])
        while batches:
            batch, barren = batches.popleft()
            begun, untouched = self._attempt(batch)
            # The cause is a job that it had begun, or else the next. Those are tried alone, after the others.
            # If the others twice get nowhere, the cause may be any of them.
            barren = barren + 1 if len(begun) + len(untouched) == len(batch) else 0
            apart = len(untouched) if barren > 1 else 1
            batches.extendleft([(untouched[apart:], barren)] if untouched[apart:] else [])
            batches.extend(([job], 0) for job in (*begun, *untouched[:apart]))
        self._show(0)
        return self._result

    def _put_away_moved(self, jobs: Sequence[Job]) -> None:
        """A case whose family has changed would otherwise have two videos."""
        by_place = {job.folder.parts[-2:]: job for job in jobs}
        for record in list(Path(self._adapter.placeholders["outputs_root"]).glob(f"*/*/*/*/{RECORD}")):
            if (job := by_place.get(record.parent.parts[-2:])) and not (
                job.folder.exists() and job.folder.samefile(record.parent)
            ):
                job.put_away(record.parent)

    def _attempt(self, batch: list[Job]) -> tuple[list[Job], list[Job]]:
        """Run the command on a batch. Give the jobs that deserve another try: those it had begun, and the others."""
        self._write_request(batch)
        log = next(path for number in count(1) if not (path := self._logs / f"run-{number:04}.log").exists())
        for job in batch:
            job.begin()
        failure: str | None = "was interrupted"
        try:
            failure = self._adapter.run(log, lambda: self._show(sum(job.video.exists() for job in batch)))
        finally:
            left = self._collect(batch, whole=not failure)
        if failure and len(batch) > 1:
            logger.warning("The model %s; %d of its jobs are tried again. See %s", failure, len(left), log)
            return [job for job, problem in left if problem], [job for job, problem in left if not problem]
        for job, problem in left:
            found = f"{problem}, so it is moved to {job.attic}" if problem else f"There is no {job.video.name}"
            ending = f"The model {failure}. " if failure else ""
            self._result.failed[job.case.case_id] = f"{ending}{found}. {_last_words(log)}See {log}"
        return [], []

    def _collect(self, batch: list[Job], whole: bool) -> list[tuple[Job, str | None]]:
        """Accept what is finished. Give the other jobs, with what is wrong with the video if there is one."""
        written = {job.folder: job.video.stat().st_mtime_ns for job in batch if job.video.is_file()}
        last, left = max(written.values(), default=0), list[tuple[Job, str | None]]()
        for job in batch:
            if job.folder not in written:
                left.append((job, None))
                continue
            try:
                # A writer that is stopped may close its file properly, and the part of a video then decodes.
                if not whole and written[job.folder] == last and not job.is_vouched_for:
                    raise RolloutError(f"{job.video.name} may be unfinished: no {job.metadata.name} followed it")
                job.accept()
                self._result.made.append(job.case.case_id)
            except HarnessError as error:
                job.put_away(job.video, job.metadata)  # Or `eval` would score it.
                left.append((job, str(error)))
        return left

    def _write_request(self, batch: list[Job]) -> None:
        """Images are copied, since their own folder may hold the manifest or true rollouts, and their names, hints."""
        cases, jobs, values = [], list[dict[str, Any]](), self._adapter.placeholders
        model = {name: values[name] for name in ("model", "model_id")}
        for job in batch:
            image = job.image and _made(self._scratch / "initial") / f"{job.case.case_id}{job.image.suffix.lower()}"
            if job.image and image and not image.exists():
                shutil.copyfile(job.image, image)
            cases.append(case := shown_case(job.case, image))
            places = {"output_dir": job.folder, "output_video": job.video, "metadata": job.metadata}
            named = {"case_id": case["case_id"], "taxonomy": case["taxonomy"]}
            named["action_id"] = case["interaction"]["action"].get("action_id", case["case_id"])
            jobs.append(named | model | case["world"] | {"initial_observation": image} | case["interaction"] | places)
        write_manifest(Path(values["manifest"]), cases, "request")
        roots = {name: values[name] for name in ("manifest", "generation_root", "outputs_root")}
        request = {"schema_version": "harnesseval.model_generation_request", **model, **roots, "jobs": jobs}
        write_atomically(Path(values["request"]), to_json(request))

    def _show(self, unchecked: int) -> None:
        self._progress(len(self._result.made) + len(self._result.failed) + unchecked, self._total)


def _last_words(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f"It last printed: {lines[-1][-300:]!r}. " if lines else ""

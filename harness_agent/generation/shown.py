"""What a model may be shown of a case. Fields are let through by name, so an unknown one can't carry an answer."""

from pathlib import Path
from typing import Any

from harness_agent.case import Case, Chunk, Command
from harness_agent.taxonomy import axis_of

_LABELS = ("type", "action_id", "control_scheme")
"""Fields of a published action that adapters choose their prompts by."""


def shown_case(case: Case, image: Path | None) -> dict[str, Any]:
    tags, action = case.world.source_tags, case.action
    labels = {name: value for name in _LABELS if isinstance(value := (action.model_extra or {}).get(name), str)}
    told = {"text": action.text, "parameters": action.parameters, "chunks": [_chunk(chunk) for chunk in action.chunks]}
    return {
        "case_id": case.case_id,
        "taxonomy": {"primary_axis": axis_of(case.family), "probe_family": case.family},
        "world": {
            "initial_observation": image and {"type": "image", "path": str(image)},
            "source_tags": {"scene": tags.scene, "perspective": tags.perspective},
        },
        "interaction": {"action": labels | _given(told)},
    }


def _chunk(chunk: Chunk) -> dict[str, Any]:
    actions, action = [_command(command) for command in chunk.actions], chunk.action and _command(chunk.action)
    return _given(
        {"chunk_id": chunk.chunk_id, "actions": actions, "action": action, "camera_poses": chunk.camera_poses}
    )


def _command(command: Command) -> dict[str, Any]:
    return _given(command.model_dump(include={"type", "action", "text"}, exclude_unset=True))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}

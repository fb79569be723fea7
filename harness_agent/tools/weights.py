"""Finding a model's weights on this machine, and downloading them if they aren't there."""

import os
from pathlib import Path
from typing import Any

from harness_agent.errors import ToolError
from harness_agent.run_plan import ModelChoice
from harness_agent.tools.hub import refusal

FETCH = "Run `harnesseval fetch`, with the same --plan, while online"
_HUB_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "harnesseval")


def hub_folder(choice: ModelChoice, download: bool = True) -> tuple[Path, str]:
    """The folder of a Hugging Face model, and its exact version."""
    if choice.local_path:
        return choice.local_path, choice.identity
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    why = ""
    try:
        # The cached copy comes first, so that a run needs no network and its weights don't change under it.
        paths: list[Any] = [try_to_load_from_cache(choice.model, name) for name in _HUB_FILES]
        if not all(isinstance(path, str) for path in paths):  # All afresh, or they could be of two revisions.
            why = refusal(choice.model) if download else ""
            offline = bool(why) or not download
            paths = [hf_hub_download(choice.model, name, local_files_only=offline) for name in _HUB_FILES]
    except Exception as error:
        failure = f", and {why or f'its download failed ({type(error).__name__})'}" * download
        raise ToolError(
            f"{choice.model} is not on this machine{failure}. {FETCH}, or set `model` in a plan to a folder with it."
        ) from error
    folder = Path(paths[0]).parent
    return folder, f"{choice.model}@{folder.name[:12]}"


def weights_file(url: str, folder: Path, variable: str, download: bool, hash_prefix: str | None = None) -> Path:
    """`variable` is the setting that names a local copy instead."""
    import torch

    path, failure = folder / url.rpartition("/")[2], ""
    if download and not path.is_file():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), hash_prefix, progress=False)
        except OSError:
            failure = f", and {url} can't be reached"
    if not path.is_file():
        raise ToolError(f"{path.name} is not on this machine{failure}. {FETCH}, or set {variable} to a copy.")
    return path

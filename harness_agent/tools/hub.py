"""Loading a Hugging Face model without waiting for a network that isn't there."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from harness_agent.errors import ToolError, describe

Model = TypeVar("Model")


def refusal(name: str) -> str:
    """Why the hub won't give a model, if it won't. A download takes half a minute of retries to find that out."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except (RepositoryNotFoundError, HFValidationError):
        return "huggingface.co has no such model, or wants a log-in for it"
    except HfHubHTTPError:  # The hub is there, and a download knows which of its errors to retry.
        pass
    except Exception:
        return "huggingface.co can't be reached"
    return ""


def cached_first(name: str, load: Callable[[bool], Model], flag: str, download: bool = True) -> Model:
    """So that a run needs no network. `load` takes `local_files_only`; `flag` has `fetch` get the model."""
    from huggingface_hub import try_to_load_from_cache

    try:
        return load(True)
    except Exception as error:
        if Path(name).is_dir():
            raise
        why = refusal(name) if download else ""
        if why or not download:
            begun = isinstance(try_to_load_from_cache(name, "config.json"), str)
            state = "Its copy here doesn't load" if begun else "It is not on this machine"
            remedy = f"Run `harnesseval fetch {flag}` while online."
            raise ToolError(f"{state}{f', and {why}' * bool(why)}. {remedy}{f' {describe(error)}' * begun}") from error
    return load(False)

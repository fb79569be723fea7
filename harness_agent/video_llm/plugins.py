"""Finding a task or a metric by name: a built-in one, or one that a package registers by entry point."""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

from harness_agent.errors import InputError, describe
from harness_agent.video_llm.metrics import METRICS, Metric
from harness_agent.video_llm.tasks import TASKS, Task


def find_task(name: str) -> type[Task]:
    return _find("task", name, TASKS, lambda own: isinstance(own, type) and issubclass(own, Task), "a subclass of Task")


def find_metric(name: str) -> Metric:
    return _find("metric", name, METRICS, callable, "a function")


def _find(kind: str, name: str, built_in: Mapping[str, Any], fits: Callable[[Any], bool], wanted: str) -> Any:
    """Only the plugin that is asked for is loaded, so a broken one harms no other."""
    if name.lower() in built_in:
        return built_in[name.lower()]
    if name not in (entries := entry_points(group=f"harnesseval.video_llm.{kind}s")).names:
        raise InputError(f"no {kind} {name!r}; there are {', '.join([*built_in, *sorted(entries.names)])}")
    try:
        if not fits(plugin := entries[name].load()):
            raise TypeError(f"it is not {wanted}")
    except Exception as error:
        raise InputError(f"the {kind} {name} ({entries[name].value}) can't be loaded: {describe(error)}") from error
    return plugin

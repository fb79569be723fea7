"""A benchmark's config file: its task, its files' columns, its question types and its prompt."""

import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Literal

from pydantic import Field

from harness_agent.errors import InputError
from harness_agent.files import read_toml, validate
from harness_agent.run_plan import Table
from harness_agent.taxonomy import letters
from harness_agent.video_llm.records import Columns, Record

FieldName = Literal[
    "id", "answer", "answer_number", "start", "end", "question", "options", "type", "video", "seconds", "backgrounds",
    "prediction", "error",
]  # fmt: skip
_USUAL_COLUMNS: dict[FieldName, tuple[str, ...]] = {
    "id": ("question_id", "id", "qid", "query_id", "item_id", "clip_id", "image_id", "video_id"),
    "answer": (
        *("answer", "answers", "gt_answer", "references", "reference", "captions", "caption", "summary", "description"),
        *("spans", "span", "relevant_windows", "timestamps", "timestamp", "ground_truth", "gt", "label", "target"),
    ),
    "answer_number": ("answer_number", "answer_index", "answer_idx"),
    "start": ("start", "start_time"),
    "end": ("end", "end_time"),
    "question": ("question", "query", "instruction", "sentence"),
    "options": ("options", "candidates", "choices"),
    "type": ("question_type", "task_name", "task_type", "type", "category"),
    "video": ("video", "video_name", "video_path", "video_file", "video_id", "vid"),
    "seconds": ("duration", "video_len", "video_length", "video_duration", "seconds", "length"),
    "backgrounds": ("9_background", "backgrounds"),
    "prediction": (
        *("prediction", "pred", "predicted", "predicted_answer", "pred_answer", "model_answer", "response", "reply"),
        *("output", "pred_relevant_windows", "answer", "caption", "description", "summary", "spans", "span", "text"),
    ),
    "error": ("error",),
}


class Signature(Table):
    """How a benchmark's references are recognised when none is named."""

    columns: list[str] = Field(min_length=1)
    ids: re.Pattern[str] = re.compile(".*")

    def fits(self, records: Sequence[Record], id_column: str) -> bool:
        return all(
            set(map(letters, self.columns)) <= set(record.cells)
            and self.ids.fullmatch(str(record.cells.get(id_column)))
            for record in records
        )


class Benchmark(Table):
    name: str = ""
    task: str | None = None
    metrics: list[str] = Field(default_factory=list)
    prompt: str | None = None
    """With `{question}` and `{options}`."""
    columns: dict[FieldName, str] = Field(default_factory=dict)
    types: dict[str, str] = Field(default_factory=dict)
    """Names for the codes in the type column."""
    groups: dict[str, list[str]] = Field(default_factory=dict)
    """Types that are also reported pooled."""
    first_option: Literal[0, 1] | None = None
    """The number that stands for option A."""
    row_per_reference: bool = False
    """Rows that share an id are one item with several references."""
    video_prefix: str = ""
    tokens: re.Pattern[str] = re.compile(r"[^\W_]+")
    """A caption's words, after lower-casing."""
    signature: Signature | None = None

    @property
    def headings(self) -> Columns:
        own = self.columns
        # A file of predictions may name its ids in another way, so the usual names stay as second choices.
        return {
            field: list(dict.fromkeys((own.get(field, usual[0]), *usual))) for field, usual in _USUAL_COLUMNS.items()
        }


def built_in() -> dict[str, Path]:
    folder = Path(str(resources.files("harness_agent.config") / "benchmarks"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_benchmark(choice: str) -> Benchmark:
    """A built-in one by name, or a TOML file."""
    if not (path := built_in().get(choice.lower(), Path(choice))).is_file():
        raise InputError(f"no benchmark {choice!r}: give {', '.join(built_in())} or the path of a TOML file")
    return validate(Benchmark, {"name": path.stem} | read_toml(path), path)


def recognise(records: Sequence[Record]) -> Benchmark:
    """The built-in benchmark that these references come from, or else a plain one."""
    for benchmark in map(load_benchmark, built_in()):
        if benchmark.signature and benchmark.signature.fits(records, letters(benchmark.headings["id"][0])):
            return benchmark
    return Benchmark()

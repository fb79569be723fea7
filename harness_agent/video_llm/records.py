"""Reading JSON, JSON Lines, CSV and Parquet as rows that know where they stand in their file."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

from harness_agent.errors import InputError, describe
from harness_agent.files import MAX_DOCUMENT_BYTES, read_bytes, read_text, refuse_crowded
from harness_agent.taxonomy import letters
from harness_agent.user_tables import MAX_ROWS, check_table_size, read_table

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet")
Columns = Mapping[str, Sequence[str]]
"""For each field, the headings that may hold it, best first."""
_TOP = 2**16
_BATCH_ROWS = 64
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_LISTS = ("annotations", "data", "items", "predictions", "questions", "results")
"""Keys under which one object may hold the rows."""


@dataclass(frozen=True, slots=True)
class Record:
    path: Path
    place: str
    cells: dict[str, Any]
    """By the `letters` of each heading."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.place}: {problem}")


def read_records(path: Path, ids: Sequence[str], values: Sequence[str]) -> list[Record]:
    """Rows that have one of the `ids` columns and one of `values`. An object from ids to values gives both."""
    if path.suffix.lower() == ".parquet":
        records = list(_parquet(path))
    elif path.suffix.lower() not in (".csv", ".tsv") and _is_json(path):
        records = list(islice(_Json(path).records(ids, values[0]), MAX_ROWS + 1))
        check_table_size(path, len(records))
    else:
        # Names that the file never uses would only lengthen the message about a missing header.
        top = letters(read_text(path)[:_TOP])
        ids, values = ([name for name in names if letters(name) in top] or names[:1] for names in (ids, values))
        rows = read_table(path, dict.fromkeys((*ids, *values), ()), *product(ids, values))
        records = [_record(path, f"line {row.line}", row.cells) for row in rows]
    if not records:
        raise InputError(f"{path}: has no rows")
    return records


def find_columns(records: Sequence[Record], columns: Columns) -> dict[str, str]:
    """Each field's column. It is chosen once for the file, so that a blank `pred` never falls back on `answer`."""
    present = {name for record in records for name in record.cells}
    found = {field: [letters(name) for name in names if letters(name) in present] for field, names in columns.items()}
    return {field: names[0] for field, names in found.items() if names}


def as_text(value: object) -> str:
    """A cell that holds one plain value. Tables with gaps store whole numbers as 3.0."""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"expected text or a number, not {str(value)[:60]}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value != value else str(value).encode(errors="replace").decode()


def _record(path: Path, place: str, cells: Mapping[str, Any]) -> Record:
    return Record(path, place, {letters(name): value for name, value in cells.items()})


def _is_json(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or read_bytes(path).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"[", b"{")


def _parquet(path: Path) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        columns = [group.column(number) for group in groups for number in range(group.num_columns)]
        check_table_size(path, file.metadata.num_rows, sum(column.num_values for column in columns))
        size, rows = sum(column.total_uncompressed_size for column in columns), list[dict[str, Any]]()
        # A long text that is stored once may stand in every row, which only unpacking shows.
        batches, unpacked = file.iter_batches(_BATCH_ROWS, use_threads=False), 0
        while max(size, unpacked) <= MAX_DOCUMENT_BYTES and (batch := next(batches, None)) is not None:
            rows += batch.to_pylist()
            unpacked += batch.nbytes
        if max(size, unpacked) > MAX_DOCUMENT_BYTES:
            raise InputError(f"{path}: unpacked, it is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not valid Parquet ({describe(error)[:200]})") from error
    return (_record(path, f"row {number}", row) for number, row in enumerate(rows, 1))


class _Json:
    """Steps through the outer list or object by hand, because the parser doesn't say where a value began."""

    def __init__(self, path: Path) -> None:
        self._path, self._text, self._decoder = path, read_text(path), json.JSONDecoder()
        self._counted, self._line = 0, 1
        refuse_crowded(self._text.encode(), path)

    def records(self, ids: Sequence[str], value_column: str) -> Iterator[Record]:
        """By content, since JSON Lines is often saved as `.json`."""
        values = list(islice(self._values(), MAX_ROWS + 1))
        check_table_size(self._path, len(values))
        if len(values) > 1 or not values:
            yield from (self._row(self._place(at), value) for at, value in values)
            return
        at, whole = values[0]
        if isinstance(whole, dict) and not {letters(name) for name in ids} & set(map(letters, whole)):
            members = list(self._members(at))
            if not (lists := [start for key, start, value in members if key in _LISTS and isinstance(value, list)]):
                for key, start, value in members:
                    cells = value if isinstance(value, dict) else {value_column: value}
                    yield self._row(self._place(start), {ids[0]: key} | cells)
                return
            at = lists[0]
        elif not isinstance(whole, list):
            yield self._row(self._place(at), whole)
            return
        for number, (_, start, value) in enumerate(self._members(at), 1):
            yield self._row(f"{self._place(start)}, item {number}", value)

    def _row(self, place: str, value: object) -> Record:
        if not isinstance(value, dict):
            raise InputError(f"{self._path}: {place}: expected an object with an id, not {str(value)[:60]}")
        return _record(self._path, place, value)

    def _values(self) -> Iterator[tuple[int, Any]]:
        at = self._skip(0)
        while at < len(self._text):
            try:
                value, end = self._decoder.raw_decode(self._text, at)
            except json.JSONDecodeError as error:
                # A row that is cut short is only found out on the next line.
                line = self._place(at) if at > self._skip(0) or self._path.suffix != ".json" else f"line {error.lineno}"
                raise InputError(f"{self._path}: {line}: not valid JSON: {error.msg}") from error
            except (RecursionError, ValueError) as error:
                raise InputError(f"{self._path}: {self._place(at)}: not valid JSON: {str(error)[:80]}") from error
            yield at, value
            at = self._skip(end)

    def _members(self, start: int) -> Iterator[tuple[str, int, Any]]:
        """The key, start and value of each member of a valid list or object. A repeated key is given each time."""
        keyed, at, key = self._text[start] == "{", self._skip(start + 1), ""
        while self._text[at] not in "]}":
            begins = at
            if keyed:
                key, end = self._decoder.raw_decode(self._text, at)
                at = self._skip(self._skip(end) + 1)
            value, end = self._decoder.raw_decode(self._text, at)
            yield key, at if isinstance(value, list) else begins, value
            at = self._skip(end)
            at = self._skip(at + (self._text[at] == ","))

    def _skip(self, at: int) -> int:
        return space.end() if (space := _SPACE.match(self._text, at)) else at

    def _place(self, at: int) -> str:
        """Places are asked for in order, so each line is counted once."""
        self._line += self._text.count("\n", self._counted, at)
        self._counted = at
        return f"line {self._line}"

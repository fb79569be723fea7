"""Reading a CSV table as people and spreadsheets save it: any usual separator, a title, empty rows, any letter case."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness_agent.errors import InputError
from harness_agent.files import MAX_VALUES, read_text, refuse_crowded
from harness_agent.taxonomy import letters, snake_case

_SEPARATORS = ",;\t|"
MAX_ROWS = 1_000_000
_MOST_COLUMNS = 10_000
_HEADER_WITHIN = 50
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    """Trimmed, by column: under the caller's name for it, or else its heading in snake case."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def where(self) -> str:
        return f"{self.path}: line {self.line}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")


def read_table(path: Path, columns: Mapping[str, Sequence[str]], *layouts: Sequence[str]) -> list[Row]:
    """The rows under the header. `columns` gives each column's other names.

    The header is the first row that has all the columns of one of the `layouts`; by default, all of `columns`.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: a workbook can't be read; save the sheet as CSV UTF-8")
    text, layouts = read_text(path), layouts or (list(columns),)
    check_table_size(path, text.count("\n") - 1)
    refuse_crowded(text.encode(), path, _SEPARATORS.encode())
    known = {letters(spelling): name for name, others in columns.items() for spelling in (name, *others)}

    def names(cells: list[str]) -> list[str]:
        return [known.get(letters(cell), snake_case(cell)) for cell in cells]

    seen: list[list[str]] = [[]]
    for separator in _SEPARATORS:
        records, header = _records(path, text, separator, strict=False), None
        with suppress(InputError):  # Under the wrong separator, a cell can outgrow the reader's limit.
            for line, cells in islice(records, _HEADER_WITHIN):
                seen.append(cells := cells[:_MOST_COLUMNS])
                if any(set(layout) <= set(names(cells)) for layout in layouts):
                    header = line, names(cells)
                    break
        if header:
            return list(_rows(path, text, separator, *header))
    nearest = max(seen, key=lambda cells: (sum(name in columns for name in names(cells)), len(cells)))
    found = f"the nearest row has {', '.join(nearest)[:200]}" if nearest else "the file is empty"
    wanted = "; or ".join(", ".join(layout) for layout in layouts)
    raise InputError(f"{path}: found no header with the columns {wanted} ({found})")


def check_table_size(path: Path, rows: int, values: int = 0) -> None:
    if rows > MAX_ROWS or values > MAX_VALUES:
        raise InputError(f"{path}: larger than the limit of {MAX_ROWS:,} rows or {MAX_VALUES:,} values")


def _rows(path: Path, text: str, separator: str, header_line: int, names: list[str]) -> Iterator[Row]:
    heading: list[str] = []
    for count, (line, cells) in enumerate(_records(path, text, separator, strict=True, start=header_line)):
        check_table_size(path, count, count * len(names))
        row = Row(path, line, dict.fromkeys(names, ""))
        heading = heading or cells
        if cells == heading:  # The header, here or again where files were joined.
            continue
        if any(cells[len(names) :]):
            raise row.error(f"more cells than the header has; put quotes around a cell that holds {separator!r}")
        for name, cell in zip(names, cells, strict=False):
            if name and row[name] and cell and row[name] != cell:
                raise row.error(f"two columns give {name}, as {row[name]!r} and {cell!r}; remove or rename one")
            row.cells[name] = cell or row[name]
        yield row


def _records(path: Path, text: str, separator: str, strict: bool, start: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row that isn't empty, with the line that it starts on."""
    lines = islice(io.StringIO(text, newline=""), start - 1, None)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), start
    try:
        for cells in reader:
            if any(cells := [cell.strip().removeprefix("\ufeff") for cell in cells]):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: not valid CSV ({error}); look for a stray quotation mark") from error

"""People's ratings of pairs, from the files that the rating page saves or a table made in a spreadsheet."""

import logging
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from harness_agent.case import fold
from harness_agent.errors import InputError, some
from harness_agent.evidence import Record
from harness_agent.rankings.comparable import Source, open_source
from harness_agent.rating.pairs import BLANK_TABLE, Contender, Pair, read_keys
from harness_agent.store import Entry
from harness_agent.taxonomy import snake_case
from harness_agent.user_tables import Row, read_table

logger = logging.getLogger(__name__)
Choice = Literal["a", "b", "tie"]

_COLUMNS = {
    "pair": ("pair_id", "pair_name"),
    "choice": ("preference", "preferred", "winner", "better", "rating", "vote", "answer"),
    "rater": ("rater_id", "rater_name", "annotator", "name"),
    "comment": ("comments", "note", "notes"),
    "case": ("case_id",),
    "model_a": (),
    "model_b": (),
}
_SPELLINGS: dict[Choice | None, tuple[str, ...]] = {
    "a": ("a", "left", "video_a", "model_a"),
    "b": ("b", "right", "video_b", "model_b"),
    "tie": ("tie", "tied", "same", "equal", "=", "draw", "both", "neither", "about_the_same"),
    None: ("", "_", "?", "skip", "skipped", "n/a", "na"),
}
_CHOICES = {word: choice for choice, words in _SPELLINGS.items() for word in words}


class Rating(Record):
    pair: Pair
    rater: str
    choice: Choice
    comment: str = ""

    @property
    def person(self) -> str:
        """The same for each way of typing the rater's name."""
        return snake_case(unicodedata.normalize("NFKC", self.rater).casefold())


def read_ratings(run_root: Path, paths: Sequence[Path]) -> list[Rating]:
    """One for each rater and pair. Whichever way round a pair was shown, its models are in alphabetical order here."""
    run = open_source(run_root)
    key, entries = read_keys(run.path), {fold(entry.case_id): entry for entry in run.roster.cases}
    found: dict[tuple[str, str], tuple[Rating, Row]] = {}
    for path in _files(paths):
        rows = read_table(path, _COLUMNS, ["pair"], ["case", "model_a", "model_b"])
        rated = [(row, rater, choice) for row in rows for rater, choice in _choices(row) if choice]
        if not rated and path.name != BLANK_TABLE:
            logger.warning("%s holds no rating.", path)
        for row, rater, choice in rated:
            named = row["case"] and row["model_a"] and row["pair"].lower() not in key
            pair = _named(row, run, entries) if named else _blind(row, key, run.path)
            rating = _in_order(Rating(pair=pair, rater=rater, choice=choice, comment=row["comment"]))
            earlier, place = found.setdefault((rating.person, identity(rating.pair)), (rating, row))
            if earlier.choice != rating.choice:
                raise row.error(
                    f"{rating.rater} rates this pair otherwise at {place.where}. "
                    "Keep one of the two, or give each rater's name in a `rater` column"
                )
    if not found:
        raise InputError(f"no rating in {some([str(path) for path in paths])}: no choice is filled in")
    return [found[name][0] for name in sorted(found)]


def identity(pair: Pair) -> str:
    return pair.model_dump_json()


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    seen = set()
    for given in paths:
        inside = (path for path in sorted(given.glob("[!.]*")) if path.suffix.lower() in (".csv", ".tsv"))
        for path in inside if given.is_dir() else [given]:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                yield path


def _choices(row: Row) -> Iterator[tuple[str, Choice | None]]:
    """By rater. In a table with no column of choices, each column that we don't know holds one rater's."""
    columns = ["choice"] if "choice" in row.cells else [name for name in row.cells if name and name not in _COLUMNS]
    for column in columns:
        yield column if len(columns) > 1 else row["rater"] or str(row.path), _choice(row, column)


def _choice(row: Row, column: str) -> Choice | None:
    typed = row[column]
    models: dict[str, Choice] = {row["model_a"].casefold(): "a", row["model_b"].casefold(): "b"}
    by_name, by_word = models.get(typed.casefold()) if typed else None, _CHOICES.get(snake_case(typed))
    if by_name and by_word and by_name != by_word:
        raise row.error(f"{typed!r} could be a side or a model's name; write model_a or model_b")
    if not by_name and snake_case(typed) not in _CHOICES:
        raise row.error(f"the {column} is {typed!r}; expected A, B or tie, or nothing to skip the pair")
    return by_name or by_word


def _blind(row: Row, key: Mapping[str, Pair], run_root: Path) -> Pair:
    if (name := row["pair"].lower()) not in key:
        known = f"its pairs have names such as {next(iter(key))}" if key else "it has no key from `agree export`"
        raise row.error(f"{row['pair']!r} is not a pair of {run_root}: {known}")
    return key[name]


def _named(row: Row, run: Source, entries: Mapping[str, Entry]) -> Pair:
    if not (entry := entries.get(fold(row["case"]))):
        raise row.error(f"{run.path} has no case {row['case']!r}; it has {some([e.case_id for e in entries.values()])}")
    try:
        a, b = (next(iter(run.only([row[column]]).models)) for column in ("model_a", "model_b"))
    except InputError as error:
        raise row.error(str(error)) from error
    if a == b:
        raise row.error(f"{a} is on both sides")
    return Pair(case_id=entry.case_id, family=entry.family, a=Contender(model_id=a), b=Contender(model_id=b))


def _in_order(rating: Rating) -> Rating:
    pair = rating.pair
    if pair.a.model_id < pair.b.model_id:
        return rating
    turned = pair.model_copy(update={"a": pair.b, "b": pair.a})
    return rating.model_copy(update={"pair": turned, "choice": {"a": "b", "b": "a"}.get(rating.choice, "tie")})

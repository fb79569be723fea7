"""How well a description matches a reference under one embedding judge: as wholes, and sentence by sentence."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness_agent.errors import InputError
from harness_agent.files import digest, read_json, to_json, write_atomically
from harness_agent.video_llm.embedders import Embedded, Embedder
from harness_agent.video_llm.progress import Progress, quietly

SPLITTER = "NLTK's Punkt, with a list of English abbreviations in place of its trained data"
_ABBREVIATIONS = "mr mrs ms dr prof st jr sr vs e.g i.e a.m p.m u.s u.k mt lt sgt capt col gen inc ltd co approx"
_BLOCK = 256
"""Pairs that are embedded together, and saved together."""
Pair = tuple[str, str]
"""A reference and a description."""


class Match(NamedTuple):
    coarse: float = 0
    precision: float = 0
    recall: float = 0
    fine_f1: float = 0
    hm: float = 0
    reference_pieces: int = 1
    pieces: int = 1
    """More than one if the description outran the judge's window."""


def harmonic(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first > 0 and second > 0 else 0.0


def sentences(text: str) -> list[str]:
    return [trimmed for sentence in _punkt().tokenize(text) if (trimmed := sentence.strip())]


@cache
def _punkt() -> Any:
    from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

    parameters = PunktParameters()
    parameters.abbrev_types = set(_ABBREVIATIONS.split())
    return PunktSentenceTokenizer(parameters)


def match(reference: Sequence[Embedded], description: Sequence[Embedded]) -> Match:
    """Each is a whole text, followed by its sentences."""
    true, said = (np.stack([own.vector for own in text[1:]]) for text in (reference, description))
    cosines = np.clip(said @ true.T, -1, 1)
    coarse, precision, recall = (
        reference[0].cosine(description[0]),
        *(float(cosines.max(axis).mean()) for axis in (1, 0)),
    )
    fine = harmonic(precision, recall)
    return Match(coarse, precision, recall, fine, harmonic(coarse, fine), reference[0].pieces, description[0].pieces)


def match_all(
    pairs: Sequence[Pair], embedders: Sequence[Embedder], cache_folder: Path, progress: Progress = quietly
) -> dict[str, list[Match]]:
    """By judge, then by pair. One judge is in memory at a time. Give pairs that share a reference together."""
    pairs = [(reference.strip(), description.strip()) for reference, description in pairs]
    keys = {pair: digest(pair)[:32] for pair in pairs if pair[1]}
    split, matches = cache(lambda text: [text, *sentences(text)]), {}
    for embedder in embedders:
        folder = cache_folder / digest([embedder.identity, embedder.spec.prefix, SPLITTER, _ABBREVIATIONS])[:16]
        known = _saved(folder)
        new = [pair for pair, key in keys.items() if key not in known]
        blocks = [new[start : start + _BLOCK] for start in range(0, len(new), _BLOCK)]
        texts = [dict.fromkeys(own for pair in block for text in pair for own in split(text)) for block in blocks]
        last_needed = {text: number for number, own in enumerate(texts) for text in own}
        held: dict[str, Embedded] = {}
        with progress(f"Embedding with {embedder.name}") as advance:
            for number, block in enumerate(blocks):

                def step(
                    share: float, start: int = number * _BLOCK, size: int = len(block), total: int = len(new)
                ) -> None:
                    advance(start + round(share * size), total)

                step(0)
                held |= embedder.embed([text for text in texts[number] if text not in held], step)
                found = {keys[pair]: match(*([held[own] for own in split(text)] for text in pair)) for pair in block}
                write_atomically(folder / f"{digest(list(found))[:16]}.json", to_json(found))
                known |= found
                held = {text: own for text, own in held.items() if last_needed[text] > number}
        embedder.close()
        matches[embedder.name] = [known[keys[pair]] if pair[1] else Match() for pair in pairs]
    return matches


def _saved(folder: Path) -> dict[str, Match]:
    known: dict[str, Match] = {}
    for path in sorted(folder.glob("*.json")):
        with suppress(InputError, TypeError, AttributeError):  # A damaged block is embedded again.
            known |= {key: Match(*values) for key, values in read_json(path).items()}
    return known


def window_notes(matches: Mapping[str, Sequence[Match]]) -> list[str]:
    long = {judge: sum(own.pieces > 1 or own.reference_pieces > 1 for own in found) for judge, found in matches.items()}
    if not (counts := [f"{count:,} for {judge}" for judge, count in long.items() if count]):
        return []
    return [f"Long texts were embedded in pieces, never cut. Pairs past a judge's window: {', '.join(counts)}."]

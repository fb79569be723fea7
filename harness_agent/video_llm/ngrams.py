"""BLEU, ROUGE-L and CIDEr-D as the COCO caption evaluation defines them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from harness_agent.bootstrap import Floats

ORDERS = 4
Words = Sequence[str]
Grams = Counter[tuple[str, ...]]
_BETA, _SIGMA = 1.2, 6.0


def _grams(words: Words, order: int) -> Grams:
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))


def bleu_counts(words: Words, references: Sequence[Words]) -> list[int]:
    """What one item adds to the corpus: matches and n-grams for each order, its length, and the closest reference's."""
    matches = []
    for order in range(1, ORDERS + 1):
        most: Grams = Counter()
        for reference in references:
            most |= _grams(reference, order)
        matches.append((_grams(words, order) & most).total())
    closest = min(map(len, references), key=lambda length: (abs(length - len(words)), length))
    return [*matches, *(max(0, len(words) - order) for order in range(ORDERS)), len(words), closest]


def bleu(counts: Floats, order: int) -> float:
    """From the sum of items' `bleu_counts`."""
    *grams, length, closest = counts.tolist()
    if not all(grams[:order]):
        return 0.0
    precision = math.prod(grams[n] / grams[ORDERS + n] for n in range(order)) ** (1 / order)
    return precision * math.exp(min(0, 1 - closest / length))


def rouge_l(words: Words, references: Sequence[Words]) -> float:
    shared = [common_length(words, reference) for reference in references]
    if not any(shared):
        return 0.0
    precision = max(shared) / len(words)
    recall = max(length / len(reference) for length, reference in zip(shared, references, strict=True) if length)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def common_length(first: Words, second: Words) -> int:
    """Of the longest common subsequence. A row of the usual table is held in the bits of one number (Hyyrö, 2004)."""
    places: dict[str, int] = {}
    for place, word in enumerate(second):
        places[word] = places.get(word, 0) | 1 << place
    row = ones = (1 << len(second)) - 1
    for word in first:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & ones
    return len(second) - row.bit_count()


def cider_d(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> list[float]:
    """Of each item. How rare an n-gram is comes from these references alone."""
    by_order = [list(_cider_of_order(captions, references, order)) for order in range(1, ORDERS + 1)]
    return (10 * np.mean(by_order, axis=0)).tolist()


def _cider_of_order(captions: Sequence[Words], references: Sequence[Sequence[Words]], order: int) -> Iterator[float]:
    holders = Counter(gram for own in references for gram in {g for words in own for g in _grams(words, order)})

    def weighted(words: Words) -> tuple[dict[tuple[str, ...], float], float]:
        weights = {g: n * math.log(len(references) / holders.get(g, 1)) for g, n in _grams(words, order).items()}
        return weights, math.hypot(*weights.values())

    for words, own in zip(captions, references, strict=True):
        (said, said_norm), total = weighted(words), 0.0
        for reference in own:
            true, true_norm = weighted(reference)
            clipped = math.fsum(min(said[gram], true[gram]) * true[gram] for gram in said.keys() & true.keys())
            penalty = math.exp(-((len(words) - len(reference)) ** 2) / (2 * _SIGMA**2))
            total += penalty * clipped / (said_norm * true_norm) if clipped else 0
        yield total / len(own)

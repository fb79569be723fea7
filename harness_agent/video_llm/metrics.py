"""The built-in metrics. A metric is a function from an `Exam` to its figures, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import fmean

import numpy as np

from harness_agent.bootstrap import Floats, Indices, Interval, mean_interval, statistic_interval
from harness_agent.video_llm import meteor, ngrams
from harness_agent.video_llm.answers import Answer
from harness_agent.video_llm.benchmark import Benchmark
from harness_agent.video_llm.embedders import Embedder
from harness_agent.video_llm.ngrams import Words
from harness_agent.video_llm.replies import normalised
from harness_agent.video_llm.tasks import best_iou, reaches

_PARAGRAPH_WORDS = 50
_FEW_FOR_IDF = 20


@dataclass(frozen=True)
class Figure:
    values: Sequence[float]
    """One for each of the exam's answers."""
    pooled: Callable[[Indices], float] | None = None
    """The figure for some of the answers, if that is not the mean of their values."""

    def over(self, chosen: Indices) -> float:
        return self.pooled(chosen) if self.pooled else float(self._array[chosen].mean())

    def interval(self, seed: int, among: Indices | None = None) -> Interval | None:
        chosen = np.arange(len(self.values)) if among is None else among
        if not self.pooled and np.isin(self._array, (0, 1)).all():  # A proportion, which may be 0 or 1 by chance.
            return mean_interval(self._array[chosen].tolist(), seed=seed)
        return statistic_interval(lambda drawn: self.over(chosen[drawn]), len(chosen), seed)

    @cached_property
    def _array(self) -> Floats:
        return np.array(self.values, float)


@dataclass(frozen=True)
class Exam:
    """What a metric is given."""

    answers: Sequence[Answer]
    benchmark: Benchmark
    embedder: Embedder
    notes: list[str] = field(default_factory=list)
    """Warnings for the reader."""
    methods: dict[str, str] = field(default_factory=dict)
    """Which variant of a metric was used."""

    @property
    def texts(self) -> list[tuple[str, list[str]]]:
        """Each reply, which is empty if there is none, and its references."""
        if not all(isinstance(own.truth, list) and isinstance(own.truth[0], str) for own in self.answers):
            raise ValueError("its references are not texts")
        return [((own.parsed or "").strip(), [text.strip() for text in own.truth]) for own in self.answers]

    @cached_property
    def words(self) -> list[tuple[Words, list[Words]]]:
        """Each reply's words, and its references'."""
        pattern = self.benchmark.tokens
        self.methods["tokens"] = f"runs of {pattern.pattern} after lower-casing"

        def split(text: str) -> Words:
            return [match[0] for match in pattern.finditer(text.lower())]

        return [(split(said), list(map(split, references))) for said, references in self.texts]


Metric = Callable[[Exam], dict[str, Figure]]


def accuracy(exam: Exam) -> dict[str, Figure]:
    if any(answer.status == "scored" for answer in exam.answers):
        raise ValueError("its answers are neither right nor wrong")
    return {"accuracy": Figure([answer.status == "right" for answer in exam.answers])}


def accuracy_normalised(exam: Exam) -> dict[str, Figure]:
    same = [bool(said) and normalised(said) in map(normalised, references) for said, references in exam.texts]
    return {"accuracy_normalised": Figure(same)}


def iou(exam: Exam) -> dict[str, Figure]:
    ious = [best_iou(answer.parsed, answer.truth) if answer.parsed else 0.0 for answer in exam.answers]
    recalls = {f"recall_at_{least}": Figure([reaches(own, least) for own in ious]) for least in (0.3, 0.5, 0.7)}
    return {"miou": Figure(ious)} | recalls


def bleu(exam: Exam) -> dict[str, Figure]:
    counts = np.array([ngrams.bleu_counts(*pair) for pair in exam.words], float)

    def pooled(order: int, chosen: Indices) -> float:
        return ngrams.bleu(counts.take(chosen, axis=0).sum(axis=0), order)

    return {
        f"bleu_{order}": Figure([ngrams.bleu(own, order) for own in counts], pooled=partial(pooled, order))
        for order in range(1, ngrams.ORDERS + 1)
    }


def rouge_l(exam: Exam) -> dict[str, Figure]:
    return {"rouge_l": Figure([ngrams.rouge_l(*pair) for pair in exam.words])}


def cider_d(exam: Exam) -> dict[str, Figure]:
    captions, references = zip(*exam.words, strict=True)
    if len(captions) < _FEW_FOR_IDF:
        exam.notes.append(f"CIDEr-D weighs words by their rarity among only {len(captions)} items; one item scores 0.")
    if fmean(len(words) for own in references for words in own) > _PARAGRAPH_WORDS:
        exam.notes.append("CIDEr-D is near 0 for paragraphs, since it penalises a difference of a few words in length.")
    return {"cider_d": Figure(ngrams.cider_d(captions, references))}


def nltk_meteor(exam: Exam) -> dict[str, Figure]:
    score = meteor.load_meteor()
    exam.methods["meteor"] = meteor.VARIANT
    return {"meteor": Figure([score(*pair) for pair in exam.words])}


def semantic_similarity(exam: Exam) -> dict[str, Figure]:
    found = exam.embedder.embed([text for said, references in exam.texts if said for text in (said, *references)])
    exam.methods["semantic_similarity"] = f"the cosine under {exam.embedder.name}, best over references"
    if long := sum(own.pieces > 1 for own in found.values()):
        exam.notes.append(f"{long} texts outrun the window of {exam.embedder.name}, and were embedded in pieces.")
    best = [max(found[said].cosine(found[text]) for text in own) if said else 0.0 for said, own in exam.texts]
    return {"semantic_similarity": Figure(best)}


METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "accuracy_normalised": accuracy_normalised,
    "iou": iou,
    "bleu": bleu,
    "meteor": nltk_meteor,
    "rouge_l": rouge_l,
    "cider_d": cider_d,
    "semantic_similarity": semantic_similarity,
}

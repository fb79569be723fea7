"""The kinds of question: how each is asked, and how its references and replies are read."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from harness_agent.video_llm.benchmark import Benchmark
from harness_agent.video_llm.items import Item, unpacked
from harness_agent.video_llm.records import as_text
from harness_agent.video_llm.replies import Span, Unparsed, option_letter, options_reading, spans, without_thinking

_ROUNDING = 1e-9


class Task:
    """A plugin subclasses this. By default, references and replies are texts that must be equal."""

    prompt = "{question}\nAnswer with one word or a short phrase, in lower case, with numbers as digits."
    metrics: Sequence[str] = ("accuracy",)
    max_tokens = 64
    states_times = False
    """The prompt gives the video's length and each frame's time."""
    scores_gaps = True
    """Missing and failed items score 0. Otherwise they are left out. Either way they are counted."""

    def __init__(self, items: Sequence[Item], benchmark: Benchmark) -> None:
        self.template = benchmark.prompt or self.prompt

    def question(self, item: Item) -> str:
        options = "\n".join(f"({letter}) {text}" for letter, text in zip(ascii_uppercase, item.options, strict=False))
        fields = {"question": item.question, "options": options}
        return re.sub(r"{(question|options)}", lambda match: fields[match[1]], self.template)

    def check_askable(self, item: Item) -> None:
        """Raises ValueError if the item lacks something that a model must be told."""
        if "{question}" in self.template and not item.question:
            raise ValueError("the item has no question; give the questions with --questions")
        if "{options}" in self.template and len(item.options) < 2:
            raise ValueError("the item has no options; give the questions with --questions")

    def truth(self, item: Item) -> Any:
        """Raises ValueError if the item is malformed."""
        given = unpacked(item.answer)
        texts = map(as_text, given if isinstance(given, list) else [given])
        if not (answers := [text for text in texts if text.strip()]):
            raise ValueError("the item has no answer")
        return answers

    def parse(self, reply: Any, item: Item) -> Any:
        """Raises Unparsed if the reply holds no answer, and any other ValueError if its row is malformed."""
        if not (text := without_thinking(as_text(reply))).strip():
            raise Unparsed("empty")
        return text

    def is_right(self, parsed: Any, truth: Any) -> bool | None:
        """None where an answer is only better or worse."""
        return _as_seen(parsed) in map(_as_seen, truth)


def _as_seen(text: str) -> str:
    """Strict equality still shouldn't depend on how an editor stores an accent or a space."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


class OpenQuestion(Task):
    metrics = ("accuracy", "accuracy_normalised")


class Choice(Task):
    prompt = "{question}\n{options}\nAnswer with the option's letter only."

    def __init__(self, items: Sequence[Item], benchmark: Benchmark) -> None:
        super().__init__(items, benchmark)
        given = [
            (str(item.answer).strip().removesuffix(".0"), item.options) for item in items if not item.answer_number
        ]
        # Where the references list no options, their highest letter shows how many there are.
        highest = max((answer.upper() for answer, _ in given if re.fullmatch("[A-Za-z]", answer)), default="D")
        self._unlisted = ("",) * max(4, ascii_uppercase.index(highest) + 1)
        # Whether "2" is an option's text, the second option or the third is settled for the whole file.
        self._as_texts = bool(given) and all(options_reading(*own) for own in given) and benchmark.first_option is None
        numbers = [(int(answer), len(options)) for answer, options in given if re.fullmatch(r"\d{1,2}", answer)]
        firsts = {0 for number, _ in numbers if number == 0} | {1 for number, count in numbers if number == count}
        self._first: int | None = benchmark.first_option
        if self._first is None and len(firsts) == 1 and len(numbers) == len(given):
            self._first = firsts.pop()

    def truth(self, item: Item) -> str:
        options, answer = item.options or self._unlisted, item.answer_number or as_text(item.answer).strip()
        same = options_reading(answer, options)
        if item.answer_number or (answer.isdecimal() and self._first is not None and not self._as_texts):
            first = 0 if item.answer_number else self._first or 0
            if not answer.isdecimal() or not 0 <= int(answer) - first < len(options):
                raise ValueError(
                    f"the answer {answer!r} is not the number of one of {len(options)} options, from {first}"
                )
            return ascii_uppercase[int(answer) - first]
        if len(same) == 1 and (self._as_texts or not re.fullmatch("[A-Za-z]", answer)):
            return same[0]
        try:
            return option_letter(answer, options)
        except Unparsed:
            hint = "; say whether A is 0 or 1 with `first_option` in a --benchmark file" * answer.isdecimal()
            raise ValueError(f"the answer {answer!r} is not the letter or the text of one option{hint}") from None

    def parse(self, reply: Any, item: Item) -> str:
        return option_letter(as_text(reply), item.options or self._unlisted)

    def is_right(self, parsed: str, truth: str) -> bool:
        return parsed == truth


class Caption(Task):
    prompt = "Describe this video in one sentence."
    metrics = ("bleu", "meteor", "rouge_l", "cider_d", "semantic_similarity")
    max_tokens = 1024
    scores_gaps = False

    def question(self, item: Item) -> str:
        return item.question or super().question(item)

    def is_right(self, parsed: str, truth: Any) -> None:
        return None


class Description(Caption):
    """A paragraph, which is matched against one reference."""

    prompt = "Describe this video in detail, in the order in which things happen."

    def truth(self, item: Item) -> str:
        if len(texts := super().truth(item)) > 1:
            raise ValueError(f"a description is matched against one reference, not {len(texts)}")
        return texts[0]


class Localize(Task):
    prompt = "When does this happen? {question}\nAnswer only with its start and end in seconds, as [start, end]."
    metrics = ("iou",)
    states_times = True

    def truth(self, item: Item) -> list[Span]:
        try:
            found = spans(item.answer)
        except Unparsed:
            raise ValueError(f"expected a span such as [2, 8.5] or 0:02-0:08, not {str(item.answer)[:60]}") from None
        if any(start >= end for start, end in found):
            raise ValueError(f"a span must end after it starts: {str(item.answer)[:60]}")
        return found

    def parse(self, reply: Any, item: Item) -> Span:
        start, end = spans(reply)[0]
        if start > end:
            raise Unparsed("reversed")
        return start, end

    def is_right(self, parsed: Span, truth: list[Span]) -> bool:
        return reaches(best_iou(parsed, truth), 0.5)


def best_iou(span: Span, truths: Sequence[Span]) -> float:
    return max(
        max(0, min(span[1], end) - max(span[0], start)) / (max(span[1], end) - min(span[0], start))
        for start, end in truths
    )


def reaches(iou: float, threshold: float) -> bool:
    """[0.1, 0.4] against [0, 1] is a hit at 0.3, though not in floating point."""
    return iou >= threshold - _ROUNDING


TASKS: dict[str, type[Task]] = {"qa": OpenQuestion, "choice": Choice, "caption": Caption, "localize": Localize}

"""Reading an option's letter, a span of time or a short answer out of a reply. Nothing is guessed."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase
from typing import Any

from harness_agent.taxonomy import letters
from harness_agent.video_llm.items import unpacked

Span = tuple[float, float]
_SPAN_KEYS = ("span", "spans", "timestamp", "timestamps")


class Unparsed(ValueError):
    """The reply holds no answer. The message is a short reason, and replies are counted by it."""


def without_thinking(reply: str) -> str:
    """A thought that is cut off has no closing tag, and one that the chat template opens has no opening tag."""
    if "think>" not in reply.lower():
        return reply
    return re.split(r"(?i)</think>", re.sub(r"(?is)<think>.*?(</think>|\Z)", " ", reply))[-1].strip()


_MARKUP = re.compile(r"\\(?:text\w*|math\w+)|\\[()\[\]]|[*_`$]|^#+|</\w+>|<(?!answer>)\w{2,}>", re.IGNORECASE)
_OPEN, _CLOSE = r"""[\s(\[{<"'“‘（【]{0,20}""", r"""[)\]}>"'”’）】]{0,5}"""  # noqa: RUF001
_LETTER = rf"{_OPEN}(?:(?:option|choice|letter|answer)\b{_OPEN})?(?P<letter>[a-z])(?!\w|['’.-]\w)"  # noqa: RUF001
_ALONE = re.compile(rf"{_LETTER}\s*{_CLOSE}[.:!]?{_CLOSE}", re.IGNORECASE)
_MARKED = re.compile(
    r"(?:(?<!wrong )(?<!incorrect )\b"
    r"(?:answer(?: to (?:the|this|your) question)?|(?:correct|best|right|final|my) (?:option|choice))"
    rf"""(?:["']?\s{{0,5}}[:：=>–-]|\s(?:is|would be|should be)\b\s?:?)|\\boxed(?={{)){_LETTER}""",  # noqa: RUF001
    re.IGNORECASE,
)
_LEADING = re.compile(r"(?i:option )?[(\[]?(?P<letter>[a-zA-Z])(?:[)\]]|[.:](?![a-zA-Z]\.))")
_RIVAL = re.compile(rf"{_CLOSE}\.? ?(?:,? ?(?:or|and)\b(?: maybe| possibly| perhaps)?|[,/&]){_LETTER}", re.IGNORECASE)
_DISMISSED = re.compile(rf"{_CLOSE} (?:is (?:wrong|incorrect|not)|isn.t)\b", re.IGNORECASE)
_AS_WORD = {
    "A": re.compile(r""" +["'“‘]?(?!(?:because|since|as|is|and|or|which|given|based|due)\b)\w"""),  # noqa: RUF001
    "a": re.compile(r"(?: +(?!(?:because|since|and|or|which)\b)|\s*\n\s*(?=[a-z]))[^\w\s]*\w"),
}
"""What follows an "a" or an "I" that is a word. A small letter is likelier to be one."""


def option_letter(reply: str, options: Sequence[str]) -> str:
    """By the first rule that applies: a lone letter, the last marker, a leading label, or one option's very text."""
    plain, letters = without_thinking(reply).strip(), ascii_uppercase[: len(options)]
    if not plain:
        raise Unparsed("empty")
    text = _MARKUP.sub("", unicodedata.normalize("NFKC", plain)).strip()

    def names_option(match: re.Match[str] | None) -> bool:
        if not match or (letter := match["letter"].upper()) not in letters:
            return False
        following = _AS_WORD["a" if match["letter"].islower() else "A"]
        return not (letter in "AI" and following.match(text, match.end("letter")))

    for match in (_ALONE.fullmatch(text), *reversed(list(_MARKED.finditer(text))), _LEADING.match(text)):
        if match and names_option(match):
            letter, end = match["letter"].upper(), match.end("letter")
            rival = _RIVAL.match(text, end) or _RIVAL.match(
                text, _after_text(text, end, options[letters.index(letter)])
            )
            rivalled = rival and names_option(rival) and not _DISMISSED.match(text, rival.end())
            if rival and rivalled and rival["letter"].upper() != letter:
                raise Unparsed("several options")
            return letter
    if len(same := options_reading(plain, options)) == 1:
        return same[0]
    raise Unparsed("no option named")


def _after_text(text: str, at: int, option: str) -> int:
    """Where a label's own text ends, as in "(A) a dog or (B) a cat"."""
    label = re.compile(rf"{_CLOSE}[.:]? *").match(text, at)
    start = label.end() if label else at
    return start + len(option) if option and text[start : start + len(option)].lower() == option.lower() else at


def options_reading(text: str, options: Sequence[str]) -> list[str]:
    """The letters of the options with just this text, whatever the case, spacing or final full stop."""
    wanted, *own = (" ".join(_folded(words).split()).rstrip(".") for words in (text, *options))
    return [letter for letter, option in zip(ascii_uppercase, own, strict=False) if option and option == wanted]


_NUMBER = r"(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})"
_SECONDS, _MINUTES = r" ?(?:seconds?|secs?|s)\b", r" ?(?:minutes?|mins?|m)(?![a-z])"
_TIME = (
    rf"(?:(?:\d{{1,3}}:){{1,2}}[0-5]\d(?:\.\d+)?|{_NUMBER}{_MINUTES}(?: ?{_NUMBER}{_SECONDS})?|{_NUMBER})"
    rf"(?:{_SECONDS})?(?![\d]|[.:]\d)"
)
_START = rf"(?<![\w.])(?<!\d:)(?<!\W-)(?<!^-)({_TIME})"
_SPANS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:start|begin)\D{{1,30}}{_START}\D{{1,60}}?\b(?:end|stop|finish)\D{{1,30}}{_START}",
        rf"""{_START}[\]>"'*]*\s*(?:(?:up )?to|until|till|through|[–—~]|-+>|--?)\s*[\[<"'*]*({_TIME})""",  # noqa: RUF001
        rf"""{_START}["'*]*\s*(?:[,;]|and)\s*["'*]*({_TIME})""",
        rf"^\s*({_TIME})\s+({_TIME})\s*$",
    )
]
_OTHER_UNIT = re.compile(r" ?(?:%|(?:percent|h|hrs?|hours?|ms|milliseconds?|frames?)\b)", re.IGNORECASE)
_FRAME_BEFORE = re.compile(r"(?<!time )\bframes? ?[#\[(]?$", re.IGNORECASE)
_COMMA_BEFORE, _COMMA_AFTER = re.compile(r"\d,$"), re.compile(r"(?<=\d),\d+(?![\d.:]* ?(?:[-–~]|to\b))")  # noqa: RUF001


def spans(given: Any) -> list[Span]:
    """From `[start, end]`, `{"start":, "end":}`, a list of those, or words, which give their first span."""
    given = unpacked(given)
    if isinstance(given, dict):
        cells = {letters(str(name)): value for name, value in given.items()}
        ends = [cells.get(end, cells.get(f"{end}time")) for end in ("start", "end")]
        given = next((cells[name] for name in _SPAN_KEYS if name in cells), ends)
    if isinstance(given, str):
        return [_in_words(without_thinking(given))]
    if not isinstance(given, list | tuple) or not given:
        raise Unparsed("no span")
    if isinstance(given[0], list | tuple | dict) or (isinstance(given[0], str) and _SPANS[1].search(given[0])):
        return [spans(own)[0] for own in given]
    if len(given) not in (2, 3):  # A third number is a confidence.
        raise Unparsed("no span")
    return [(seconds(given[0]), seconds(given[1]))]


def _in_words(text: str) -> Span:
    if not (found := [match for pattern in _SPANS if (match := pattern.search(text))]):
        raise Unparsed("no span" if text.strip() else "empty")
    # A bare "1 and 2" may be about anything, so it yields to a clearer span unless it is marked as one.
    clear = [m for m in found if m.re is not _SPANS[2] or text[: m.start()].lower().endswith(("[", "(", "between "))]
    first = min(clear or found, key=lambda match: match.start())
    before, (start, end) = text[: first.start(1)], first.groups()
    if (re.fullmatch(_NUMBER, end) and _FRAME_BEFORE.search(before)) or _OTHER_UNIT.match(text, first.end(2)):
        raise Unparsed("not in seconds")
    if first.re is not _SPANS[2] and (_COMMA_BEFORE.search(before) or _COMMA_AFTER.match(text, first.end(2))):
        raise Unparsed("a comma in a number")  # It may mark thousands, decimals or the next number.
    if re.fullmatch(_NUMBER, start) and re.fullmatch(_NUMBER + _MINUTES, end, re.IGNORECASE):
        start += " min"
    return seconds(start), seconds(end)


def seconds(time: object) -> float:
    if isinstance(time, int | float) and not isinstance(time, bool) and 0 <= time < 1e9:
        return float(time)
    if not isinstance(time, str) or not re.fullmatch(_TIME, time.strip(), re.IGNORECASE):
        raise Unparsed("no span")
    parts = [float(number) for number in re.findall(_NUMBER, time)]
    parts += [0] * (len(parts) == 1 and "m" in time.lower())
    return math.fsum(part * 60**place for place, part in enumerate(reversed(parts)))


def normalised(answer: str) -> str:
    """Without case, punctuation, articles or spaces, and with number words as digits."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|['’]", "", _folded(answer))  # noqa: RUF001
    marks = "".join({sign for sign in text if unicodedata.category(sign)[0] == "M"})  # Vowels, in Hindi or Thai.
    words = re.findall(rf"(?<!\w)-?\d*\.\d+|(?<!\w)-\d+|(?:[^\W_]|[a{marks}])+", text)
    pattern, digits = _number_words()
    kept = [word for word in words if word not in ("a", "an", "the")] or words
    spaced = pattern.sub(lambda match: digits[match[0]], " ".join(kept))
    return re.sub(r"(?<!\d) | (?![-.\d])", "", spaced) or text.strip()  # "1 2" is not 12.


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@cache
def _number_words() -> tuple[re.Pattern[str], dict[str, str]]:
    from num2words import num2words

    digits = {num2words(number).replace("-", " "): str(number) for number in range(1001)}
    digits |= {words.replace(" and ", " "): number for words, number in digits.items()}
    digits |= {"hundred": "100", "thousand": "1000"}
    return re.compile(rf"\b(?:{'|'.join(sorted(digits, key=len, reverse=True))})\b"), digits

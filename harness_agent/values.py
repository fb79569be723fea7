"""The rules for single values, whether they come from a flag, a variable or the Python API."""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

MAX_FPS = 1000
Number = TypeVar("Number", int, float)


def positive(kind: type[Number], most: int = 10**9) -> Callable[[str], Number]:
    """Clocks and sockets overflow on much more than the default `most`."""

    def number(text: str) -> Number:
        if not 0 < kind(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a number above 0 and at most {most:,}, not {text}")
        return kind(text)

    return number


fps = positive(float, MAX_FPS)


def device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", text.strip().lower()):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, mps, cuda or cuda:N, not {text!r}")
    return text.strip().lower()


def url(text: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.strip().isprintable():
            return text.strip()
    raise argparse.ArgumentTypeError("expected a URL such as http://localhost:8000/v1")


def gpus(text: str) -> list[str]:
    if not re.fullmatch(r"\d+(\s*,\s*\d+)*", text.strip()):
        raise argparse.ArgumentTypeError(f"expected GPU numbers such as 0,1, not {text!r}")
    return [f"cuda:{int(number)}" for number in text.split(",")]


def shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/0*([1-9]\d*)", text.strip())) or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N such as 0/4, with I from 0 or from 1 up to N, not {text!r}")
    return int(match[1]), int(match[2])


def frame_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d+)\s*[x×]\s*(\d+)", text.strip().lower())
    if not sides or not all(16 <= int(side) <= 4096 for side in sides.groups()):
        raise argparse.ArgumentTypeError(f"expected a size such as 800x600, with sides from 16 to 4096, not {text!r}")
    return int(sides[1]), int(sides[2])


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)

"""NLTK's METEOR, with WordNet from wherever it is installed. Nothing is downloaded."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from harness_agent.errors import ToolError, describe
from harness_agent.video_llm.ngrams import Words

VARIANT = "NLTK's meteor_score (alpha 0.9, beta 3, gamma 0.5), which differs from COCO's METEOR 1.5"
VARIABLE = "HARNESSEVAL_WORDNET"
_FOLDERS = (Path("/usr/share/wordnet"), Path(sys.prefix, "dict"), Path(sys.prefix, "share", "wordnet"))
_LEXICOGRAPHER_FILES = 45


def load_meteor() -> Callable[[Words, Sequence[Words]], float]:
    return _scorer(os.environ.get(VARIABLE, ""))


@cache
def _scorer(given: str) -> Callable[[Words, Sequence[Words]], float]:
    from nltk.stem.porter import PorterStemmer
    from nltk.translate.meteor_score import meteor_score

    # NLTK would stem and look up a word anew each time that it is met.
    stemmer, wordnet = (
        SimpleNamespace(stem=cache(PorterStemmer().stem)),
        SimpleNamespace(synsets=cache(_wordnet(given).synsets)),
    )
    return lambda words, references: float(meteor_score(references, words, stemmer=stemmer, wordnet=wordnet))


def _wordnet(given: str) -> Any:
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Princeton(WordNetCorpusReader):  # type: ignore[misc]
        """Debian's copy lacks two files that NLTK opens and METEOR has no use for."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            return None

    try:
        if folder := Path(given) if given else next((own for own in _FOLDERS if (own / "data.noun").is_file()), None):
            nltk.data.path.append(str(folder.resolve()))  # NLTK reads only from the folders on this list.
            with warnings.catch_warnings(action="ignore"):  # That other languages are absent.
                return Princeton(str(folder.resolve()), None)
        nltk.corpus.wordnet.ensure_loaded()
        return nltk.corpus.wordnet
    except (LookupError, OSError, ValueError) as error:
        found = f"{VARIABLE} names no WordNet ({describe(error)[:200]})" if given else "WordNet is not installed"
        raise ToolError(
            f"{found}. Run `apt install wordnet-base` or `python -m nltk.downloader wordnet`, or set {VARIABLE} to "
            "the folder that holds data.noun."
        ) from error

"""What `video-llm describe` saves by embedding each distinct text once, in batches, against a plain loop over clips.

python benchmarks/describe.py FOLDER [CLIPS] [EMBEDDER] [MODELS]

FOLDER holds CLIP-CC-Bench's clip_cc_dataset.json and models/. MODELS is a pattern for their names.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness_agent.video_llm.embedders import Embedded, Embedder, joined
from harness_agent.video_llm.items import read_items, read_predictions
from harness_agent.video_llm.matching import Match, Pair, match, match_all, sentences

_LIBRARY_BATCH = 32
_CLIPS = 8


class Timings(NamedTuple):
    """In CPU seconds, without loading the embedder."""

    ours: float
    plain: float
    """The plain loop with our embedder, so that only the batching and the sharing differ."""
    stock: float
    """The plain loop with the library's own matrix products."""


def plain_loop(pairs: list[Pair], embedder: Embedder) -> list[Match]:
    """For each model and clip, both whole texts and both lists of sentences, each in the library's own batches."""

    def embedded(texts: list[str]) -> list[Embedded]:
        cut = embedder.pieces(texts)
        vectors = iter(embedder.encode([piece for text in texts for piece, _ in cut[text]], _LIBRARY_BATCH))
        return [joined([(next(vectors), tokens) for _, tokens in cut[text]]) for text in texts]

    return [match(*(embedded([text.strip()]) + embedded(sentences(text)) for text in pair)) for pair in pairs]


def time_describe(folder: Path, clips: int = _CLIPS, name: str = "minilm", pattern: str = "*") -> Timings:
    """On the first clips, for every model. Raises if the three ways don't give the same scores."""
    items, benchmark = read_items(folder / "clip_cc_dataset.json")
    ids = {item.id for item in items}
    models = [read_predictions(path, ids, benchmark) for path in sorted(folder.glob(f"models/{pattern}.json"))]
    pairs = [(item.answer, own[item.id].reply) for item in items[:clips] for own in models if item.id in own]
    embedder = Embedder(name, "cpu")
    scores = []

    def timed(work: Callable[[], list[Match]]) -> float:
        plain_loop([("It warms up. Then it is timed.", "Once.")], embedder)
        start = time.process_time()
        scores.append([own.hm for own in work()])
        return time.process_time() - start

    with tempfile.TemporaryDirectory() as cache:
        ours = timed(lambda: match_all(pairs, [embedder], Path(cache))[name])
    plain = timed(lambda: plain_loop(pairs, embedder))
    for layer in embedder.network.modules():
        vars(layer).pop("forward", None)
    stock = timed(lambda: plain_loop(pairs, embedder))
    if (gap := max(max(own) - min(own) for own in zip(*scores, strict=True))) > 1e-5:
        raise AssertionError(f"the scores differ by {gap}")
    return Timings(ours, plain, stock)


if __name__ == "__main__":
    clips = int(sys.argv[2]) if sys.argv[2:] else _CLIPS
    ours, plain, stock = time_describe(Path(sys.argv[1]), clips, *sys.argv[3:])
    for loop, seconds in (("with our embedder", plain), ("with the library as it comes", stock)):
        print(f"ours {ours:.1f} s, a plain loop {loop} {seconds:.1f} s: {seconds / ours:.2f} times as fast")

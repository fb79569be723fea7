"""What `video-llm describe` saves by embedding each distinct text once, in batches, against a plain loop over clips.

python benchmarks/describe.py FOLDER [CLIPS] [EMBEDDER]

FOLDER holds CLIP-CC-Bench's clip_cc_dataset.json and models/.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness_agent.video_llm.embedders import Embedded, Embedder, joined
from harness_agent.video_llm.items import read_items, read_predictions
from harness_agent.video_llm.matching import Match, Pair, match, match_all, sentences

_LIBRARY_BATCH = 32


class Timings(NamedTuple):
    """In CPU seconds, without loading the embedder."""

    ours: float
    plain: float


def plain_loop(pairs: list[Pair], embedder: Embedder) -> list[Match]:
    """For each model and clip, both whole texts and both lists of sentences, each in the library's own batches."""

    def embedded(texts: list[str]) -> list[Embedded]:
        cut = embedder.pieces(texts)
        vectors = iter(embedder.encode([piece for text in texts for piece, _ in cut[text]], _LIBRARY_BATCH))
        return [joined([(next(vectors), tokens) for _, tokens in cut[text]]) for text in texts]

    return [match(*(embedded([text.strip()]) + embedded(sentences(text)) for text in pair)) for pair in pairs]


def time_describe(folder: Path, clips: int = 8, name: str = "minilm") -> Timings:
    """On the first clips, for every model. Raises if the two ways don't give the same scores."""
    items, benchmark = read_items(folder / "clip_cc_dataset.json")
    ids = {item.id for item in items}
    models = [read_predictions(path, ids, benchmark) for path in sorted(folder.glob("models/*.json"))]
    pairs = [(item.answer, own[item.id].reply) for item in items[:clips] for own in models if item.id in own]
    embedder = Embedder(name, "cpu")
    plain_loop([("It warms up. Then it is timed.", "Once.")], embedder)
    start = time.process_time()
    expected = plain_loop(pairs, embedder)
    middle = time.process_time()
    with tempfile.TemporaryDirectory() as cache:
        found = match_all(pairs, [embedder], Path(cache))[name]
    timings = Timings(time.process_time() - middle, middle - start)
    if (gap := max(abs(ours.hm - plain.hm) for ours, plain in zip(found, expected, strict=True))) > 1e-4:
        raise AssertionError(f"the scores differ by {gap}")
    return timings


if __name__ == "__main__":
    ours, plain = time_describe(Path(sys.argv[1]), *map(int, sys.argv[2:3]), *sys.argv[3:])
    print(f"ours {ours:.1f} s, plain loop {plain:.1f} s: {plain / ours:.2f} times as fast")

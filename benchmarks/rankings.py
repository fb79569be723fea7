"""How often intervals, ties and the gate of `compare` are right, on simulated scores, and what a summary costs.

python benchmarks/rankings.py [TRIALS]
"""

import sys
import time
import tracemalloc
from itertools import cycle, islice

import numpy as np

from harness_agent.bootstrap import Means
from harness_agent.rankings.comparison import compare_results, judge
from harness_agent.rankings.leaderboard import summarise
from harness_agent.results import Fault, Result
from harness_agent.store import Entry, Roster
from harness_agent.taxonomy import Family

SKILLS = [f"skill_{number}" for number in range(12)]
DESIGNS = {"2": [2], "5": [5], "6 × 1": [1] * 6, "10": [10], "30": [30], "6 × 5": [5] * 6}
rng = np.random.default_rng(0)
# Each gives scores, and their true mean.
SHAPES = {
    "smooth": lambda size: (rng.beta(5, 3, size), 5 / 8),
    "40% zeros": lambda size: ((rng.random(size) < 0.6) * rng.beta(8, 2, size), 0.48),
    "rare failure": lambda size: ((rng.random(size) < 0.9) * rng.beta(40, 2, size), 0.9 * 40 / 42),
    "0 or 1": lambda size: (1.0 * (rng.random(size) < 0.5), 0.5),
}


def roster(design):
    cases = [
        Entry(case_id=f"{family}-{number:04}", family=family, exam="")
        for family, count in zip(Family, design, strict=False)
        for number in range(count)
    ]
    return Roster(dataset_id="", plan="", plan_hash="", missing={}, cases=cases)


def results(run, scores):
    """`scores` is by case, then sample; the last axis holds the final score, then the skills'."""

    def result(sample, final, *skills):
        skills = dict(zip(SKILLS, skills, strict=False))
        return Result(sample, final, final, final, 1, skills, skills, [Fault("blur", "", "f", final)], 5, None)

    return {
        entry.case_id: [result(number, *row) for number, row in enumerate(samples, 1)]
        for entry, samples in zip(run.cases, scores.tolist(), strict=True)
    }


def coverage(run, shape):
    scores, truth = SHAPES[shape]((2000, len(run.cases), 1))
    low, high = np.transpose(Means(scores.tolist(), [entry.family for entry in run.cases]).intervals())
    return np.mean((low <= truth) & (truth <= high))


def plain_coverage(run, shape):
    scores, truth = SHAPES[shape]((2000, len(run.cases)))
    draws = scores @ rng.multinomial(len(run.cases), [1 / len(run.cases)] * len(run.cases), 2000).T / len(run.cases)
    low, high = np.quantile(draws, [0.025, 0.975], axis=1)
    return np.mean((low <= truth) & (truth <= high))


def separated(run, models, shape):
    scores = SHAPES[shape]((models, len(run.cases), 1, 1))[0]
    rows = summarise(run, {f"m{number}": results(run, own) for number, own in enumerate(scores)}).leaderboard
    return any(row.rank_range != (1, models) for row in rows)


def gate(run, a, b):
    """Whether it finds a regression, and whether it fails for any reason."""
    found = judge("", "", [compare_results(run.cases, ("a", results(run, a)), ("b", results(run, b)))])
    return any(failure.startswith("Regression") for failure in found.failures), not found.passed


def equal(run, shape, samples=1):
    return gate(run, *SHAPES[shape]((2, len(run.cases), samples, 1 + len(SKILLS)))[0])


def fall(run, column, size):
    """Cases differ in difficulty, and a model's score strays from its own level by 0.1."""
    level = rng.uniform(0.4, 0.8, (len(run.cases), 1, 1 + len(SKILLS)))
    a, b = level + rng.normal(0, 0.1, (2, *level.shape))
    b[..., column] -= size
    return gate(run, a.clip(0, 1), b.clip(0, 1))[0]


def show(title, figure):
    cells = [" / ".join(f"{share:.0%}" for share in np.ravel(figure(roster(design)))) for design in DESIGNS.values()]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main(trials):
    def often(event, count=trials):
        """The trials go round the shapes."""
        return lambda run: np.mean([event(run, shape) for shape in islice(cycle(SHAPES), count)], axis=0)

    print(f"| cases | {' | '.join(DESIGNS)} |")
    for shape in SHAPES:
        show(f"coverage, {shape}", lambda run, shape=shape: coverage(run, shape))
    show("a plain percentile bootstrap's, rare failure", lambda run: plain_coverage(run, "rare failure"))
    show("2 equal models separated", often(lambda run, shape: separated(run, 2, shape)))
    show("any of 10 equal models separated", often(lambda run, shape: separated(run, 10, shape)))
    show("equal models: a regression is found / the gate fails", often(equal))
    show("the same with 3 samples of a case", often(lambda run, shape: equal(run, shape, 3), trials // 8))
    show("overall down 0.1: found", often(lambda run, _: fall(run, 0, 0.1), trials // 4))
    show("overall down 0.3: found", often(lambda run, _: fall(run, 0, 0.3), trials // 4))
    show("one skill down 0.3: found", often(lambda run, _: fall(run, 1, 0.3), trials // 4))
    for models, cases, samples in ((20, 300, 1), (20, 3000, 1), (200, 300, 1), (20, 600, 5)):
        run = roster([cases // 6] * 6)
        stored = {f"m{number}": results(run, rng.random((cases, samples, 9))) for number in range(models)}
        start = time.process_time()
        summarise(run, stored)
        seconds = time.process_time() - start
        tracemalloc.start()
        summarise(run, stored)
        print(f"{models} × {cases} × {samples}: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] >> 20} MiB")
        tracemalloc.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)

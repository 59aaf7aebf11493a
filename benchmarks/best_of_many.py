"""The estimated optimism of the best of ten, against the true one, on simulated test sets.

    python benchmarks/best_of_many.py [--trials 300]

The true optimism is how far the winner's score is above its own mean over all test sets.
Prints a Markdown table, in points of the metric.
"""

import argparse
import zlib
from typing import NamedTuple

import numpy as np

from error_bars import METRIC, Suite
from gridrank.statistics.optimism import optimism
from simulated import TASKS

CANDIDATES = 10
MEASURED = ("AP", "accuracy 0.75")


class Field(NamedTuple):
    skills: np.ndarray
    alike: bool = False
    """Whether the candidates make nearly the same mistakes, as the epochs of one run do."""
    sizes: tuple[int, ...] = (200,)
    """The conditions, of which the weakest counts."""


EQUAL, RISING = np.zeros(CANDIDATES), np.linspace(-0.5, 0, CANDIDATES)
FIELDS = {
    "equal": Field(EQUAL),
    "unequal": Field(RISING),
    "one far ahead": Field(np.r_[EQUAL[1:], 0.6]),
    "equal and alike": Field(EQUAL, alike=True),
    "unequal and alike": Field(RISING / 4, alike=True),
    "equal, by weakest of 4": Field(EQUAL, sizes=(50,) * 4),
    "unequal, by weakest of 4": Field(RISING, sizes=(50,) * 4),
}


def simulate(name, task, trials, seed=0):
    """The true optimism, and each trial's estimate of it."""
    field = FIELDS[name]
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {task}".encode())])
    suite = Suite(field.sizes, 100, own_views=True)
    weakest, estimates = [], []
    for _ in range(trials):
        test_set, skill, luck = TASKS[task](rng, suite.size), suite.skill(rng), rng.integers(2**63)
        candidates = []
        for level in field.skills:
            own = skill + level + (rng.normal(0, 0.3, suite.size) if field.alike else 0)
            model = test_set.model(np.random.default_rng(luck) if field.alike else rng, own)
            _, spread = suite.evaluate(model)
            noises = [spread.of(part.name) for part in suite.parts]
            candidates.append(list(zip(model(suite.members).tolist(), noises, strict=True)))
        weakest.append([min(value for value, _ in scores) for scores in candidates])
        estimates.append(optimism(candidates, METRIC))
    weakest = np.array(weakest)
    flattery = weakest - weakest.mean(axis=0)
    return flattery[np.arange(trials), weakest.argmax(axis=1)].mean(), np.array(estimates)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"| Candidates | {' | '.join(f'{task}: true | estimate' for task in MEASURED)} |")
    print("|---|" + "--:|--:|" * len(MEASURED))
    for name in FIELDS:
        results = [simulate(name, task, args.trials, args.seed) for task in MEASURED]
        cells = [
            f"{100 * true:.2f} | {100 * found.mean():.2f} ± {100 * found.std():.2f}"
            for true, found in results
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""How often the intervals of groups of seeds are right, and how wide they are.

    python benchmarks/seed_groups.py [normal] [kernels] [bert] [--trials 1000] [--task AP]

`normal` searches normal noise for the worst case. `kernels` draws a fresh test set and fresh seeds
in every trial. `bert` draws from 100 real seeds in the reference data. Prints Markdown tables.
"""

import argparse
import csv
import itertools
import os
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from error_bars import METRIC, Suite, covered
from gridrank.statistics.replicates import Seeds, mean_difference, mean_interval
from gridrank.statistics.welch import Term, reach
from simulated import TASKS

SHARED = Path(os.environ.get("GRIDRANK_SHARED", Path(__file__).resolve().parents[2] / "shared"))
BERT = "data/run-tables/bert_100_seeds.csv"
COUNTS = ((2, 2), (3, 3), (5, 5), (2, 5))
"""The seeds of the reference and of the candidate."""


class Regime(NamedTuple):
    samples: int
    spread: float
    """The standard deviation of the reference's skill over seeds."""
    rival_spread: float
    alike: bool = False
    """Whether a recipe's seeds make nearly the same mistakes."""


REGIMES = {
    "seeds dominate": Regime(100, 0.8, 0.8),
    "both matter": Regime(100, 0.15, 0.15),
    "samples dominate": Regime(100, 0.01, 0.01, alike=True),
    "unequal spreads": Regime(100, 0.6, 0.06),
    "26 samples": Regime(26, 0.05, 0.05),
}


def worst_normal_misses(counts, comparisons=1, trials=4000):
    """The most misses over a grid of variances, by gridrank's rule and by plain Welch's."""
    rng = np.random.default_rng(0)
    quantiles = (np.arange(trials) + 0.5) / trials
    luck = [stats.chi2.ppf(rng.permutation(quantiles), n - 1) / (n - 1) for n in counts]
    ours, welchs = [], []
    for shared, share in itertools.product((0, 0.03, 0.1, 0.3, 1, 10), (0, 0.01, 0.1, 0.5, 0.9, 1)):
        samples = Term(shared, 50)
        a, b = Term(share * luck[0], counts[0] - 1), Term((1 - share) * luck[1], counts[1] - 1)
        variance = shared + a.variance + b.variance
        freedom = variance**2 / sum(term.variance**2 / term.freedom for term in (samples, a, b))
        plain = stats.t.isf(0.025 / comparisons, freedom) * np.sqrt(variance)
        for found, width in (ours, reach(samples, 0.0, a, b, comparisons)), (welchs, plain):
            found.append(2 * stats.norm.sf(width / np.sqrt(1 + shared)).mean())
    return max(ours), max(welchs)


def trained(suite, test_set, skill, spread, alike, rng):
    """The scores and noises of five seeds of one recipe."""
    luck, runs = rng.integers(2**63), []
    for _ in range(5):
        own = skill + rng.normal(0, spread) + (rng.normal(0, 0.1, suite.size) if alike else 0)
        value, found = suite.evaluate(
            test_set.model(np.random.default_rng(luck) if alike else rng, own)
        )
        runs.append((value, found.overall))
    return runs


def simulate(name, task, trials, seed=0):
    """The figures of one regime and task, for each pair of counts."""
    regime = REGIMES[name]
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {task}".encode())])
    suite = Suite([regime.samples], 100)
    recipes = (0, regime.spread), (0, regime.spread), (0.2, regime.rival_spread)
    studies = []
    for _ in range(trials):
        test_set, skill = TASKS[task](rng, suite.size), suite.skill(rng)
        studies.append(
            [trained(suite, test_set, skill + gain, sd, regime.alike, rng) for gain, sd in recipes]
        )
    return {counts: _figures(studies, counts) for counts in COUNTS}


def _figures(studies, counts):
    first, equal, better = (
        [Seeds(*zip(*study[recipe][:count], strict=True)) for study in studies]
        for recipe, count in enumerate((counts[0], counts[1], counts[1]))
    )
    means = np.array([group.mean for group in first])
    deltas = np.array([group.mean for group in better]) - means
    intervals = [mean_interval(group, METRIC) for group in first]
    differences = [mean_difference(*pair, METRIC) for pair in zip(first, better, strict=True)]
    nulls = [mean_difference(*pair, METRIC) for pair in zip(first, equal, strict=True)]
    seeds = np.mean([np.var(group.values, ddof=1) for group in first]) / counts[0]
    return {
        "Seeds' share": 100 * seeds / means.var(),
        "Mean covered": 100 * covered(means, intervals),
        "Difference covered": 100 * covered(deltas, differences),
        "False alarms": 100 * np.mean([bool(n) and not n[0] <= 0 <= n[1] for n in nulls]),
        "Mean's width": _against_oracle(means, intervals),
        "Difference's width": _against_oracle(deltas, differences),
    }


def _against_oracle(values, intervals):
    """The average width, over that of a normal interval from the true variance."""
    width = np.mean([found[1] - found[0] for found in intervals if found])
    return width / (2 * stats.norm.isf(0.025) * values.std())


def bert_columns(shared):
    with (shared / BERT).open(encoding="utf-8-sig", newline="") as file:
        names, *rows = csv.reader(file)
    runs = np.array([row[1:] for row in rows if row[0].startswith("Run ")], float)
    return dict(zip(names[1:], runs.T, strict=True))


def real_coverage(scores, count, trials, seed=0):
    """The shares of intervals from `count` of the scores that hold their mean, and are missing."""
    rng = np.random.default_rng(seed)
    picks = (rng.choice(scores, count, replace=False).tolist() for _ in range(trials))
    found = [mean_interval(Seeds(pick, [None] * count), METRIC) for pick in picks]
    return covered(scores, found), found.count(None) / trials


def print_normal(args):
    _header(["Seeds", "Misses, 5 allowed", "Plain Welch", "Among 25, 0.2 allowed", "Plain Welch"])
    for counts in COUNTS:
        figures = [*worst_normal_misses(counts), *worst_normal_misses(counts, 25, 20_000)]
        _row([_counts(counts), *(f"{100 * figure:.2f}" for figure in figures)])


def print_kernels(args):
    """Each cell runs from the lowest to the highest of the tasks."""
    for index, name in enumerate(REGIMES):
        results = [simulate(name, task, args.trials, args.seed) for task in args.task or TASKS]
        figures = list(results[0][COUNTS[0]])
        if not index:
            _header(["Regime", "Seeds", *figures])
        for counts in COUNTS:
            cells = [_span([result[counts][figure] for result in results]) for figure in figures]
            _row([name, _counts(counts), *cells])


def print_bert(args):
    if not (SHARED / BERT).exists():
        print(f"Skipped: needs {SHARED / BERT}")
        return
    _header(["Column", "Skew", "3 seeds: covered", "none", "5 seeds: covered", "none"])
    for name, scores in bert_columns(SHARED).items():
        if np.ptp(scores):
            shares = [s for n in (3, 5) for s in real_coverage(scores, n, 4000, args.seed)]
            _row([name, f"{stats.skew(scores):.1f}", *(f"{100 * s:.1f}" for s in shares)])


def _counts(counts):
    return " and ".join(map(str, dict.fromkeys(counts)))


def _span(figures):
    return " to ".join(dict.fromkeys(f"{end:.1f}" for end in (min(figures), max(figures))))


def _header(names):
    print()
    _row(names)
    print("|---|" + "--:|" * (len(names) - 1))


def _row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parts = {"normal": print_normal, "kernels": print_kernels, "bert": print_bert}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--task", action="append", choices=TASKS)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for part in args.parts or parts:
        parts[part](args)


if __name__ == "__main__":
    main()

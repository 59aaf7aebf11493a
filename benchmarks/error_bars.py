"""How often gridrank's error bars are right, measured on simulated test sets.

    python benchmarks/error_bars.py [--trials 1000] [--resamples 100] [--only WORD] [--task NAME]

Every trial draws a fresh test set and fresh predictions. An interval should hold the mean score
over all trials. Prints a Markdown table of percentages.
"""

import argparse
import zlib
from functools import partial

import numpy as np

from gridrank.metric import Metric
from gridrank.statistics.inference import ALPHA, difference, interval, rank_ranges
from gridrank.statistics.resample import Part, Resampler
from simulated import EVERY_TASK

METRIC = Metric("headline", "max", (0, 1))
SIZES = (26, 100, 400)
CONDITIONS = (356, 59, 97, 26, 41)
SEQUENCES = (60, 45, 30, 30, 20, 20, 15, 10, 10, 5, 5, 5)
MODELS = 50


class Suite:
    """Conditions of given sizes over consecutive samples, with the Resampler that scores them."""

    def __init__(self, sizes, resamples, *, groups=None, own_views=False, metric=METRIC):
        samples = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self.size, self.groups, self.metric = sum(sizes), groups, metric
        self.parts = [
            Part(str(index), part_samples, (str(index) if own_views else "clean",), 1)
            for index, part_samples in enumerate(samples)
        ]
        self.members = np.array(
            [np.isin(np.arange(self.size), part_samples) for part_samples in samples]
        )
        self.views = {part.views[0] for part in self.parts}
        self.resampler = Resampler(
            [str(index) for index in range(self.size)],
            self.parts,
            groups=None if groups is None else [str(group) for group in groups],
            pooled=False,
            metric=metric,
            seed="error bars",
            resamples=resamples,
        )

    def skill(self, rng):
        """Some samples, or whole sequences, are harder than others."""
        skill = rng.normal(0, 0.5, self.size)
        return skill if self.groups is None else skill[self.groups]

    def evaluate(self, score):
        measured = {view: self.resampler.measure(view, score) for view in self.views}
        return float(score(self.members).mean()), self.resampler.spread(measured)


def covered(values, intervals):
    """The share of intervals that hold the mean. A missing interval is a miss."""
    truth = np.mean(values)
    return np.mean([found is not None and found[0] <= truth <= found[1] for found in intervals])


def pairs(task, rng, trials, suite):
    """One model, a better one, and a twin of the first that is better on 1 sample in 20."""
    runs = []
    for _ in range(trials):
        test_set, skill, luck = task(rng, suite.size), suite.skill(rng), rng.integers(2**63)
        models = (
            test_set.model(np.random.default_rng(luck), skill),
            test_set.model(rng, skill + 0.2),
            test_set.model(
                np.random.default_rng(luck), skill + 2 * (rng.random(suite.size) < 0.05)
            ),
        )
        runs.append([suite.evaluate(model) for model in models])
    firsts = [run[0] for run in runs]
    figures = {
        "score covered": covered(
            [value for value, _ in firsts],
            [interval(spread, None, value, suite.metric) for value, spread in firsts],
        )
    }
    for name, other in ("difference covered", 1), ("twin's difference covered", 2):
        deltas = [run[other][0] - run[0][0] for run in runs]
        found = [
            difference(run[0][1], run[other][1], None, delta, suite.metric)
            for run, delta in zip(runs, deltas, strict=True)
        ]
        figures[name] = covered(deltas, found)
    return figures


def conditions(task, rng, trials, suite, loss=0.0):
    """Conditions that do not differ, or with `loss` of skill on the smallest."""
    smallest = int(suite.members.sum(axis=1).argmin())
    runs = [
        suite.evaluate(
            task(rng, suite.size).model(rng, suite.skill(rng) - loss * suite.members[smallest])
        )
        for _ in range(trials)
    ]
    flagged = [s.hardest.condition if s.hardest and s.hardest.p <= ALPHA else None for _, s in runs]
    if loss:
        return {"real loss flagged": flagged.count(str(smallest)) / trials}
    found = [interval(spread, None, value, suite.metric) for value, spread in runs]
    return {
        "overall covered": covered([value for value, _ in runs], found),
        "false alarms": 1 - flagged.count(None) / trials,
    }


def board(task, rng, trials, suite):
    """The first model is best by a hair, which is the hardest case."""
    tied = []
    for _ in range(trials):
        test_set, skill = task(rng, suite.size), suite.skill(rng)
        runs = [suite.evaluate(test_set.model(rng, skill - 1e-4 * n)) for n in range(MODELS)]
        best = rank_ranges(*zip(*runs, strict=True), suite.metric)[0]
        tied.append(best is not None and best.tied_with_best)
    return {"true best tied with best": np.mean(tied)}


def experiments(resamples, metric=METRIC):
    """Each experiment's name, its share of the trials, and the function that runs it."""
    suite_of = partial(Suite, resamples=resamples, metric=metric)
    plain = {size: suite_of([size]) for size in SIZES}
    five = suite_of(CONDITIONS)
    files = suite_of(CONDITIONS, own_views=True)
    video = suite_of([sum(SEQUENCES)], groups=np.repeat(range(len(SEQUENCES)), SEQUENCES))
    return {
        **{f"{size} samples": (1, partial(pairs, suite=plain[size])) for size in SIZES},
        "12 sequences": (1, partial(pairs, suite=video)),
        "5 conditions": (1, partial(conditions, suite=five)),
        "5 conditions, one file each": (0.5, partial(conditions, suite=files)),
        "5 conditions, one harder": (0.2, partial(conditions, suite=five, loss=1.5)),
        **{
            f"50 models, {size} samples": (0.12, partial(board, suite=plain[size]))
            for size in SIZES
        },
    }


def run(experiment, task, trials, resamples, seed=0):
    """One experiment's figures. They do not depend on which others are run."""
    metric = getattr(EVERY_TASK[task], "METRIC", METRIC)
    share, function = experiments(resamples, metric)[experiment]
    rng = np.random.default_rng([seed, zlib.crc32(f"{experiment} {task}".encode())])
    return function(EVERY_TASK[task], rng, round(share * trials))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the experiments with this in their name")
    parser.add_argument("--task", action="append", choices=EVERY_TASK)
    args = parser.parse_args()
    tasks = args.task or EVERY_TASK
    print(f"| Test set | Figure | Trials | {' | '.join(tasks)} |")
    print("|---|---|" + "--:|" * (1 + len(tasks)))
    for name, (share, _) in experiments(args.resamples).items():
        if args.only not in name:
            continue
        results = [run(name, task, args.trials, args.resamples, args.seed) for task in tasks]
        for figure in results[0]:
            cells = " | ".join(f"{100 * result[figure]:.1f}" for result in results)
            print(f"| {name} | {figure} | {round(share * args.trials):,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

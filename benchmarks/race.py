"""How many predictions a race saves, and how often it loses one of the true best.

    python benchmarks/race.py [--only WORD] [--effort 1.0] [--seed 0]

Every model's predictions are made in advance, so the true best is known: it is the best on the
full suite. A trial races them with gridrank's own rounds and rule, in a new order of the samples.
Prints a Markdown table.
"""

import argparse
import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from scipy.special import ndtri

from gridrank.metric import Metric
from gridrank.statistics.race import trailing
from gridrank.statistics.resample import Part, Score
from gridrank.statistics.rounds import Rounds
from gridrank_kernels import classification
from gridrank_kernels.subsets import ratio
from simulated import Detection, Segmentation

SHARED = Path(os.environ.get("GRIDRANK_SHARED", Path(__file__).resolve().parents[2] / "shared"))
CIFAR = SHARED / "data/cifar10-30-models/answers.parquet"
RISK = 0.05
RATE = Metric("headline", "max", (0, 1))
LOSS = Metric("headline", "min")
RUNS, EPOCHS = 8, 25


@dataclass
class Field:
    """Some models on one suite, whose conditions are runs of consecutive samples."""

    models: Sequence[Score]
    sizes: Sequence[int]
    metric: Metric = RATE
    groups: Sequence[str] | None = None
    by: str = "overall"

    @cached_property
    def parts(self):
        samples = np.split(np.arange(sum(self.sizes)), np.cumsum(self.sizes)[:-1])
        return [Part(str(index), own, ("clean",), 1) for index, own in enumerate(samples)]

    @cached_property
    def merits(self):
        """What a full run ranks each model by. Higher is better."""
        members = np.repeat(np.eye(len(self.sizes), dtype=bool), self.sizes, axis=1)
        scores = self.metric.sign * np.array([model(members) for model in self.models])
        return scores.min(axis=1) if self.by == "worst" else scores.mean(axis=1)


class Rule(NamedTuple):
    keep: int = 1
    margin: float = 0.0
    plain: bool = False
    """Whether to race by the baseline's rule and not by gridrank's."""

    def __str__(self):
        if self.plain:
            return "baseline"
        return f"keep {self.keep}" + (f", margin {self.margin}" if self.margin else "")


class Outcome(NamedTuple):
    share: float
    """The race's predictions as a share of a full run's."""
    finishers: int
    lost: bool
    """Whether some place up to `keep` went to a model that is worse by more than the margin."""


class Trial:
    """One order of a field's samples. Races by different rules share its standings."""

    def __init__(self, field, seed):
        self.field, self.size, self._seed = field, sum(field.sizes), seed
        self.rounds = Rounds(
            [str(index) for index in range(self.size)],
            field.parts,
            groups=field.groups,
            pooled=False,
            metric=field.metric,
            seed=seed,
        )
        self._standings = {}

    def standing(self, number, model):
        if (number, model) not in self._standings:
            measured = self.rounds.measure(number, "clean", self.field.models[model])
            self._standings[number, model] = self.rounds.standing(number, {"clean": measured})
        return self._standings[number, model]

    def race(self, rule):
        predicted = self._plain_race() if rule.plain else self._race(rule)
        merits, finished = self.field.merits, predicted == self.size
        best, found = (np.sort(among)[-rule.keep :] for among in (merits, merits[finished]))
        lost = bool((best - found > rule.margin).any())
        return Outcome(predicted.mean() / self.size, int(finished.sum()), lost)

    def _race(self, rule):
        """How many samples each model predicts."""
        predicted = np.full(len(self.field.models), self.size)
        for number, samples in enumerate(self.rounds.samples):
            if len(running := np.flatnonzero(predicted == self.size)) <= rule.keep:
                break
            stopped = trailing(
                [self.standing(number, model) for model in running],
                models=len(predicted),
                keep=rule.keep,
                risk=RISK,
                margin=rule.margin,
                by=self.field.by,
            )
            predicted[running[list(stopped)]] = len(samples)
        return predicted

    def _plain_race(self):
        """The baseline: doubling from 100 samples, and a z test with Bonferroni's correction."""
        rng = np.random.default_rng(zlib.crc32(self._seed.encode()))
        predicted, order = np.full(len(self.field.models), self.size), rng.permutation(self.size)
        counts = 100 * 2 ** np.arange(math.ceil(math.log2(self.size / 100)))
        limit = -ndtri(RISK / len(counts) / (len(predicted) - 1))
        for count in counts:
            running = np.flatnonzero(predicted == self.size)
            subsets = np.zeros((128, self.size), bool)
            subsets[:, order[:count]] = rng.permuted(
                np.tile([True, False], (128, count // 2)), axis=1
            )
            subsets[0, order[:count]] = True
            scores = self.field.metric.sign * np.array(
                [self.field.models[m](subsets) for m in running]
            )
            leads = scores[:, None] - scores
            errors = leads[..., 1:].std(axis=2, ddof=1) * math.sqrt(1 - count / self.size)
            predicted[running[(leads[..., 0] > limit * errors).any(axis=0)]] = count
        return predicted


def mean_of(values):
    """A headline that is the mean of the samples' values."""
    terms = np.c_[values, np.ones(len(values))]

    def score(subsets):
        used = np.flatnonzero(subsets.any(axis=0))
        sums, counts = (subsets.take(used, axis=1) @ terms[used]).T
        return ratio(sums, counts)

    return score


def cifar(rng):
    table = pq.read_table(CIFAR, filters=[("set", "=", "original")])
    labels = table["label"].to_numpy()
    names = [name for name in table.column_names if name not in ("scene_id", "set", "label")]
    return Field([mean_of(table[name].to_numpy() == labels) for name in names], [len(labels)])


def detectors(rng, size=5000):
    """Training runs whose final AP is normal, at each epoch of a learning curve."""
    finals = rng.normal(0.42, 0.012, (RUNS, 1))
    wanted = finals * (1 - 0.55 * np.exp(-np.arange(EPOCHS) / 5))
    wanted += rng.normal(0, 0.002, wanted.shape)
    scenes, everything = Detection(rng, size), np.ones((1, size), bool)

    def detector(luck, skill):
        return scenes.model(np.random.default_rng(luck), np.full(size, skill))

    skills = np.linspace(-2, 1, 7)
    curve = [detector(0, skill)(everything)[0] for skill in skills]
    models = []
    for ap, luck in zip(wanted.ravel(), rng.integers(2**63, size=wanted.size), strict=True):
        # A detector's own luck would add to the stated noise, so a second try takes it out.
        miss = detector(luck, np.interp(ap, curve, skills))(everything)[0] - ap
        models.append(detector(luck, np.interp(ap - miss, curve, skills)))
    return Field(models, [size])


@cache
def _digit_tallies():
    """Train small networks on 500 handwritten digits, and test each epoch on the other 1,297."""
    from sklearn.datasets import load_digits
    from sklearn.neural_network import MLPClassifier

    rng = np.random.default_rng(0)
    pixels, labels = load_digits(return_X_y=True)
    train, test = np.split(rng.permutation(len(labels)), [500])
    tallies = []
    for run in range(RUNS):
        width, rate = (32, 128)[run % 2], (1e-3, 3e-3)[run // 2 % 2]
        state = np.random.RandomState(rng.integers(2**32))
        network = MLPClassifier(width, learning_rate_init=rate, batch_size=32, random_state=state)
        for _ in range(EPOCHS):
            network.partial_fit(pixels[train] / 16, labels[train], classes=range(10))
            probabilities = network.predict_proba(pixels[test] / 16).astype(np.float32)
            tallies.append(classification.tally(labels[test], probabilities))
    return tallies


def digits(rng, key, metric):
    tallies = _digit_tallies()
    return Field([mean_of(tally[key]) for tally in tallies], [len(tallies[0][key])], metric)


def equals(rng, task, size, count=20):
    """Models of one skill, each with its own luck."""
    test_set = task(rng, size)
    return Field([test_set.model(rng, np.zeros(size)) for _ in range(count)], [size])


def by_a_hair(values, metric=RATE, sizes=None, **suite):
    """A field of means, shifted so that the first row is the best by the least that counts.

    This is the hardest case: no luck on the full suite protects the best.
    """
    sizes = sizes or [values.shape[1]]
    field = Field([mean_of(row) for row in values], sizes, metric, **suite)
    leads = field.merits - field.merits[0] + 1e-9 * np.arange(len(values))
    shifted = values - metric.sign * leads[:, None]
    return Field([mean_of(row) for row in shifted], sizes, metric, **suite)


def equal_accuracies(rng, size=2000, count=20):
    """Each model is right on its own 90% of the samples, and the first three on 3, 2 and 1 more."""
    rights = [rng.permutation(size) < 0.9 * size + max(0, 3 - rank) for rank in range(count)]
    return Field([mean_of(right) for right in rights], [size])


def rare_failures(rng, size=10_000, count=20):
    """Each rival is a little better than the best on all samples but a few, where it scores 0."""
    failures = round(size * rng.choice([0.005, 0.01, 0.02, 0.05]))
    values = np.array([rng.permutation(size) >= failures for _ in range(count)], float)
    values[0] = 1 - failures / size + 1e-9
    return Field([mean_of(row) for row in values], [size])


def heavy_tails(rng, size=2000, count=20):
    """Errors that are mostly small, and now and then huge."""
    return by_a_hair(rng.lognormal(0, 1.5, (count, size)), LOSS)


def videos(rng, count=20):
    """100 sequences of very uneven length, on each of which a model is good or bad throughout."""
    lengths = np.ceil(rng.lognormal(2.5, 1, 100)).astype(int)
    groups = np.repeat(np.arange(len(lengths)), lengths)
    values = rng.uniform(0.1, 0.9, (count, len(lengths)))[:, groups]
    return by_a_hair(values, groups=[str(group) for group in groups])


def weakest_conditions(rng, count=20):
    sizes = [1200, 500, 200, 100]
    values = rng.uniform(0.1, 0.9, (count, sum(sizes)))
    return by_a_hair(values, sizes=sizes, by="worst")


def long_tail(rng, size=4000, classes=200):
    """Balanced accuracy. The best model gives up some of the common classes for the rare ones."""
    prior = 1 / np.arange(1, classes + 1)
    labels = rng.choice(classes, size, p=prior / prior.sum())
    recalls = np.linspace(0.9, 0.3, classes)[labels]

    def model(recall):
        answers = np.where(rng.random(size) < recall, labels, (labels + 1) % classes)
        kept = classification.tally(labels, np.eye(classes, dtype=np.float32)[answers])
        return lambda s: classification.metrics(kept, s, ["balanced_accuracy"])["balanced_accuracy"]

    return Field([model(0.65), *(model(recalls) for _ in range(4))], [size])


def around_the_margin(rng, size=2000, count=20):
    """The best, and rivals that are up to 0.04 behind it."""
    values = rng.uniform(0.1, 0.9, (count, size))
    values += (0.5 - np.linspace(0, 0.04, count) - values.mean(axis=1))[:, None]
    return Field([mean_of(row) for row in values], [size])


class Experiment(NamedTuple):
    field: Callable[[np.random.Generator], Field]
    fields: int
    orders: int
    """How many trials are run on each field."""
    rules: tuple[Rule, ...] = (Rule(),)


BEST, THREE, PLAIN = Rule(), Rule(keep=3), Rule(plain=True)
EVERY_RULE = (BEST, THREE, Rule(margin=0.005), PLAIN)
EXPERIMENTS = {
    "30 CIFAR-10 models": Experiment(cifar, 1, 200, EVERY_RULE),
    "200 simulated detectors": Experiment(detectors, 16, 1, EVERY_RULE),
    "200 trained checkpoints, accuracy": Experiment(
        partial(digits, key="accuracy", metric=RATE), 1, 20, (BEST, THREE)
    ),
    "200 trained checkpoints, log loss": Experiment(
        partial(digits, key="log_loss", metric=LOSS), 1, 20, (BEST, THREE)
    ),
    "equal, accuracy": Experiment(equal_accuracies, 200, 1, (BEST, THREE)),
    "equal, AP": Experiment(partial(equals, task=Detection, size=1000), 10, 10),
    "equal, mIoU": Experiment(partial(equals, task=Segmentation, size=1000), 10, 10),
    "equal, rare failures": Experiment(rare_failures, 200, 1, (BEST, PLAIN)),
    "equal, heavy tails": Experiment(heavy_tails, 200, 1, (BEST, PLAIN)),
    "equal, uneven videos": Experiment(videos, 100, 1),
    "equal, weakest of 4 conditions": Experiment(weakest_conditions, 100, 1),
    "a long tail of classes": Experiment(long_tail, 10, 10, (BEST, PLAIN)),
    "around the margin": Experiment(around_the_margin, 100, 1, (Rule(margin=0.02),)),
}


def trials(name, effort=1.0, seed=0) -> Iterator[Trial]:
    """An experiment's trials. They do not depend on which others are run."""
    experiment = EXPERIMENTS[name]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    for number in range(math.ceil(effort * experiment.fields * experiment.orders)):
        if number % experiment.orders == 0:
            field = experiment.field(rng)
        yield Trial(field, f"{name} {seed} {number}")


def run(name, effort=1.0, seed=0):
    """Each rule's outcomes."""
    outcomes = {rule: [] for rule in EXPERIMENTS[name].rules}
    for trial in trials(name, effort, seed):
        for rule, found in outcomes.items():
            found.append(trial.race(rule))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the experiments with this in their name")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of trials")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Models | Rule | Trials | Times fewer predictions | Finishers | Trials lost |")
    print("|---|---|" + "--:|" * 4)
    for name, experiment in EXPERIMENTS.items():
        if args.only not in name:
            continue
        if experiment.field is cifar and not CIFAR.exists():
            print(f"| {name} | Skipped: needs {CIFAR} |")
            continue
        for rule, outcomes in run(name, args.effort, args.seed).items():
            shares, finishers, lost = np.array(outcomes).T
            saving = 1 / shares.mean()
            error = saving**2 * shares.std() / math.sqrt(max(1, len(shares) - 1))
            print(
                f"| {name} | {rule} | {len(outcomes)} | {saving:.2f} ± {error:.2f} "
                f"| {finishers.mean():.1f} | {lost.sum():.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

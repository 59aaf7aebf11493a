"""Small sets of depth maps, and their scores by plain loops."""

import math

import numpy as np

from family_cases import save_png
from gridrank.bundles.predictions import read_predictions
from gridrank.tasks.registry import open_task

KEYS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "silog", "delta1", "delta2", "delta3")
SLOPE = np.linspace(2, 9, 48).reshape(6, 8)
"""Metres, with enough pixels for a wrong unit or sense to show."""


def save_maps(folder, maps, scale=None):
    """`0.npy` and so on, or with a `scale`, 16-bit PNGs."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(maps):
        if scale:
            save_png(folder / f"{number}.png", np.rint(np.multiply(values, scale)), np.uint16)
        else:
            np.save(folder / f"{number}.npy", np.asarray(values))
    return folder


def scores_of_folders(truth, predictions, subsets=None, **options):
    """By way of a bundle, as in a grid. A number for each metric, or an array for `subsets`."""
    task = open_task("depth", truth, options)
    samples = np.arange(len(task.ids))
    task.check_labels(samples)
    tally = task.tally(read_predictions(predictions, task, samples))
    task.check_plausible(tally)
    if subsets is not None:
        return task.metrics(tally, subsets, KEYS)
    found = task.metrics(tally, np.ones((1, len(samples)), bool), KEYS)
    return {key: values[0] for key, values in found.items()}


def scores_of(folder, truth, predictions, subsets=None, **options):
    folders = save_maps(folder / "truth", truth), save_maps(folder / "model", predictions)
    return scores_of_folders(*folders, subsets, **options)


def by_loop(truth, predicted, low=1e-3, high=math.inf, align="none", is_inverse=False):
    """One image's metrics, or None if no pixel is valid."""
    pairs = [(t, p) for t, p in zip(truth.flat, predicted.flat, strict=True) if low < t < high]
    if not pairs:
        return None
    true, guess = np.array(pairs, float).T
    if align == "inverse-scale-and-shift" and not is_inverse:
        guess, is_inverse = 1 / guess, True
    if align.endswith("scale-and-shift"):
        design = np.stack([guess, np.ones(len(guess))], 1)
        guess = design @ np.linalg.lstsq(design, 1 / true if is_inverse else true)[0]
    if is_inverse:
        guess = np.array([1 / value if value > 0 else math.inf for value in guess])
    if align == "median":
        guess = guess * np.median(true) / np.median(guess)
    sums = dict.fromkeys([*KEYS, "log"], 0.0)
    for t, p in zip(true, guess, strict=True):
        p = min(max(p, low), high)
        sums["abs_rel"] += abs(p - t) / t
        sums["sq_rel"] += (p - t) ** 2 / t
        sums["rmse"] += (p - t) ** 2
        sums["rmse_log"] += (math.log(p) - math.log(t)) ** 2
        sums["log"] += math.log(p) - math.log(t)
        for n in (1, 2, 3):
            sums[f"delta{n}"] += max(p / t, t / p) < 1.25**n
    means = {key: total / len(true) for key, total in sums.items()}
    silog = 100 * math.sqrt(max(0, means["rmse_log"] - means.pop("log") ** 2))
    return means | {key: math.sqrt(means[key]) for key in ("rmse", "rmse_log")} | {"silog": silog}

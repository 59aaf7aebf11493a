"""Errors of a direction, in degrees."""

from collections.abc import Callable, Sequence

import numpy as np

from gridrank_kernels import Floats, Subsets
from gridrank_kernels.subsets import Tally, each, means


def tally(truth_deg: Floats, predicted_deg: Floats) -> Tally:
    """Both have shape (samples, 1) for azimuth alone, or (samples, 2) with elevation."""
    turn = np.abs(predicted_deg[:, 0] - truth_deg[:, 0]) % 360
    errors = {"azimuth": np.minimum(turn, 360 - turn)}
    if truth_deg.shape[1] == 2:
        true, predicted = _unit_vectors(truth_deg), _unit_vectors(predicted_deg)
        # The arccosine of the dot product would lose half its digits on small errors.
        sine = np.sqrt((np.cross(true, predicted) ** 2).sum(axis=1))
        errors["great_circle"] = np.degrees(np.arctan2(sine, (true * predicted).sum(axis=1)))
    return errors


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    errors = tally["azimuth"]
    formulas: dict[str, Callable[[], Floats]] = {
        "mean_error_deg": lambda: means(errors, subsets),
        "median_error_deg": lambda: each(subsets, lambda samples: np.median(errors[samples])),
        "rmse_deg": lambda: np.sqrt(means(errors**2, subsets)),
    }
    if "great_circle" in tally:
        formulas["great_circle_error_deg"] = lambda: means(tally["great_circle"], subsets)
    return {key: formulas[key]() for key in keys if key in formulas}


def _unit_vectors(angles_deg: Floats) -> Floats:
    azimuth, elevation = np.radians(angles_deg[:, 0]), np.radians(angles_deg[:, 1])
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=1)

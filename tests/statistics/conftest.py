import msgspec
import numpy as np
import pytest

from gridrank.metric import Metric
from gridrank.statistics.resample import Part, Resampler
from gridrank.statistics.spread import Spread


def _mean_of(values):
    """A headline that is the mean of the samples' values, leaving out NaN."""
    known = np.isfinite(values)

    def score(subsets):
        with np.errstate(invalid="ignore"):
            return subsets @ np.where(known, values, 0.0) / (subsets & known).sum(axis=1)

    return score


@pytest.fixture
def spread_of():
    """Resample per-sample values, or a headline, for each view. The result has been stored."""

    def resample(views, parts=None, *, length=None, **settings):
        views = views if isinstance(views, dict) else {"clean": views}
        length = length or len(next(iter(views.values())))
        parts = parts or [Part("all", np.arange(length), tuple(views), 1)]
        defaults = {"metric": Metric("score", "max"), "seed": "suite", "resamples": 2000}
        settings = defaults | {"groups": None, "pooled": False} | settings
        resampler = Resampler([f"sample{index}" for index in range(length)], parts, **settings)
        measured = {
            view: resampler.measure(view, values if callable(values) else _mean_of(values))
            for view, values in views.items()
        }
        return msgspec.json.decode(msgspec.json.encode(resampler.spread(measured)), type=Spread)

    return resample

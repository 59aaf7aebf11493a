"""Scoring kernels: arrays in, arrays out.

Each kernel is two pure functions. `tally(truth, predictions)` keeps what is needed of every
sample, and `metrics(tally, subsets)` scores any subsets of the samples from that. `subsets` is
a boolean array of shape (subsets, samples); each metric comes back with shape (subsets,), and
NaN where it is undefined.
"""

import numpy as np
from numpy.typing import NDArray

Subsets = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

"""A sample as a predictor receives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]


@dataclass(frozen=True)
class Sample:
    """`image` is RGB uint8 of shape (height, width, 3), or None if `path` is no image.

    `fields` holds the sample's further columns in a ground-truth table, never its targets.
    `prepared` is what the predictor's own `prepare_sample` made of it, if it has that method.
    """

    id: str
    path: Path | None
    image: Image | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    prepared: Any = None

"""A view: a suite's samples as a predictor sees them, clean or under a transform."""

import random
import sys
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.samples.corruptions import CORRUPT, corrupt
from gridrank.samples.sample import Image
from gridrank.usercode.modules import Code

CLEAN = "clean"
"""The name of the view of the samples as they are."""

_loaded: dict[tuple[str, str], Any] = {}


class Transform(msgspec.Struct, frozen=True):
    """A function that is called as `target(image=..., rng=..., **settings)`."""

    target: str
    settings: dict[str, Any]
    code: Code
    library: str | None = None
    """For a corruption, the version of its library that the driver has."""

    def function(self) -> Any:
        key = (self.target, self.code.digest)
        if key not in _loaded:
            _loaded[key] = corrupt if self.target == CORRUPT else self.code.load(self.target)
        return _loaded[key]


class View(msgspec.Struct, frozen=True):
    """Each view has its own bundle. Subsets share the clean one, unless their files overlap."""

    condition: str = CLEAN
    transform: Transform | None = None
    severity: Any = UNSET

    @property
    def name(self) -> str:
        """What the store and prediction files call it, such as `fog-3`."""
        return self.condition if self.severity is UNSET else f"{self.condition}-{self.severity}"

    @property
    def settings(self) -> dict[str, Any]:
        """The transform's settings, with the severity among them."""
        settings = self.transform.settings if self.transform else {}
        return settings if self.severity is UNSET else settings | {"severity": self.severity}

    def apply(self, image: Image, sample_id: str) -> Image:
        if self.transform is None:
            return image
        target, function = self.transform.target, self.transform.function()
        # Seeded by the sample, so that every model sees the same pixels on any worker. Stored
        # predictions were made on those pixels, so this formula may never change.
        seed = int(digest_value(sample_id, target, self.settings)[:8], 16)
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        try:
            # A copy, since Pillow's arrays are read-only and torch refuses flipped views.
            result = np.array(function(image=image, rng=rng, **self.settings), order="C")
        except InputError as error:
            raise InputError(f"Sample {sample_id!r}: {error}") from error
        except Exception as error:
            error.add_note(f"The sample was {sample_id!r}.")
            raise
        if result.dtype != np.uint8 or result.shape != image.shape:
            raise InputError(
                f"{target} turned sample {sample_id!r} into {result.dtype} {result.shape}. "
                f"Return uint8 {image.shape}: the labels are for an image of that size."
            )
        return result

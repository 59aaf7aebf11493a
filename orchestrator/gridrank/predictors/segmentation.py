"""Turn a segmenter's probabilities into a label map, most of the way on the device."""

from typing import Any

import numpy as np

from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.outputs import LOWEST, check_lowest
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor


class LabelMaps:
    def __init__(self, suite: SuiteInfo, probabilities: bool) -> None:
        self._suite, self._probabilities = suite, probabilities

    def reduced(self, shares: Tensor) -> dict[str, Tensor]:
        """For a bundle, a pixel leaves the device as a byte, and one more for each probability."""
        import torch

        if self._probabilities and not self._suite.for_bundle:
            return {"probabilities": shares}
        best = shares.max(0).indices.to(torch.uint8 if len(shares) <= 256 else torch.int32)
        if not self._probabilities:
            return {"best": best}
        rounded = (shares * 255).round_().to(torch.uint8)
        return {"best": best, "probabilities": rounded, LOWEST: shares.amin()}

    def finished(self, found: dict[str, Tensor], sample: Sample) -> dict[str, Any]:
        """The sample's output, from what `reduced` gave, which is now on the host."""
        check_lowest(found, "A map of probabilities", sample, "Has the model diverged?")
        if "best" not in found:
            return found
        ids = np.array(list(map(int, self._suite.classes)))
        found["labels"] = ids[found.pop("best").numpy()]
        if "probabilities" in found and found["probabilities"].max() == 1:
            found["probabilities"] = found["probabilities"] / 255  # or it is taken for one-hot
        return found

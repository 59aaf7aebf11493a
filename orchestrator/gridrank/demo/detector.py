"""A tiny detector that looks for patches of red, green or blue. Put your own model in its place."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from gridrank import Sample


class Detector:
    def __init__(self, checkpoint: Path, device: str, min_score: float = 0.0) -> None:
        """Called once per worker and checkpoint. Further arguments come from the grid file."""
        self.weights = json.loads(checkpoint.read_text())
        self.min_score = min_score

    def __call__(self, samples: list[Sample]) -> list[dict[str, Any]]:
        """For each sample: xyxy `boxes` in pixels, `scores`, and category ids as `labels`."""
        return [self.detect(np.asarray(sample.image) / 255) for sample in samples]

    def detect(self, image: Any) -> dict[str, Any]:
        weights = self.weights
        # Removing the veil restores contrast in fog, and gain does so at night.
        veil = weights["stretch"] * max(0.0, np.quantile(image, 0.01) - 0.25) / 0.55
        image = (image - 0.8 * veil) / (1 - veil)
        image = image * max(1.0, 0.47 / np.median(image)) ** weights["gain"]
        # Blur calms noise and thin streaks, and costs some precision at the edges.
        image = ndimage.uniform_filter(image, (2 * weights["blur"] + 1,) * 2 + (1,))

        found: dict[str, Any] = {"boxes": [], "scores": [], "labels": []}
        for channel in range(3):
            colourfulness = image[..., channel] - np.delete(image, channel, axis=2).max(axis=2)
            patches, _ = ndimage.label(colourfulness > weights["threshold"])
            for number, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
                inside = colourfulness[rows, columns][patches[rows, columns] == number]
                if len(inside) >= weights["least_area"] and inside.mean() >= self.min_score:
                    found["boxes"].append([columns.start, rows.start, columns.stop, rows.stop])
                    found["scores"].append(min(1.0, inside.mean()))
                    found["labels"].append(channel + 1)
        return found

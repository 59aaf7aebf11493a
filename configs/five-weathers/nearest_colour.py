"""A toy segmenter. Its checkpoint lists typical colours for each class."""

import json

import numpy as np


class NearestColour:
    def __init__(self, checkpoint, device, softness=20.0):
        self.colours = np.array(json.loads(checkpoint.read_text()))  # classes x colours x RGB
        self.softness = softness

    def __call__(self, samples):
        return [{"probabilities": self.probabilities(sample.image)} for sample in samples]

    def probabilities(self, image):
        """Shape (classes, height, width)."""
        distances = np.linalg.norm(image - self.colours[:, :, None, None], axis=-1).min(axis=1)
        weights = np.exp((distances.min(axis=0) - distances) / self.softness)
        return weights / weights.sum(axis=0)

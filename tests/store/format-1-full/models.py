import json

import numpy as np

from skills import is_right


class Recall:
    """Its checkpoint holds a right and a wrong output for every task."""

    def __init__(self, checkpoint, device, skill):
        self.outputs = json.loads((checkpoint / "outputs.json").read_text())
        self.skill = skill

    def __call__(self, samples):
        return [self.outputs["right" if is_right(s, self.skill) else "wrong"] for s in samples]


def darken(image, rng, severity=1, floor=0):
    return np.clip(image / (1 + severity) + rng.normal(0, 9, image.shape), floor, 255).astype("u1")

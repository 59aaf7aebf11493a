"""Simulated detectors that are equally good in every condition, but for a fault planted in fog."""

import json
from pathlib import Path

import numpy as np

CONDITIONS = ("clear", "fog", "rain", "night")
CLASSES = ("car", "person", "sign", "bus", "bicycle")
CAUSES = {
    "shifted": "localization",
    "swapped": "classification",
    "dropped": "missed",
    "doubled": "duplicate",
}
"""Each fault, and the type of error that it is."""
_FREQUENCIES = (0.4, 0.25, 0.2, 0.1, 0.05)
_SIDE, _CELLS = 150, 4  # objects lie in the cells of a grid, so that none hides another


class Study:
    """A ground truth in a folder, to which models are added."""

    def __init__(self, folder, seed, images_per_condition=60):
        self.folder, self._rng = Path(folder), np.random.default_rng(seed)
        (self.folder / "predictions").mkdir(parents=True)
        self.weather = dict(enumerate(CONDITIONS * images_per_condition, 1))
        self._objects = {image: self._scene() for image in self.weather}
        labelled = [(image, *each) for image, found in self._objects.items() for each in found]
        side = _SIDE * _CELLS
        truth = {
            "images": [{"id": image, "width": side, "height": side} for image in self.weather],
            "categories": [{"id": label, "name": name} for label, name in enumerate(CLASSES)],
            "annotations": [
                {"id": number, "image_id": image, "category_id": label, "bbox": box.tolist()}
                | {"area": box[2] * box[3], "iscrowd": 0}
                for number, (image, label, box) in enumerate(labelled, 1)
            ],
        }
        (self.folder / "truth.json").write_text(json.dumps(truth))
        rows = "".join(f"{image},{name}\n" for image, name in self.weather.items())
        (self.folder / "weather.csv").write_text(f"key,weather\n{rows}")

    def grid(self, **options):
        suite = {
            "task": "bbox",
            "ground_truth": str(self.folder / "truth.json"),
            "manifest": str(self.folder / "weather.csv"),
            "condition_axis": "weather",
            "predictions": str(self.folder / "predictions/*.json"),
            "options": options,
        }
        return {"store": str(self.folder / "results"), "suites": {"weather": suite}}

    def add(self, name, fault=None, share=0.5):
        """Write a model's results. Returns the images with the fault: that share of fog's."""
        foggy = [image for image, weather in self.weather.items() if weather == "fog"]
        spoilt = self._rng.permutation(foggy)[: round(share * len(foggy)) * bool(fault)].tolist()
        results = [
            {
                "image_id": image,
                "category_id": label,
                "bbox": box.tolist(),
                "score": round(score, 2),
            }
            for image in self.weather
            for label, box, score in self._detect(image, fault if image in spoilt else None)
        ]
        (self.folder / f"predictions/{name}.json").write_text(json.dumps(results))
        return {str(image) for image in spoilt}

    def _scene(self):
        rng = self._rng
        cells = rng.permutation(_CELLS**2)[: rng.integers(2, 9)]
        corners = np.stack(divmod(cells, _CELLS), axis=1) * _SIDE
        boxes = np.c_[corners, rng.uniform(15, 105, (len(cells), 2))].round(1)
        labels = rng.choice(len(CLASSES), len(cells), p=_FREQUENCIES).tolist()
        return list(zip(labels, boxes, strict=True))

    def _detect(self, image, fault):
        """Errors come together in a hard image, as they do in real ones."""
        rng = self._rng
        hardness = rng.beta(1, 5)
        for label, box in self._objects[image]:
            if rng.random() < 0.6 * hardness or fault == "dropped":
                continue
            score = rng.beta(6, 1 + 6 * hardness)
            moved = box + rng.normal(0, 0.03 + 0.2 * hardness, 4) * np.tile(box[2:], 2) * 0.5
            moved[0] += 0.45 * box[2] * (fault == "shifted")
            is_swapped = rng.random() < 0.2 * hardness or fault == "swapped"
            said = (label + 1) % len(CLASSES) if is_swapped else label
            yield said, moved.round(1), score
            if rng.random() < 0.2 * hardness or fault == "doubled":
                yield said, (moved + 0.5).round(1), score * 0.98
        for _ in range(rng.poisson(1 + 6 * hardness)):
            box = np.r_[rng.uniform(0, _SIDE * (_CELLS - 1), 2), rng.uniform(15, 105, 2)]
            yield int(rng.integers(len(CLASSES))), box.round(1), rng.beta(1.2, 4)

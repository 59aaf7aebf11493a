"""Write synthetic street scenes in five weathers, and three checkpoints, into data/."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

DATA = Path(__file__).parent / "data"
HEIGHT, WIDTH, IGNORE = 48, 64, 255
COLOURS = np.array([[120, 125, 120], [40, 70, 200], [235, 200, 40], [210, 60, 60]])
# Frames, brightness, white haze and noise.
WEATHERS = {
    "day_fair": (24, 1.0, 0, 14),
    "day_rain": (12, 0.8, 20, 15),
    "night_fair": (16, 0.4, 0, 7),
    "night_rain": (8, 0.3, 5, 8),
    "snow": (10, 0.5, 125, 10),
}


def scene(rng):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, height, width in [(1, 10, 18), (1, 8, 12), (2, 6, 6), (3, 12, 4)]:
        top, left = rng.integers([HEIGHT - height, WIDTH - width])
        labels[top : top + height, left : left + width] = label
    return labels


def main():
    rng = np.random.default_rng(0)
    for name in ("images", "labels", "checkpoints"):
        (DATA / name).mkdir(parents=True, exist_ok=True)
    seen = []
    for weather, (frames, brightness, haze, noise) in WEATHERS.items():
        seen.append(colours := COLOURS * brightness + haze)
        names = [f"{weather}_{number:02}.png" for number in range(frames)]
        (DATA / f"{weather}.txt").write_text("".join(f"{name}\n" for name in names))
        for name in names:
            labels = scene(rng)
            image = rng.normal(colours[labels], noise).clip(0, 255).astype(np.uint8)
            labels[-3:] = IGNORE  # the car's own bonnet
            Image.fromarray(image).save(DATA / "images" / name)
            Image.fromarray(labels).save(DATA / "labels" / name)
    checkpoints = {
        "all_weathers": np.stack(seen, axis=1),
        "fair_days": seen[0][:, None],
        "only_background": np.array([[COLOURS[0]], *[[[9999] * 3]] * 3]),
    }
    for name, colours in checkpoints.items():
        (DATA / "checkpoints" / f"{name}.json").write_text(json.dumps(colours.tolist()))


if __name__ == "__main__":
    main()

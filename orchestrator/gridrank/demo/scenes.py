"""Draw coloured objects on a grey road, and put weather over them."""

import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 128, 96
WEATHERS = ("clear", "fog", "night", "rain")
CLASSES = ("car", "cyclist", "sign")
"""Red, green and blue."""

_CELL = 32


def scene(
    rng: np.random.Generator, weather: str
) -> tuple[NDArray[np.uint8], list[tuple[int, list[int]]]]:
    """An image, and each object's category id and xywh box."""
    image = np.ones((HEIGHT, WIDTH, 3)) * np.linspace(0.55, 0.4, HEIGHT)[:, None, None]
    across = WIDTH // _CELL
    objects = []
    for cell in rng.choice(across * (HEIGHT // _CELL), rng.integers(3, 7), replace=False):
        width, height = rng.integers(7, _CELL - 4, 2).tolist()
        x = int(cell % across * _CELL + rng.integers(2, _CELL - width - 1))
        y = int(cell // across * _CELL + rng.integers(2, _CELL - height - 1))
        kind, colour = int(rng.integers(len(CLASSES))), np.full(3, 0.25)
        colour[kind] += rng.uniform(0.22, 0.65)
        image[y : y + height, x : x + width] = colour
        objects.append((kind + 1, [x, y, width, height]))

    noise = 0.01
    if weather == "fog":  # a pale veil takes the contrast
        clarity = rng.uniform(0.3, 0.6)
        image = clarity * image + (1 - clarity) * 0.8
    elif weather == "night":  # less light, and the sensor's noise with it
        image, noise = image * rng.uniform(0.2, 0.5), 0.015
    elif weather == "rain":  # faint blue streaks, which look like signs to an eager detector
        for _ in range(rng.integers(50, 90)):
            x, y = int(rng.integers(WIDTH - 2)), int(rng.integers(HEIGHT))
            image[y : y + rng.integers(8, 24), x : x + 2, 2] += rng.uniform(0.08, 0.2)
    image += rng.normal(0, noise, image.shape)
    return (image.clip(0, 1) * 255).round().astype(np.uint8), objects

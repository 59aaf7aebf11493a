"""The network of this study, and the corruptions on which it is tested."""

import numpy as np
from PIL import Image, ImageFilter
from torch import nn


def network(width):
    return nn.Sequential(
        nn.Conv2d(3, width, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(width, 2 * width, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(2 * width, 4),
    )


def noise(image, rng):
    return (image + rng.normal(0, 45, image.shape)).clip(0, 255).astype(np.uint8)


def blur(image, rng):
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(1)))


def haze(image, rng):
    return (image * 0.6 + 40).astype(np.uint8)

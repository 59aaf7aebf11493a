"""Draw some shapes, and train 2 recipes x 3 seeds on them for 4 epochs. It takes a few seconds."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from shapes import network

DATA = Path(__file__).parent / "data"
CLASSES = ["cross", "disc", "frame", "triangle"]
WIDTHS = {"narrow": 6, "wide": 12}
SIDE = 16


def draw(label, rng):
    image = Image.new("RGB", (SIDE, SIDE), tuple(rng.integers(0, 70, 3)))
    pen, colour = ImageDraw.Draw(image), tuple(rng.integers(90, 256, 3))
    size = rng.integers(6, 11)
    left, top = rng.integers(0, SIDE - size, 2)
    right, bottom = left + size, top + size
    if label == "cross":
        pen.line([left, top, right, bottom], colour, 2)
        pen.line([left, bottom, right, top], colour, 2)
    elif label == "disc":
        pen.ellipse([left, top, right, bottom], colour)
    elif label == "frame":
        pen.rectangle([left, top, right, bottom], outline=colour)
    else:
        pen.polygon([left, bottom, right, bottom, left + size // 2, top], colour)
    return (np.asarray(image) + rng.normal(0, 35, (SIDE, SIDE, 3))).clip(0, 255).astype(np.uint8)


def write_split(name, size, rng):
    """One folder for each class, which gridrank takes as the ground truth."""
    for number in range(size):
        label = CLASSES[number % len(CLASSES)]
        (DATA / name / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw(label, rng)).save(DATA / name / label / f"{name}_{number}.png")


def train(recipe, seed, images, labels):
    torch.manual_seed(seed)
    model = network(WIDTHS[recipe])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.006)
    folder = DATA / "runs" / recipe / f"seed_{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    for epoch in range(1, 5):
        for batch in torch.randperm(len(labels)).split(32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        torch.save(model.state_dict(), folder / f"epoch_{epoch}.pt")


if __name__ == "__main__":
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    write_split("val", 80, rng)
    write_split("test", 100, rng)
    labels = torch.arange(640) % len(CLASSES)
    pixels = np.stack([draw(CLASSES[label], rng) for label in labels])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    for recipe in WIDTHS:
        for seed in range(3):
            train(recipe, seed, images, labels)

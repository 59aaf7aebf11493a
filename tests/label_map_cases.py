"""Score folders of label maps in this process."""

import numpy as np
from PIL import Image
from sklearn.metrics import jaccard_score

from family_cases import save_png, some_subsets
from gridrank.bundles.contract import conform
from gridrank.tasks.registry import open_task

KEYS = ["mIoU", "mIoU_foreground", "pixel_accuracy", "mean_ap"]


def tally_folder(task, folder):
    samples, size = np.arange(len(task.ids)), task.rows_per_group
    groups = [samples[start : start + size] for start in range(0, len(samples), size)]
    pairs = zip(groups, task.from_file(folder, samples), strict=True)
    return task.tally((group, conform(task, group, table, folder)) for group, table in pairs)


def score_folders(folder, **options):
    task = open_task("semantic", folder / "truth", options)
    values = task.metrics(
        tally_folder(task, folder / "model"), some_subsets(len(task.ids), 1), KEYS
    )
    return {key: by_subset[0] for key, by_subset in values.items()}


def score_frame(folder, truth, predicted, dtype=np.uint8, **options):
    save_png(folder / "truth" / "a.png", truth, dtype)
    save_png(folder / "model" / "a.png", predicted, dtype)
    return score_folders(folder, **options)


def miou(folder, **options):
    return score_folders(folder, **options)["mIoU"]


def expected_miou(truths, predictions, ignored=255):
    """By scikit-learn, over the classes that are labelled or predicted."""
    y, p = np.ravel(truths), np.ravel(predictions)
    y, p = y[y != ignored], p[y != ignored]
    return jaccard_score(y, p, labels=sorted({*y, *p} - {ignored}), average="macro")


def scenes(classes, frames=3, seed=0):
    """Labels in blocks that show every class, and predictions that are right in four of five."""
    rng = np.random.default_rng(seed)
    blocks = np.resize(np.arange(classes), (frames, 8 * max(8, classes)))
    truths = rng.permuted(blocks, axis=1).reshape(frames, 8, -1)
    wrong = rng.integers(0, classes, truths.shape)
    predictions = np.where(rng.random(truths.shape) < 0.2, wrong, truths)
    return (each.repeat(2, 1).repeat(2, 2).astype(np.uint8) for each in (truths, predictions))


def save_maps(folder, maps, name="{}.png", **how):
    """Each of `maps` is an array or an image."""
    for number, each in enumerate(maps):
        (path := folder / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        (each if isinstance(each, Image.Image) else Image.fromarray(each)).save(path, **how)


def with_palette(values, colours):
    image = Image.fromarray(np.asarray(values, np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def reading_key(folder, **options):
    task = open_task("semantic", folder / "truth", options)
    return task.reading_key(folder / "model", lambda _, find_out: find_out())

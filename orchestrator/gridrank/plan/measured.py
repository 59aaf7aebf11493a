"""Axes that no manifest or column gives, and that are measured from the images."""

from collections.abc import Sequence

from gridrank.errors import InputError, count, log
from gridrank.plan.decodings import Files
from gridrank.readers.manifests import Axes
from gridrank.samples.measures import Remember, cut, measured


def measured_axes(
    suite: str, names: Sequence[str], files: Files, sample_count: int, remember: Remember
) -> Axes:
    """Each sample's third on each of these measures, or None if it is not among `files`."""
    values, axes = measured(list(files.values()), remember), Axes()
    for name in names:
        labels, bounds = cut(name, values[name])
        if len(bounds) < 2:
            raise InputError(
                f"Every image has the same {name}, so it gives no conditions. Choose another "
                "`condition_axis`."
            )
        parts = (
            f"{label} {low:g} to {high:g} ({count(labels.count(label), 'image')})"
            for label, (low, high) in bounds.items()
        )
        log.info(f"{suite} is cut into thirds by {name}: {', '.join(parts)}.")
        by_sample = dict(zip(files, labels, strict=True))
        axes[name] = [by_sample.get(sample) for sample in range(sample_count)]
    return axes

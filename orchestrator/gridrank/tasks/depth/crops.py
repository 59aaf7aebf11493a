"""The parts of a frame that published results are measured on."""

from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.depth.options import CropName

Size = tuple[int, int]
"""Height and width."""
Window = tuple[slice, slice]

NYU_SIZE = (480, 640)
BENCHMARK_SIZE = (352, 1216)
_NYU_EDGES = (45, 471, 41, 601)
_SHARES = {
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
}
_LARGEST_KITTI = (376, 1242)


def window(crop: CropName | list[int] | None, size: Size) -> Window:
    """The rows and columns that are scored."""
    height, width = size
    if crop is None:
        edges = [0, height, 0, width]
    elif isinstance(crop, list):
        edges = crop
    elif crop == "nyu-eigen":
        edges = list(_NYU_EDGES)
    elif crop == "kitti-benchmark":
        left = (width - BENCHMARK_SIZE[1]) // 2
        edges = [height - BENCHMARK_SIZE[0], height, left, left + BENCHMARK_SIZE[1]]
    else:
        sides = (height, height, width, width)
        edges = [int(share * side) for share, side in zip(_SHARES[crop], sides, strict=True)]
    top, bottom, left, right = edges
    is_inside = min(edges) >= 0 and bottom <= height and right <= width
    if not is_inside or (crop == "nyu-eigen" and size != NYU_SIZE):
        raise LabelMapError(
            f"is {width}x{height}, which the crop {crop} is not made for. Change the option crop."
        )
    return slice(top, bottom), slice(left, right)


def window_of_prediction(crop: CropName | list[int] | None, size: Size, predicted: Size) -> Window:
    """The same pixels in a prediction. One for KITTI may cover just the benchmark's crop."""
    scored = window(crop, size)
    if predicted == size:
        return scored
    advice = "Resize predictions to the size of their ground truth."
    sides = zip(BENCHMARK_SIZE, size, _LARGEST_KITTI, strict=True)
    if predicted == BENCHMARK_SIZE and all(least <= side <= most for least, side, most in sides):
        pairs = list(zip(scored, window("kitti-benchmark", size), strict=True))
        if all(held.start <= part.start and part.stop <= held.stop for part, held in pairs):
            rows, columns = (slice(p.start - h.start, p.stop - h.start) for p, h in pairs)
            return rows, columns
        advice += " If they are of the KITTI benchmark's crop, set crop to that, garg or eigen."
    raise LabelMapError(
        f"is {predicted[1]}x{predicted[0]}, and its ground truth is {size[1]}x{size[0]}. {advice}"
    )

"""A ground truth of depth maps: which files they are, and their depths in metres."""

from pathlib import Path

import numpy as np

from gridrank.errors import InputError, log
from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.depth import crops, files
from gridrank.tasks.depth.options import DepthOptions
from gridrank.tasks.frames import by_frame, naming_file
from gridrank_kernels import Floats, Indices
from gridrank_kernels.depth import valid_pixels

_MOST_BEYOND_RANGE = 0.4
"""Of the measured pixels. A rendered street has less sky than this."""
_NEEDS_SCALE = (
    "holds whole numbers, and nothing says how many make a metre. Set the option scale: "
    f"{files.USUAL_SCALES}."
)


class Truth:
    def __init__(self, location: Path, options: DepthOptions) -> None:
        self._location, self._options = location, options
        frames = by_frame(files.depth_files(location))
        # KITTI's raw scans lie beside its ground truth, and are the input of depth completion.
        frames = {name: f for name, f in frames.items() if "velodyne_raw" not in name} or frames
        self.ids = sorted(frames)
        self.files = [frames[sample_id] for sample_id in self.ids]
        self._sizes: dict[int, crops.Size] = {}
        if options.scale is None and files.is_png(self.files[0]):
            self.size(0)  # a picture is refused as that
            raise InputError(f"{location} {_NEEDS_SCALE}")

    def size(self, sample: int) -> crops.Size:
        if sample not in self._sizes:
            with naming_file(file := self.files[sample]):
                size = files.size_of(file, self._options.packed)
                crops.window(self._options.crop, size)
            self._sizes[sample] = size
        return self._sizes[sample]

    def metres(self, sample: int) -> Floats:
        """The whole frame."""
        with naming_file(file := self.files[sample]):
            values = files.stored_values(file, self._options.packed)
            if self._options.scale is None and values.dtype.kind != "f":
                raise LabelMapError(_NEEDS_SCALE)
        return values.astype(np.float64) / (self._options.scale or 1)

    def window(self, sample: int) -> crops.Window:
        return crops.window(self._options.crop, self.size(sample))

    def check(self, samples: Indices) -> None:
        """A wrong scale shows as depths that are out of range."""
        options, measured, valid, middles = self._options, 0, 0, []
        for sample in samples:
            depths = self.metres(sample)[self.window(sample)]
            depths = depths[np.isfinite(depths) & (depths > 0)]
            measured += len(depths)
            valid += int(valid_pixels(depths, options.protocol).sum())
            middles += [np.median(depths)] if len(depths) else []
        if valid < (1 - _MOST_BEYOND_RANGE) * measured:
            problem = (
                f"{self._location}: in a few frames, {1 - valid / measured:.0%} of the depths are "
                "outside min_depth and max_depth, and their median is "
                f"{np.median(middles):.3g} m. Check those options, and scale: {files.USUAL_SCALES}."
            )
            if not valid:
                raise InputError(problem)
            log.warning(problem)
        if options.crop in ("garg", "eigen") and self.size(samples[0]) == crops.NYU_SIZE:
            log.warning(
                f"{self._location}: the frames have NYU's size, and the crop {options.crop} is "
                "KITTI's. Eigen's crop of NYU is `crop: nyu-eigen`."
            )

"""The task family that joins true segments, predicted ones and the kernel."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import PredictionSchemaError
from gridrank.metric import Metric
from gridrank.readers.ids import IdIndex
from gridrank.tasks.diagnosis import Diagnosis
from gridrank.tasks.family import ID_COLUMN, Batch, Remember, TaskFamily
from gridrank.tasks.frames import FrameIndex, naming_file, naming_row
from gridrank.tasks.panoptic import pictures, rows
from gridrank.tasks.panoptic.categories import Numbering, warn_of_other_order
from gridrank.tasks.panoptic.diagnosis import Frame, diagnose_frames
from gridrank.tasks.panoptic.options import PanopticOptions
from gridrank.tasks.panoptic.outputs import row_of_output
from gridrank.tasks.panoptic.predictions import PredictionFile, pngs_of
from gridrank.tasks.panoptic.truth import Truth
from gridrank.tasks.semantic import cityscapes
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats, Indices, Subsets

if TYPE_CHECKING:
    from gridrank_kernels.panoptic.metrics import PanopticTally

_FRAMES_CHECKED = 4


class Panoptic(TaskFamily):
    Options = PanopticOptions
    model_output = "segments"
    conversions = ("category_map", "predicted_classes")
    picture_key = pictures.KEY
    rows_per_group = 64
    schema = rows.SCHEMA
    optional_columns = rows.OPTIONAL_COLUMNS
    companion_files = staticmethod(pngs_of)
    metric_list = tuple(
        Metric(f"{quality}{group}", "max", (0, 1))
        for group in ("", "_things", "_stuff")
        for quality in ("pq", "sq", "rq")
    )
    options: PanopticOptions

    def __init__(self, name: str, ground_truth: Path, options: PanopticOptions) -> None:
        super().__init__(name, ground_truth, options)
        self._truth = truth = Truth(self.ground_truth, options)
        self.ids, self.file_names = truth.ids, truth.image_names
        self.classes = {str(key): name for key, name in truth.categories.items()}
        things = zip(self.classes, truth.is_thing, strict=True)
        self.stuff = [key for key, is_thing in things if not is_thing]
        self._numbering = Numbering.of(truth, options)

    @classmethod
    def warm_up(cls) -> None:
        from gridrank_kernels.jit import load_compiled
        from gridrank_kernels.panoptic import matching, metrics, scanlines  # noqa: F401

        load_compiled()

    @cached_property
    def index(self) -> IdIndex:
        names = self._truth.image_names
        if names[0].endswith("_leftImg8bit.png") and self.frame_name(names[0])[:-4] == self.ids[0]:
            return FrameIndex(self.ids, self.frame_name)
        return IdIndex(self.ids, names)

    def frame_name(self, name: str) -> str:
        """Cityscapes' converter calls an image `*_gtFine_leftImg8bit.png`, which none is."""
        return cityscapes.frame_name(name)

    def declared_size(self, sample: int) -> tuple[int, int]:
        return self._truth.size(sample)

    def axis_columns(self) -> pa.Table | None:
        from gridrank.tasks.coco.truth_formats import axis_table, image_facts

        return axis_table(image_facts(self.ground_truth), self.ids)

    def labels_digest(self, file_digests: FileDigests) -> str:
        return self._truth.digest(file_digests)

    def settings(self) -> dict[str, Any]:
        return {"trust_segments_info": self.options.trust_segments_info}

    def layout(self) -> Any:
        return [super().layout(), self._numbering.key]

    def reading_key(self, path: Path, remember: Remember) -> str:
        """A file may name its images and classes."""
        truth = self._truth
        return digest_value(self.ids, self.file_names, truth.png_names, self.classes)

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        def converted(position: int) -> rows.Row:
            with naming_row(position):
                return row_of_output(outputs[position], self._numbering)

        jobs = (partial(converted, position) for position in range(len(outputs)))
        return rows.table_of(list(run_ahead(jobs)))

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        file = self._opened(path, samples)
        for start in range(0, len(samples), self.rows_per_group):
            group = samples[start : start + self.rows_per_group].tolist()
            yield rows.table_of(list(map(file.row, group)))

    def check_start(self, path: Path, samples: Indices) -> None:
        file = self._opened(path, samples)
        for sample in samples[:_FRAMES_CHECKED].tolist():
            file.check_pixels(sample)

    def check_labels(self, samples: Indices) -> None:
        """A few frames show how all of them were saved."""
        for sample in samples[:: math.ceil(len(samples) / _FRAMES_CHECKED)].tolist():
            self._truth.read(sample, compiled=False)

    def check(self, samples: Indices, table: pa.Table) -> None:
        for position, row in enumerate(table.to_pylist()):
            with naming_row(position):
                rows.check_row(row, int(samples[position]), self._truth)

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:
        for position, row in enumerate(table.to_pylist()):
            with naming_row(position):
                rows.segments_of(row, self._truth)

    def tally(self, batches: Iterable[Batch]) -> "PanopticTally":
        from gridrank_kernels.panoptic.metrics import tally

        outcomes, seen = {}, Counter[tuple[int, int]]()
        for frame in self._frames(batches):
            outcomes[frame.sample] = frame.outcomes()
            true, said = frame.overlapping_classes()
            seen.update(zip(said.tolist(), true.tolist(), strict=True))
        warn_of_other_order(self._truth, seen)
        return tally(outcomes, len(self.ids), self._truth.is_thing)

    def metrics(
        self, tally: "PanopticTally", subsets: Subsets, keys: Sequence[str]
    ) -> dict[str, Floats]:
        from gridrank_kernels.panoptic.metrics import metrics

        return metrics(tally, subsets, keys)

    def by_class(self, tally: "PanopticTally", subsets: Subsets) -> tuple[str, Floats]:
        from gridrank_kernels.panoptic.metrics import class_pq

        return "pq", class_pq(tally, subsets)

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        names, is_thing = list(self.classes.values()), self._truth.is_thing
        return diagnose_frames(self._frames(batches), len(self.ids), names, is_thing)

    def pictures(self, sample: int, row: pa.Table) -> Mapping[str, pictures.Pixels]:
        return pictures.drawn(self._frame(sample, *row.to_pylist()), self._truth.size(sample))

    def _opened(self, path: Path, samples: Indices) -> PredictionFile:
        file = PredictionFile(path, self._truth, self.index, self._numbering)
        file.check_has(samples)
        return file

    def _frames(self, batches: Iterable[Batch]) -> Iterator[Frame]:
        return run_ahead(
            partial(self._frame, sample, row)
            for samples, table in batches
            for sample, row in zip(samples.tolist(), table.to_pylist(), strict=True)
        )

    def _frame(self, sample: int, row: rows.Row) -> Frame:
        from gridrank_kernels.panoptic.matching import match

        truth, is_crowd = self._truth.segments(sample), self._truth.listed[sample].is_crowd
        subject = f"{row.get('file_name', 'The PNG')}, predicted for {ID_COLUMN} "
        with naming_file(f"{subject}{self.ids[sample]!r},", PredictionSchemaError):
            predicted = rows.segments_of(row, self._truth)
        return Frame(sample, truth, is_crowd, predicted, match(truth, is_crowd, predicted))

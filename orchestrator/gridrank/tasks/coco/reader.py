"""Turn a model's outputs or its file into a bundle's rows, with or without Roboflow's root."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from gridrank.errors import InputError, log, without_warnings
from gridrank.tasks.coco.conventions import standardize
from gridrank.tasks.coco.matching import Candidates
from gridrank.tasks.coco.options import BoxFormat
from gridrank.tasks.coco.outputs import read_outputs
from gridrank.tasks.coco.result_formats import goes_by_names, read_predictions
from gridrank.tasks.coco.results import Results, Wanted
from gridrank.tasks.coco.root import RootEvidence
from gridrank.tasks.coco.rows import Rows, from_table, to_table
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices

_FEW_IMAGES = 10


@dataclass(frozen=True)
class Reader:
    wanted: Wanted
    schema: pa.Schema
    rows_per_group: int
    compare: Callable[[Indices, Rows], Candidates]
    by_name: dict[int, int]
    """The category of each label that `predicted_classes` names."""
    counts_root: bool

    @property
    def may_count_root(self) -> bool:
        """Whether labels are positions, of which Roboflow's root may be the first."""
        return self.wanted.truth.has_root and isinstance(self.wanted.options.category_map, str)

    def root_evidence(self) -> RootEvidence:
        truth, first = self.wanted.truth, self._first_label
        return RootEvidence(truth, first, lambda *batch: self.compare(*batch).similarity)

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        wanted = self.wanted
        rows = read_outputs(outputs, samples, wanted.truth, wanted.keypoints, wanted.masks)
        return self._table(samples, rows, "xyxy")

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        results = read_predictions(path, self.wanted)
        if is_whole := len(samples) == len(self.wanted.truth.ids):
            self._warn_if_partial(results, path)
        reader = self._settled(results, path, is_whole)
        for batch_samples, rows in results.rows(samples, self.rows_per_group):
            yield reader._table(batch_samples, rows, "xywh")

    def needs_reading_key(self, path: Path) -> bool:
        """True if the file goes by names, or skips the root, which earlier releases counted."""
        if goes_by_names(path, self.wanted):
            return True
        if not self.may_count_root:
            return False
        try:
            with without_warnings():
                results = read_predictions(path, self.wanted)
                return not self._settled(results, path, is_whole=True).counts_root
        except (InputError, RowError, OSError, EOFError):
            return True

    def _warn_if_partial(self, results: Results, path: Path) -> None:
        """A file for one condition, or one that was cut short, reads like a model that is blind."""
        truth = self.wanted.truth
        labelled = np.flatnonzero(np.diff(truth.starts))
        detections = np.bincount(results.images, minlength=len(truth.ids))
        blank = int((detections[labelled] == 0).sum())
        if blank >= max(_FEW_IMAGES, len(labelled) / 2):
            log.warning(
                f"{path}: has no detection for {blank:,} of the {len(labelled):,} images with "
                "objects, and those objects count as missed. If it was made for only some images, "
                "name it as {model}/{condition}.json, and give the suite `splits` or a `manifest`."
            )

    @property
    def _first_label(self) -> int:
        return int(self.wanted.options.category_map == "one-based")

    def _settled(self, results: Results, path: Path, is_whole: bool) -> Self:
        """This reader with what the file settles. A command's file may be for one shard only."""
        options = msgspec.structs.replace(self.wanted.options, **results.settled)
        reader = replace(self, wanted=self.wanted._replace(options=options))
        if not reader.may_count_root:
            return reader
        with_root, evidence = replace(reader, counts_root=True), reader.root_evidence()
        positions = results.labels - reader._first_label
        if ((positions < 0) | (positions >= len(self.wanted.truth.class_ids))).any():
            return with_root  # which names a label that fits neither reading
        for samples, rows in results.rows(np.unique(results.images), self.rows_per_group):
            evidence.watch(samples, from_table(with_root._table(samples, rows, "xywh")))
        return with_root if evidence.verdict(path, is_whole) else reader

    def _table(self, samples: Indices, rows: Rows, usual: BoxFormat) -> pa.Table:
        truth, options = self.wanted.truth, self.wanted.options
        counted = truth.category_ids if self.counts_root else truth.class_ids
        rows = standardize(rows, samples, truth, options, usual, self.by_name, counted)
        return to_table(rows, self.schema, truth.sizes[samples])

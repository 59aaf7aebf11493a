"""What the four COCO families share. Kernels are imported only once there is work for them."""

import copy
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gridrank.digests import FileDigests, digest_array, digest_value
from gridrank.errors import InputError, count, log, without_warnings
from gridrank.metric import Metric
from gridrank.readers import coco_json
from gridrank.readers.detection_sets import stamps_of
from gridrank.tasks.coco.diagnosis import DetectionDiagnosis, objections_in
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.hints import Hints
from gridrank.tasks.coco.matching import Candidates, Matcher
from gridrank.tasks.coco.names import ClassNames
from gridrank.tasks.coco.options import (
    CONVERSIONS,
    NAME_LISTS,
    CocoOptions,
    numbered,
    with_names_read,
)
from gridrank.tasks.coco.reader import Reader
from gridrank.tasks.coco.result_formats import check_first_result
from gridrank.tasks.coco.results import SCAN_FROM_BYTES, Wanted
from gridrank.tasks.coco.root import RootEvidence
from gridrank.tasks.coco.rows import MASKS, Rows, from_table
from gridrank.tasks.coco.truth_formats import axis_table, image_facts
from gridrank.tasks.family import Batch, Remember, TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.coco import columns, protocol
from gridrank_kernels.coco.columns import CocoTally, Truth
from gridrank_kernels.coco.protocol import AT_THRESHOLD
from gridrank_kernels.subsets import totals

if TYPE_CHECKING:
    from gridrank_kernels.coco.masks import Shapes
    from gridrank_kernels.coco.verdicts import Verdicts

_NO_THRESHOLD = (
    "is taken at one score. Give it as `options: {score_threshold: 0.5}`. "
    "`gridrank explain` prints the one with a model's best F1"
)
_NOT_IN_LVIS = "is not among LVIS's metrics. For COCO's, set `options: {rules: coco}`"
_BY_LVIS_RULES = (
    "is LVIS ground truth, and is scored by LVIS's rules. For COCO's, set `options: {rules: coco}`."
)
_BY_COCO_RULES = (
    "this is LVIS ground truth, and LVIS's rules are not applied. A detection of a category for "
    "which its image was not checked counts as false, so AP is lower than LVIS's. Set the option "
    "rules (--rules) to lvis for that figure, or to coco to keep this one. To change a pinned "
    "suite's rules, remove its `file`, and freeze it with a higher --version."
)


class Coco(TaskFamily):
    Options = CocoOptions
    model_output = "detections"
    suite_defaults = MappingProxyType({"rules": "auto"})
    conversions = CONVERSIONS
    rows_per_group = 512
    iou_type: ClassVar[str]
    annotation: ClassVar[type[coco_json.Annotation]] = coco_json.Annotation
    keypoints = 0
    options: CocoOptions

    def __init__(self, name: str, ground_truth: Path, options: Any) -> None:
        files = {key: getattr(options, key) for key in NAME_LISTS}
        options = msgspec.structs.replace(options, **with_names_read(files, Path()))
        super().__init__(name, ground_truth, options)
        self.strict = self.options.parity_mode != "corrected"
        if options.rules == "lvis" and self.iou_type == "keypoints":
            raise InputError("LVIS has no rules for keypoints. Leave out the option rules.")
        self.truth = GroundTruth(ground_truth, self.annotation, options)
        if options.rules == "auto":
            self._settle_rules()
        elif self.truth.is_lvis and options.rules is msgspec.UNSET:
            log.warning(f"{ground_truth.name}: {_BY_COCO_RULES}")
        self._choose_metrics(sorted(options.max_dets or ()))
        self.images, self.orientation = self.truth.about.folder, self.truth.about.orientation
        self.ids, self.file_names = self.truth.ids, self.truth.file_names
        if embedded := self.truth.about.embedded:
            self.embedded = [embedded[image_id] for image_id in self.ids]
        self.classes = {str(key): name for key, name in self.truth.categories.items()}
        if self.options.box_units == "normalized":
            self.truth.need_sizes(np.arange(len(self.ids)), "box_units: normalized")
        if options.predicted_classes and options.category_map:
            raise InputError("predicted_classes and category_map both map the labels. Keep one.")
        names = numbered(options.predicted_classes) or {}
        self._by_name = ClassNames(self.truth).table(names, "predicted_classes") if names else {}
        self._counts_root = False

    @classmethod
    def warm_up(cls) -> None:
        from gridrank_kernels.coco import boxes, metrics, tally  # noqa: F401
        from gridrank_kernels.jit import load_compiled

        load_compiled()

    def _settle_rules(self) -> None:
        """A store keeps what `auto` came to, so that its scores never change their rules."""
        self.options = msgspec.structs.replace(
            self.options, rules="lvis" if self.truth.federation else msgspec.UNSET
        )
        if self.truth.federation:
            log.info(f"{self.ground_truth} {_BY_LVIS_RULES}")

    def _choose_metrics(self, caps: list[int]) -> None:
        ruled_out = {}
        if self.truth.federation:
            self.caps = caps[-1:] or [protocol.LVIS_CAP]
            self.summary = protocol.lvis_rows(self.caps[0])
            others = {f"ar_{cap}" for cap in (1, 10, protocol.USUAL_CAP, *caps)}
            ruled_out = dict.fromkeys(others - {f"ar_{self.caps[0]}"}, _NOT_IN_LVIS)
        else:
            self.caps, self.summary = self.choose_summary(caps)
        keys = [row.key for row in self.summary]
        if self.options.score_threshold is msgspec.UNSET:
            ruled_out |= dict.fromkeys(AT_THRESHOLD, _NO_THRESHOLD)
        else:
            keys += AT_THRESHOLD
        self.ruled_out_metrics = ruled_out
        self.metric_list = [Metric(key, "max", (0.0, 1.0)) for key in keys]

    def choose_summary(self, caps: list[int]) -> tuple[list[int], list[protocol.SummaryRow]]:
        caps = caps or [1, 10, protocol.USUAL_CAP]
        if len(caps) < 3 or len(set(caps)) < len(caps):
            raise InputError(f"max_dets is {caps}. Give three different caps or more: 1, 10, 100.")
        usual = self.strict and protocol.USUAL_CAP in caps
        return caps, protocol.detection_rows(caps, protocol.USUAL_CAP if usual else caps[-1])

    @abstractmethod
    def compare(self, samples: Indices, rows: Rows) -> Candidates:
        """The detections' areas, and their similarity to objects. This runs on any thread."""

    def labels_digest(self, file_digests: FileDigests) -> str:
        stamps = self.truth.about.stamps
        if stamps_of(stamps) == stamps:
            return self.truth.digest()
        # A worker may have this task from a pickle, made before a label file was edited.
        with without_warnings():
            return GroundTruth(self.ground_truth, self.annotation, self.options).digest()

    def declared_size(self, sample: int) -> tuple[int, int] | None:
        height, width = self.truth.sizes[sample].tolist()
        return (height, width) if height and width else None

    def axis_columns(self) -> pa.Table | None:
        about = self.truth.about
        facts = image_facts(self.ground_truth) if about.format == "coco" else about.facts
        return axis_table(facts, self.ids)

    def settings(self) -> dict[str, Any]:
        readings = {key: getattr(self.options, key) for key in ("crowds_as_objects", "object_area")}
        chosen = {key: value for key, value in readings.items() if value}
        if self.options.score_threshold is not msgspec.UNSET:
            chosen["score_threshold"] = self.options.score_threshold
        if self.truth.federation:
            chosen["rules"] = "lvis"
        return chosen | {
            "iou_type": self.iou_type,
            "parity_mode": "strict" if self.strict else "corrected",
            "max_dets": self.caps,
            "use_cats": self.options.use_cats,
        }

    def layout(self) -> Any:
        options = self.options
        sized = options.box_units == "normalized" or MASKS.name in self.schema.names
        positional = isinstance(options.category_map, str) or len(self.truth.categories) == 1
        layout: dict[str, Any] = {
            "columns": super().layout(),
            "box_format": options.box_format,
            "box_units": options.box_units,
            "category_map": msgspec.to_builtins(options.category_map, str_keys=True),
            # What the rows take from the ground truth.
            "sizes": digest_array(self.truth.sizes, "<i8") if sized else None,
            "categories": list(self.truth.categories) if positional else None,
        }
        if names := numbered(options.predicted_classes):
            layout["predicted_classes"] = sorted(names.items()), self._class_names
        return layout

    def layout_by_sample(self) -> tuple[Any, Sequence[Any] | None]:
        layout = self.layout()
        return layout | {"sizes": None}, self.truth.sizes.tolist() if layout["sizes"] else None

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        return self._reader().from_outputs(samples, outputs)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        return self._reader().from_file(path, samples)

    @property
    def may_count_root(self) -> bool:
        return self._reader().may_count_root

    def counting_root(self) -> Self:
        """This task for a model that counts the root."""
        task = copy.copy(self)
        task._counts_root = True
        return task

    def root_evidence(self) -> RootEvidence:
        return self._reader().root_evidence()

    def check_start(self, path: Path, samples: Indices) -> None:
        if not path.is_file() or path.stat().st_size < SCAN_FROM_BYTES:
            super().check_start(path, samples)
        else:
            check_first_result(path, self._reader().wanted)

    def reading_key(self, path: Path, remember: Remember) -> str | None:
        def find_out() -> str:
            return "yes" if self._reader().needs_reading_key(path) else ""

        return self._reading if remember(f"reading-{self._reading[:16]}", find_out) else None

    @cached_property
    def _reading(self) -> str:
        """All that a file which goes by names takes from the ground truth and the options."""
        options = [getattr(self.options, name) or None for name in CONVERSIONS]
        sizes = digest_array(self.truth.sizes, "<i8")
        shapes = self.iou_type, self.keypoints, self.truth.about.keypoint_shape
        return digest_value(self.ids, self.file_names, self._class_names, sizes, shapes, options)

    @property
    def _class_names(self) -> list[tuple[int, str]]:
        return [(key, self.truth.categories[key]) for key in self.truth.class_ids.tolist()]

    def _reader(self) -> Reader:
        masks = MASKS.name in self.schema.names
        wanted = Wanted(self.truth, self.index, self.options, self.keypoints, masks)
        return Reader(
            wanted, self.schema, self.rows_per_group, self.compare, self._by_name, self._counts_root
        )

    def check(self, samples: Indices, table: pa.Table) -> None:
        rows = from_table(table)
        boxes = rows.boxes
        negative = np.minimum(boxes[:, 2], boxes[:, 3]) < 0
        if negative.any():
            raise rows.error(
                f"the box {boxes[negative.argmax()].tolist()} (x, y, width, height) has a negative "
                "size. If the boxes are in another format, declare box_format.",
                np.flatnonzero(rows.each(rows.boxed))[negative],
            )

    def tally(self, batches: Iterable[Batch]) -> CocoTally:
        from gridrank_kernels.coco.tally import tally

        matcher, hints = self._matcher(), Hints(self.truth, self.options)
        matched = list(run_ahead(matcher.job(*batch, hints) for batch in batches))
        if not matched:
            matched = [matcher.job(np.empty(0, np.int64), self.schema.empty_table(), hints)()]
        matches, quirks, confusions = zip(*matched, strict=True)
        hints.report(sum(confusions, Counter()))
        for quirk, times in sorted(sum(map(Counter, quirks), Counter[str]()).items()):
            log.warning(f"{count(times, 'detection')} {quirk}")
        self.warn_of_quirks()
        threshold, federation = self.options.score_threshold, self.truth.federation
        found = tally(self._objects, matches, None if threshold is msgspec.UNSET else threshold)
        return replace(found, frequencies=federation.frequencies) if federation else found

    def diagnose(
        self, batches: Iterable[Batch], least_score: float = -np.inf
    ) -> DetectionDiagnosis:
        from gridrank_kernels.coco.verdicts import joined

        objects, names, heights = self._objects, [*self.classes.values()], self.truth.sizes[:, 0]
        matcher = self._matcher()

        def judged(samples: Indices, table: pa.Table) -> tuple["Verdicts", list[Any]]:
            rows = from_table(table)
            verdicts = matcher.judge(samples, rows, least_score)
            return verdicts, objections_in(verdicts, rows, objects, names, heights)

        parts = list(run_ahead(partial(judged, *batch) for batch in batches))
        return DetectionDiagnosis(
            {},
            objections=[objection for _, said in parts for objection, _ in said],
            objection_boxes=[box for _, said in parts for _, box in said],
            objects=objects,
            verdicts=joined([verdicts for verdicts, _ in parts]),
        )

    def _matcher(self) -> Matcher:
        return Matcher(self.truth, self._objects, self.compare, self.caps[-1], self.strict)

    def warn_of_quirks(self) -> None:
        """Say where `strict` follows pycocotools into a number that `corrected` would change."""
        if not self.strict or self.truth.federation:
            return
        ignore = self.truth.ignore
        if len(differ := np.flatnonzero(~np.isnan(ignore) & ((ignore != 0) != self.truth.crowd))):
            log.warning(
                f"{self.truth.name(differ)}: the ignore field is discarded, "
                "as in pycocotools. The parity mode corrected honours it."
            )
        if self.summary[0].cap != self.caps[-1]:
            log.warning(
                f"ap counts {self.summary[0].cap} detections an image and category, as in "
                f"pycocotools. The parity mode corrected counts {self.caps[-1]}, the largest cap."
            )

    def metrics(self, tally: CocoTally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        from gridrank_kernels.coco.metrics import metrics
        from gridrank_kernels.coco.threshold import rates

        rows = [row for row in self.summary if row.key in keys]
        values = metrics(tally, self._checked(subsets), rows)
        scores = {row.key: by_subset for row, by_subset in zip(rows, values, strict=True)}
        if tally.at_threshold is not None and (asked := [k for k in keys if k in AT_THRESHOLD]):
            at_threshold = rates(totals(tally.at_threshold, subsets))
            scores |= {key: at_threshold[key] for key in asked}
        return scores

    def by_class(self, tally: CocoTally, subsets: Subsets) -> tuple[str, Floats] | None:
        from gridrank_kernels.coco.metrics import class_ap

        if not self.options.use_cats:
            return None
        return "ap", class_ap(tally, self._checked(subsets), self.summary[0].cap)

    def _checked(self, subsets: Subsets) -> Subsets:
        if subsets.dtype != np.bool_ or subsets.shape[1:] != (len(self.ids),):
            raise ValueError(f"subsets must be booleans of shape (subsets, {len(self.ids)})")
        return subsets

    @cached_property
    def shapes(self) -> "Shapes":
        from gridrank.tasks.coco.shapes import object_shapes

        return object_shapes(self.truth, getattr(self.options, "boundary_ratio", 0.0))

    @cached_property
    def areas(self) -> Floats:
        """The objects' areas, with those that the file leaves to the mask."""
        stated = self.truth.areas
        if self.truth.masks is None:
            return stated
        return np.where(np.isnan(stated), self.shapes.areas, stated)

    @cached_property
    def _objects(self) -> Truth:
        truth = self.truth
        ignored = truth.crowd
        if not self.strict or truth.federation:
            ignored = np.where(np.isnan(truth.ignore), ignored, truth.ignore != 0)
        ranges = columns.area_ranges(self.areas) * ~(ignored | truth.unlabelled | truth.difficult)
        pooled, shared = not self.options.use_cats, truth.crowd | truth.difficult
        return Truth(truth.starts, truth.classes, ranges, shared, len(self.classes), pooled)


def rooted_part(task: TaskFamily) -> Coco | None:
    """The task, or the first of those that it joins, if its first category is Roboflow's root."""
    part, _ = own_part(task, np.zeros(1, np.int64))
    return part if isinstance(part, Coco) and part.truth.has_root else None

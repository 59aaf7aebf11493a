"""The predictor for ONNX files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gridrank.errors import InputError, log, require_extra, some
from gridrank.models.onnx_file import OnnxFile, read_onnx
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import pixel_columns
from gridrank.predictors.activation import Returns
from gridrank.predictors.base import Pixels, image_of, size_of
from gridrank.predictors.class_scores import ClassOrder
from gridrank.predictors.labels import Labels, are_alphabetical, are_numbers, listed, match_labels
from gridrank.predictors.letterbox import CONF, IOU, MAX_DET, Share, check_task
from gridrank.predictors.onnx import arrays
from gridrank.predictors.onnx.activation import what_it_returns
from gridrank.predictors.onnx.classes import ClassScores
from gridrank.predictors.onnx.detections import read_detections
from gridrank.predictors.onnx.pixels import Preparation
from gridrank.predictors.onnx.session import Array, Outputs, Session
from gridrank.predictors.onnx.yolo import Export, Thresholds, Yolo, read_export
from gridrank.predictors.outputs import Relabelling, Size
from gridrank.predictors.settings import HeightAndWidth, bound_function, check_crop, check_normalize
from gridrank.samples.sample import Sample
from gridrank.usercode.check import check_arguments
from gridrank.usercode.finder import TARGET

_OUTPUTS = ("detections", "class_scores", "pixel_scores")


class Onnx:
    """An Ultralytics export, or a plain classifier, segmenter, detector or depth model."""

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | HeightAndWidth | None = None,
        crop: Pixels | None = None,
        normalize: Literal["imagenet"] | dict[Literal["mean", "std"], list[float]] | None = None,
        preprocess: dict[str, Any] | None = None,
        labels: Labels = None,
        probabilities: bool = False,
        returns: Returns | None = None,
        class_order: ClassOrder | None = None,
        activation: Literal["softmax", "sigmoid"] | None = None,
        conf: Share | None = None,
        iou: Share | None = None,
        max_det: Pixels = MAX_DET,
    ) -> None:
        if suite.model_output not in _OUTPUTS and not suite.pixel_columns:
            raise InputError(
                "Onnx serves detection, classification, semantic and depth, and this suite's task "
                f"is {suite.task}. Run the model in a predictor of your own."
            )
        check_crop(crop, suite)
        file = read_onnx(checkpoint)
        self._session = session = Session(file, device, wants_images=suite.scores_whole_images)
        self._suite, self._task, self._probabilities = suite, suite.task, probabilities
        self._activation, self._max_det = activation, max_det
        self._preprocess = preprocess and bound_function(preprocess)
        self._preparation, names = Preparation(size, crop, normalize), None
        self._yolo: Yolo | None = None
        if file.is_from_ultralytics:
            unused = {"crop": crop, "normalize": normalize, "preprocess": preprocess}
            _refuse(
                unused | {"activation": activation, "class_order": class_order},
                "an Ultralytics export needs none",
            )
            export = read_export(file)
            limits = Thresholds(
                CONF if conf is None else conf, IOU if iou is None else iou, max_det
            )
            self._follow(export, _size_of_export(export, session, size), limits)
            names = export.names
        else:
            _refuse({"conf": conf, "iou": iou}, "only an Ultralytics export takes that")
            _warn_of_processor(file, bool(normalize or preprocess))

        labels = listed(labels)
        matched = _matched(names, suite, labels, class_order)
        self._relabelling = matched and Relabelling(matched, suite.classes)
        self._main = next(name for name in ("out", "logits", *file.outputs) if name in file.outputs)
        returns = returns or what_it_returns(file, self._main)
        self._classes = ClassScores(suite, matched, labels, returns, class_order)

    @staticmethod
    def check_settings(preprocess: dict[str, Any] | None = None, **rest: Any) -> None:
        require_extra("onnx", "onnx", "onnxruntime")
        check_normalize(rest.get("normalize"))
        if rest.get("labels") is not None:
            _refuse({"class_order": rest.get("class_order")}, "`labels` takes its place")
        if preprocess is not None:
            rivals = {key: rest.get(key) for key in ("size", "crop", "normalize")}
            _refuse(rivals, "`preprocess` takes its place")
            if not isinstance(preprocess.get(TARGET), str):
                raise InputError(f"preprocess needs a {TARGET}, such as my_project.preprocess.")
            function = bound_function(preprocess)
            check_arguments(function.func, function.keywords, ["sample"])

    def _follow(self, export: Export, size: Size, limits: Thresholds) -> None:
        check_task(export.task, self._task)
        if export.task != "classify":
            self._yolo = Yolo(export, self._session, size, limits, self._task)
        elif size[0] == size[1]:
            self._preparation = Preparation(size[0], size[0], None)
        else:
            self._preparation = Preparation(list(size), None, None)

    def prepare_sample(self, sample: Sample) -> Array:
        """Runs in the loader's threads, ahead of the model."""
        if self._yolo:
            return self._yolo.prepare(sample)
        if self._preprocess:
            return np.asarray(self._preprocess(sample=sample))
        if sample.path is not None and sample.path.suffix == ".npy":
            return np.asarray(np.load(sample.path, allow_pickle=False))
        return self._preparation.input_for(image_of(sample), self._session)

    def __call__(self, samples: Sequence[Sample]) -> list[Mapping[str, Any]]:
        inputs = [self.prepare_sample(s) if s.prepared is None else s.prepared for s in samples]
        # A plain detector's graph may serve only the first image of a batch.
        one_by_one = self._suite.model_output == "detections" and not self._yolo
        found = self._session.run(inputs, one_by_one)
        return list(map(self._read, found, inputs, samples))

    def _read(self, outputs: Outputs, given: Array, sample: Sample) -> Mapping[str, Any]:
        scores, channels_last = outputs[self._main], self._session.channels_last
        if columns := self._suite.pixel_columns:
            is_named = len(columns) > 1 or pixel_columns.name_among(outputs, *columns)
            row = outputs if is_named else scores
            return pixel_columns.fitted(row, columns, size_of(sample), arrays.resized)
        if self._suite.model_output == "class_scores":
            return self._classes.classified(scores)
        if self._suite.model_output == "pixel_scores":
            if channels_last and scores.ndim == 3 and scores.shape[1:] != given.shape[:2]:
                scores = scores.transpose(2, 0, 1)
            return self._classes.segmented(scores, size_of(sample), self._probabilities)
        if self._yolo:
            found = self._yolo.read(outputs, sample)
        else:
            seen = given.shape[:2] if channels_last else given.shape[1:]
            found = read_detections(
                outputs, seen, size_of(sample), self._task, self._activation, self._max_det
            )
        return self._relabelling.detections(found) if self._relabelling else found


def _refuse(settings: Mapping[str, Any], reason: str) -> None:
    for name in (name for name, value in settings.items() if value is not None):
        raise InputError(f"Drop `predictor.{name}`: {reason}.")


def _size_of_export(export: Export, session: Session, asked: int | list[int] | None) -> Size:
    height, width = [asked] * 2 if isinstance(asked, int) else asked or session.size or export.imgsz
    if session.size not in (None, (height, width)):
        raise InputError(
            f"The export takes only the size {session.size}. Drop `predictor.size`, or export the "
            "model with dynamic=True."
        )
    return height, width


def _warn_of_processor(file: OnnxFile, is_normalised: bool) -> None:
    if not is_normalised and (config := file.path.parent / "preprocessor_config.json").is_file():
        log.warning(
            f"{config} is not read, so the model gets values from 0 to 1. If it has an image_mean "
            "and an image_std, give them in `predictor.normalize`."
        )


def _matched(
    names: Mapping[int, str] | None, suite: SuiteInfo, labels: Labels, order: ClassOrder | None
) -> dict[int, str] | None:
    """None if the model's numbers are the suite's."""
    if names is None and labels is None:
        ids = list(suite.classes)
        if not order and are_alphabetical(ids):
            log.warning(
                f"The model's outputs are taken as {some(ids)}, in alphabetical order. If it was "
                "trained in another, list its classes in `predictor.labels`."
            )
        classifies = suite.model_output == "class_scores"
        if not order and classifies and are_numbers(ids) and ids != sorted(ids):
            log.warning(
                "The model's outputs are taken in the order 0, 1, 2, 10. If it was trained "
                "with torchvision's ImageFolder, which has 0, 1, 10, 2, set "
                "`predictor.class_order` to text, and otherwise to number."
            )
        return None
    if names is None and isinstance(labels, dict):
        if named := [key for key in labels if not str(key).isdecimal()]:
            raise InputError(
                f"predictor.labels has the key {some(named)}, and this model's labels have only "
                "numbers. Map those numbers to classes, or list the names in the model's order."
            )
        names = {int(key): str(key) for key in labels}
    return match_labels(names or {}, suite.classes, labels, suite.root)

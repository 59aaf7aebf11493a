"""Any torch module: a `_target_` that builds it, and a state dict."""

import inspect
import pkgutil
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from gridrank.errors import InputError, count, log, require_extra, some
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors import outputs, pixel_columns, segments
from gridrank.predictors.activation import Returns
from gridrank.predictors.base import Inputs, Pixels, TorchPredictor, image_of, size_of
from gridrank.predictors.class_scores import ClassOrder, Scale, classifier_relabelling
from gridrank.predictors.hyperparameters import filled_in
from gridrank.predictors.labels import Labels, are_alphabetical, listed, match_labels
from gridrank.predictors.outputs import Relabelling, Size
from gridrank.predictors.precision import PrecisionName
from gridrank.predictors.segmentation import LabelMaps
from gridrank.predictors.settings import (
    IMAGENET_SCALE,
    TASKS_WITHOUT_MASKS,
    HeightAndWidth,
    bound_function,
    check_crop,
    check_normalize,
)
from gridrank.predictors.unpickling import read_checkpoint
from gridrank.predictors.weights import load_weights
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor
from gridrank.usercode.check import check_arguments
from gridrank.usercode.finder import TARGET

_EXTRA = "torch"
_Channels = Annotated[list[float], msgspec.Meta(min_length=3, max_length=3)]


class TorchModule(TorchPredictor):
    """Calls the module as torchvision's models are called, by the task's `model_output`."""

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        module: dict[str, Any],
        weights: str | None = None,
        size: Pixels | HeightAndWidth | None = None,
        crop: Pixels | None = None,
        normalize: Literal["imagenet"] | dict[Literal["mean", "std"], _Channels] | None = None,
        preprocess: dict[str, Any] | None = None,
        labels: Labels = None,
        probabilities: bool = False,
        precision: PrecisionName = "float32",
        returns: Returns | None = None,
        class_order: ClassOrder | None = None,
    ) -> None:
        super().__init__(device, _EXTRA, precision)
        check_crop(crop, suite)
        self._suite, self._size, self._crop = suite, size, crop
        scale: Any = IMAGENET_SCALE if normalize == "imagenet" else normalize
        # A tensor, since a GPU divides by a plain number as a product, which rounds otherwise.
        self._white = self._torch.tensor(255.0, device=self._device)
        self._mean_and_std = scale and [
            self._torch.tensor(scale[name], dtype=self._torch.float32)
            .view(3, 1, 1)
            .to(self._device)
            for name in ("mean", "std")
        ]
        self._preprocess = preprocess and bound_function(preprocess)
        self._label_maps, self._class_order = LabelMaps(suite, probabilities), class_order
        self._scale = Scale(returns, self._precision.softmax_tolerance)
        self._relabelling = None
        if (labels := listed(labels)) is not None:
            numbered = {int(key): str(key) for key in labels if isinstance(labels, dict)}
            matched = match_labels(numbered, suite.classes, labels, suite.root)
            self._relabelling = Relabelling(matched, suite.classes, labels)
        elif not class_order and are_alphabetical(ids := list(suite.classes)):
            log.warning(
                f"The module's outputs are taken as {some(ids)}, in alphabetical order. If it was "
                "trained in another, list its classes in `predictor.labels`."
            )
        saved = read_checkpoint(checkpoint)
        built = self._build(filled_in(module, saved, checkpoint))
        load_weights(built, checkpoint, weights, saved)
        self._module = self._precision.applied_to(built.to(self._device).eval(), suite)

    @staticmethod
    def check_settings(module: dict[str, Any], **rest: Any) -> None:
        require_extra(_EXTRA, "torch")
        for name, config in {"module": module, "preprocess": rest.get("preprocess")}.items():
            if config is not None and not isinstance(config.get(TARGET), str):
                raise InputError(f"{name} needs a {TARGET}, such as my_project.{name}.")
        if not any(key.startswith("_") for key in module if key != TARGET):  # Hydra's own keys
            arguments = {key: value for key, value in module.items() if key != TARGET}
            try:
                check_arguments(pkgutil.resolve_name(module[TARGET]), arguments)
            except (InputError, AttributeError) as error:
                raise InputError(f"module {module[TARGET]}: {error}") from error
        if rest.get("preprocess"):
            if rivals := [key for key in ("size", "crop", "normalize") if rest.get(key)]:
                raise InputError(
                    f"preprocess takes the place of {some(rivals)}. Give one or other."
                )
            try:
                inspect.signature(bound_function(rest["preprocess"])).bind(sample=None)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"preprocess: {error}. It is called with `sample` and its settings."
                ) from error
        check_normalize(rest.get("normalize"))
        labels = rest.get("labels")
        if labels is not None and rest.get("class_order"):
            raise InputError("labels takes the place of class_order. Give one or other.")
        if isinstance(labels, dict) and (named := [k for k in labels if not str(k).isdecimal()]):
            raise InputError(
                f"labels has the key {some(named)}, and a module's labels have only numbers. "
                "Map those numbers to classes, or list the names in the module's order."
            )

    def prepare_sample(self, sample: Sample) -> Inputs:
        if self._preprocess:
            value = self._preprocess(sample=sample)
        elif sample.path is not None and sample.path.suffix == ".npy":
            value = np.load(sample.path, allow_pickle=False)
        else:
            pixels = self._torch.from_numpy(self._pixels(sample))
            if self.preparation_key is not None:
                return {"pixels": pixels}
            value = self._scaled(pixels.to(self._device)).cpu()  # a subclass may work on these
        tensor = self._torch.as_tensor(value)
        return {"input": tensor.float() if tensor.dtype == self._torch.float64 else tensor}

    def _preparation(self) -> Hashable | None:
        if self._preprocess:  # it may use what building the module has set, which we cannot see
            return None
        size = tuple(self._size) if isinstance(self._size, list) else self._size
        return TorchModule, size, self._crop

    def _pixels(self, sample: Sample) -> Any:
        """Bytes of shape (3, height, width), which take a quarter of the room of floats."""
        from PIL import Image

        pixels, size = image_of(sample), self._size
        if size is not None:
            old = pixels.shape[:2]
            height, width = size if isinstance(size, list) else (s * size // min(old) for s in old)
            image = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(image)
        if crop := self._crop:
            top, left = (max(0, round((side - crop) / 2)) for side in pixels.shape[:2])
            pixels = pixels[top : top + crop, left : left + crop]
        return pixels.transpose(2, 0, 1).copy()

    def _scaled(self, pixels: Tensor) -> Tensor:
        """Floats from 0 to 1, unless they are normalised."""
        batch = pixels.float().div_(self._white)
        if self._mean_and_std:
            mean, std = self._mean_and_std
            batch.sub_(mean).div_(std)
        return batch

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> tuple[list[Any], Size]:
        batch = self._scaled(inputs["pixels"]) if "pixels" in inputs else inputs["input"]
        output, seen = self._suite.model_output, tuple(batch.shape[-2:])
        if output == "detections":
            pairs = zip(self._detect(batch), map(size_of, samples), strict=True)
            return [self._with_masks_fitted(found, seen, size) for found, size in pairs], seen
        if output in ("class_scores", "pixel_scores"):
            self._scale.watch(lambda: _scores_in(self._module(batch[:2].clone())))
        rows = _rows(self._module(batch), len(batch))
        if output == "class_scores":
            rows = [_main(row, 1) for row in rows]
        elif output == "pixel_scores":
            pairs = zip(rows, map(size_of, samples), strict=True)
            logits = (self._scale.logits(_main(row, 3), size) for row, size in pairs)
            rows = [self._label_maps.reduced(self._shares(planes)) for planes in logits]
        elif columns := self._suite.pixel_columns:
            pairs = zip(rows, map(size_of, samples), strict=True)
            rows = [pixel_columns.fitted(row, columns, size, _resized) for row, size in pairs]
        return rows, seen

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        (rows, seen), output = launched, self._suite.model_output
        for row, sample in zip(rows, samples, strict=True):
            if output == "detections":
                outputs.check_lowest(
                    row, "A mask", sample, "Return probabilities or booleans, not logits."
                )
                found = outputs.scaled_back(row, seen, size_of(sample))
                yield self._relabelling.detections(found) if self._relabelling else found
            elif output == "class_scores":
                yield {"probabilities": self._shares(self._scale.logits(row))}
            elif output == "pixel_scores":
                yield self._label_maps.finished(row, sample)
            elif output == "segments":
                matched = self._relabelling.matched if self._relabelling else None
                yield segments.fitted(row, size_of(sample), matched)
            else:
                yield row if isinstance(row, Mapping) else _columns(self._suite.task, row.flatten())
        self._scale.warn_if_unsettled()

    def _detect(self, batch: Tensor) -> list[Mapping[str, Tensor]]:
        found = self._module(list(batch))
        listed = isinstance(found, list) and len(found) == len(batch)
        if not listed or not all(isinstance(item, Mapping) for item in found):
            raise InputError(
                f"The module returned a {type(found).__name__}. As in torchvision, return a list "
                "with a mapping of boxes, scores and labels for each image."
            )
        return list(found)

    def _with_masks_fitted(
        self, found: Mapping[str, Any], seen: Size, size: Size
    ) -> dict[str, Any]:
        found, suite = dict(found), self._suite
        if suite.for_bundle and suite.task in TASKS_WITHOUT_MASKS:
            found.pop("masks", None)
        if (masks := found.get("masks")) is None or not len(masks):
            return found
        if seen != size:
            masks = outputs.resized(masks.flatten(0, -3).float(), size)
        if suite.for_bundle and self._torch.is_tensor(masks) and masks.is_floating_point():
            return found | {"masks": masks > 0.5, outputs.LOWEST: masks.amin()}
        return found | {"masks": masks}

    def _shares(self, logits: Tensor) -> Tensor:
        if not self._relabelling and self._suite.model_output == "class_scores":
            self._relabelling = classifier_relabelling(
                len(logits), self._suite.classes, self._class_order
            )
        if self._relabelling:
            return self._relabelling.probabilities(logits)
        if len(logits) != len(self._suite.classes):
            raise InputError(
                f"The module scores {len(logits)} classes, and the suite has "
                f"{len(self._suite.classes)}. Name the module's in `predictor.labels`."
            )
        return logits.softmax(0)

    def _build(self, config: dict[str, Any]) -> Any:
        from hydra.errors import InstantiationException
        from hydra.utils import instantiate

        try:
            module = instantiate(config, _convert_="all")
        except InstantiationException as error:
            raise InputError(f"predictor.module: {' '.join(str(error).split())}") from error
        if not isinstance(module, self._torch.nn.Module):
            raise InputError(
                f"{config[TARGET]} gave a {type(module).__name__}. It must build a torch module."
            )
        return module


def _rows(output: Any, samples: int) -> list[Any]:
    """A batch's output, sample by sample: a tensor each, or a mapping."""
    if isinstance(output, tuple) and output:  # the rest serves in training
        output = output[0]
    if isinstance(output, Mapping):
        columns = {key: v for key, v in output.items() if _length(v) == samples}
        return [{key: column[i] for key, column in columns.items()} for i in range(samples)]
    if _length(output) != samples:
        raise InputError(
            f"For {count(samples, 'sample')} the module returned {_described(output)}. Return a "
            "tensor with one row for each sample, or a mapping of such."
        )
    return list(output)


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list) or getattr(value, "ndim", None) else None


def _described(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"the shape {tuple(value.shape)}"
    return f"the keys {some(value)}" if isinstance(value, Mapping) else f"a {type(value).__name__}"


def _scores_in(output: Any) -> Any:
    """A batch's class scores, or the first sample's if they are in a list."""
    if isinstance(output, Mapping):
        return _scores_in(output.get("out", output.get("logits")))
    return _scores_in(output[0]) if isinstance(output, tuple | list) and output else output


def _main(row: Any, axes: int) -> Tensor:
    """A sample's class scores, under torchvision's or transformers' name if it has several."""
    scores = row.get("out", row.get("logits")) if isinstance(row, Mapping) else row
    if getattr(scores, "ndim", None) != axes:
        shape = "(classes)" if axes == 1 else "(classes, height, width)"
        raise InputError(
            f"For one sample the module returned {_described(row if scores is None else scores)}. "
            f"Return logits of the shape {shape}, alone or under `out` or `logits`."
        )
    return scores


def _resized(planes: Tensor, size: Size) -> Tensor:
    return outputs.resized(planes.float(), size)


def _columns(task: str, values: Tensor) -> dict[str, Any]:
    """Three tasks take a bare tensor, in place of the mapping that any table family takes."""
    if task == "vector":
        return {"vector": values}
    if task == "beam":
        return {"beam_rank": values.argsort(descending=True, stable=True)}
    if task == "angular" and len(values) <= 2:
        return dict(zip(("azimuth_deg", "elevation_deg"), values, strict=False))
    raise InputError(
        f"The module returned {count(len(values), 'number')} a sample, which the task {task} "
        "cannot take. Return a mapping from the task's columns to their values."
    )

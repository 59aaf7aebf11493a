"""Detectors, classifiers and segmenters in the transformers format, and what all such share."""

import functools
import inspect
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Literal

from gridrank.errors import InputError, log, require_extra
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.base import Inputs, Pixels, TorchPredictor, image_of, size_of
from gridrank.predictors.labels import Labels, are_numbers, listed, match_labels, match_one_logit
from gridrank.predictors.outputs import Relabelling, Size, as_logits, resized, with_its_rival
from gridrank.predictors.precision import PrecisionName
from gridrank.predictors.processors import placement, with_size, without_crop
from gridrank.predictors.saved_pretrained import EXTRA, load
from gridrank.predictors.segmentation import LabelMaps
from gridrank.samples.sample import Sample
from gridrank.tasks.registry import family_class, is_built_in
from gridrank.transfers import Tensor

_PIXELS, _MASK = "pixel_values", "pixel_mask"
_INNER_OUTPUTS = ("enc", "decoder", "intermediate")
_MASK2FORMER_SIZE = (384, 384)
"""To which its own post-processing resizes the masks, whatever the image."""
_UNLABELLED = ("background", "bg", "unlabeled", "unlabelled", "void", "other", "ignore")


class Pretrained(TorchPredictor):
    """Serves `task`, and any other package's task whose models return the same."""

    task: ClassVar[str]
    _auto_models: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        precision: PrecisionName = "float32",
    ) -> None:
        if not self._serves(suite):
            raise InputError(
                f"{type(self).__name__} serves the task {self.task}, and this suite's is "
                f"{suite.task}. Give the suite a grid with another predictor."
            )
        super().__init__(device, EXTRA, precision)
        model, self._processor = load(checkpoint, self._auto_models)
        self._suite, self._config = suite, model.config
        if suite.scores_whole_images and suite.model_output != "detections":
            self._processor = without_crop(self._processor)
        self._model = self._precision.applied_to(model.to(self._device).eval(), suite)
        self._arguments = {}
        if size is not None:
            self._processor = with_size(self._processor, size)
            if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
                self._arguments["interpolate_pos_encoding"] = True
        self._pads = any(getattr(self._processor, name, None) for name in ("do_pad", "pad_size"))
        self._placement = functools.lru_cache(4096)(functools.partial(placement, self._processor))

    @staticmethod
    def check_settings(**_: Any) -> None:
        require_extra(EXTRA, "torch", "torchvision", "timm", "transformers")

    def prepare_sample(self, sample: Sample) -> Inputs:
        # The mask comes with eight bytes a pixel. EoMT's processor may add an empty list.
        inputs = self._processed(sample).items()
        return {name: t[0].bool() if name == _MASK else t[0] for name, t in inputs if len(t)}

    def _processed(self, sample: Sample) -> Any:
        from PIL import Image

        # As an array, an image three pixels high would be taken for channels first.
        return self._processor(Image.fromarray(image_of(sample)), return_tensors="pt")

    def _serves(self, suite: SuiteInfo) -> bool:
        if is_built_in(suite.task):
            return suite.task == self.task
        own = family_class(self.task)
        return (suite.model_output, suite.pixel_columns) == (own.model_output, own.pixel_columns)

    def _preparation(self) -> Hashable:
        processor: type = type(self._processor)
        return processor, self._processor.to_json_string()

    def _outputs(self, inputs: Inputs) -> Any:
        inputs = {name: t.long() if name == _MASK else t for name, t in inputs.items()}
        return self._model(**inputs, **self._arguments)

    def _without_padding(self, planes: Tensor, size: Size) -> Tensor:
        """Of planes that cover the input for an image of this size, the part with the image."""
        if self._pads and (placed := self._placement(size)).size != placed.input_size:
            return resized(planes, placed.input_size)[:, placed.rows, placed.columns]
        return planes


class PretrainedWithLabels(Pretrained):
    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        labels: Labels = None,
        precision: PrecisionName = "float32",
    ) -> None:
        super().__init__(checkpoint, device, suite, size, precision)
        labels = listed(labels)
        matched = self._matched(suite.classes, labels)
        is_binary = len(matched) > len(self._config.id2label)
        self._relabelling = Relabelling(matched, suite.classes, None if is_binary else labels)

    def _matched(self, classes: Mapping[str, str], labels: Labels) -> dict[int, str]:
        names = self._config.id2label
        if len(names) == 1 and len(classes) == 2 and self.task in ("classification", "semantic"):
            return match_one_logit(names[0], classes, labels)
        return match_labels(names, classes, labels, self._suite.root)

    def _shares(self, logits: Tensor) -> Tensor:
        return self._relabelling.probabilities(with_its_rival(logits))


class TransformersDetector(PretrainedWithLabels):
    """Any model that `AutoModelForObjectDetection` loads. It keeps boxes of every score."""

    task = "bbox"
    _auto_models = ("AutoModelForObjectDetection",)

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        labels: Labels = None,
        precision: PrecisionName = "float32",
        box_frame: Literal["padded", "image"] | None = None,
    ) -> None:
        super().__init__(checkpoint, device, suite, size, labels, precision)
        processor = self._processor
        pads = getattr(processor, "do_pad", False) and getattr(processor, "pad_size", None)
        # In training, the processor gives the model its boxes as shares of the padded input.
        converts = getattr(processor, "do_convert_annotations", True)
        self._is_padded = bool(pads) and (box_frame == "padded" if box_frame else converts)
        if pads and not converts and not box_frame:
            log.warning(
                "The image processor pads to `pad_size`, and left the training's boxes to other "
                "code. The model's boxes are taken as shares of the image without its padding. "
                "Set `predictor.box_frame` to image or to padded."
            )

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> dict[str, Any]:
        outputs = self._outputs(inputs).items()
        return {name: value for name, value in outputs if not name.startswith(_INNER_OUTPUTS)}

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterable[Mapping[str, Any]]:
        # On the host, since this would wait for the device three times an image.
        found = self._processor.post_process_object_detection(
            SimpleNamespace(**launched), threshold=0.0, target_sizes=list(map(self._frame, samples))
        )
        return map(self._relabelling.detections, found)

    def _frame(self, sample: Sample) -> tuple[float, float]:
        """The height and width, in the image's pixels, of what the model's boxes are shares of."""
        size = size_of(sample)
        if not self._is_padded:
            return size
        placed = self._placement(size)
        height, width = (size[i] * placed.input_size[i] / placed.size[i] for i in (0, 1))
        return height, width


class TransformersClassifier(PretrainedWithLabels):
    """Any model that `AutoModelForImageClassification` loads, which includes timm's."""

    task = "classification"
    _auto_models = ("AutoModelForImageClassification",)

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> Any:
        return self._outputs(inputs).logits

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        for logits in launched:
            yield {"probabilities": self._shares(logits)}


class TransformersSegmenter(PretrainedWithLabels):
    """Models that score pixels, such as SegFormer, and those that score masks, as Mask2Former."""

    task = "semantic"
    _auto_models = ("AutoModelForSemanticSegmentation", "AutoModelForUniversalSegmentation")

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        labels: Labels = None,
        probabilities: bool = False,
        precision: PrecisionName = "float32",
    ) -> None:
        super().__init__(checkpoint, device, suite, size, labels, precision)
        self._label_maps = LabelMaps(suite, probabilities)
        self._splits = getattr(self._processor, "do_split_image", False)

    def prepare_sample(self, sample: Sample) -> Inputs:
        if self._splits:  # all of its patches
            return {_PIXELS: self._processed(sample)[_PIXELS]}
        return super().prepare_sample(sample)

    def _matched(self, classes: Mapping[str, str], labels: Labels) -> dict[int, str]:
        names = self._config.id2label
        reduces = getattr(self._processor, "do_reduce_labels", False) and len(names) > 1
        if reduces and not isinstance(labels, list):
            labels = _after_reducing(names, classes, labels if isinstance(labels, dict) else {})
        return super()._matched(classes, labels)

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> list[dict[str, Tensor]]:
        pixels = inputs[_PIXELS]
        found = self._outputs({_PIXELS: pixels.flatten(0, 1)} if self._splits else inputs)
        by_class, masks = query_scores(found)
        each, maps = len(by_class) // len(samples), []
        for number, size in enumerate(map(size_of, samples)):
            rows = slice(number * each, (number + 1) * each)
            if masks is None:
                logits = self._fitted(by_class[rows].float(), size)
            else:
                scores = self._of_masks(by_class[rows], masks[rows], tuple(pixels.shape[-2:]))
                logits = as_logits(self._fitted(scores, size))
            maps.append(self._label_maps.reduced(self._shares(logits)))
        return maps

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterable[Mapping[str, Any]]:
        return map(self._label_maps.finished, launched, samples)

    def _of_masks(self, by_class: Tensor, masks: Tensor, input_size: Size) -> Tensor:
        """A pixel's score for a class is the sum, over the masks, of both probabilities."""
        kind, masks = self._config.model_type, masks.float()
        if kind == "mask2former" or kind.startswith("eomt"):
            size = _MASK2FORMER_SIZE if kind == "mask2former" else input_size
            masks = self._torch.stack([resized(planes, size) for planes in masks])
        shares = by_class.float().softmax(-1)[..., :-1]  # the last class is "no object"
        scores = self._torch.einsum("bqc,bqhw->bchw", shares, masks.sigmoid())
        if scores.shape[1] == 1:
            return self._torch.cat([(1 - scores).clamp(min=0), scores], 1)
        return scores

    def _fitted(self, scores: Tensor, size: Size) -> Tensor:
        """One image's scores, of shape (patches, classes, height, width), at the image's size."""
        if self._splits:
            offsets, processor = self._placement(size).patch_offsets, self._processor
            return processor.merge_image_patches(scores, offsets, [size], processor.size)[0]
        return resized(self._without_padding(scores[0], size), size)


def query_scores(found: Mapping[str, Tensor]) -> tuple[Tensor, Tensor | None]:
    """The logits of the classes, and those of the masks if the model has any."""
    by_class = found.get("class_queries_logits", found.get("logits"))
    return by_class, found.get("masks_queries_logits", found.get("pred_masks"))


def _after_reducing(
    names: Mapping[int, str], classes: Mapping[str, str], table: dict[Any, str | int | None]
) -> dict[Any, str | int | None]:
    """The table of labels, given that in training label n stood for the masks' value n + 1."""
    doubt = ""
    if not are_numbers(classes.values()):
        if names[0].strip().casefold() in _UNLABELLED:
            doubt = f"yet its first label is {names[0]!r}. Its names may all be one too late"
    elif "0" not in classes.values() or str(len(names)) in classes.values():
        ids = {name: key for key, name in classes.items()}
        return {number: ids.get(str(number + 1)) for number in names} | table
    else:
        doubt = "and its label 0 is taken as the suite's class 0. The suite must be reduced too"
    if doubt and not table:
        log.warning(
            f"The model's image processor has `do_reduce_labels`, which drops the value 0, {doubt}."
            " To settle it, map labels to classes in `predictor.labels`, as in {0: road}."
        )
    return table

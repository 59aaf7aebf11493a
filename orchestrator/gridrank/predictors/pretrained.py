"""Detectors and classifiers in the transformers format."""

import inspect
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from gridrank.errors import InputError, import_extra, require_extra, some
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.base import Inputs, Pixels, TorchPredictor, image_of, size_of
from gridrank.predictors.labels import Labels, listed, match_labels
from gridrank.predictors.outputs import Relabelling
from gridrank.predictors.precision import PrecisionName
from gridrank.readers import limits
from gridrank.readers.documents import read_json
from gridrank.samples.sample import Sample

_EXTRA = "transformers"
_MASK = "pixel_mask"
_INNER_OUTPUTS = ("enc", "decoder", "intermediate")
_AS_DATA = {"local_files_only": True, "trust_remote_code": False}


class _Pretrained(TorchPredictor):
    task: ClassVar[str]
    _auto_model: ClassVar[str]

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        labels: Labels = None,
        precision: PrecisionName = "float32",
    ) -> None:
        if suite.task != self.task:
            raise InputError(
                f"{type(self).__name__} serves the task {self.task}, and this suite's is "
                f"{suite.task}. Give the suite a grid with another predictor."
            )
        super().__init__(device, _EXTRA, precision)
        model, self._processor = _load(checkpoint, self._auto_model)
        self._model = self._precision.applied_to(model.to(self._device).eval(), self.task)
        labels = listed(labels)
        matched = match_labels(model.config.id2label, suite.classes, labels)
        self._relabelling = Relabelling(matched, suite.classes, labels)
        self._arguments = {}
        if size is not None:
            self._processor = _with_size(self._processor, size)
            if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
                self._arguments["interpolate_pos_encoding"] = True

    @staticmethod
    def check_settings(**_: Any) -> None:
        require_extra(_EXTRA, "torch", "torchvision", "timm", "transformers")

    def prepare_sample(self, sample: Sample) -> Inputs:
        from PIL import Image

        # As an array, an image three pixels high would be taken for channels first.
        inputs = self._processor(Image.fromarray(image_of(sample)), return_tensors="pt")
        # The mask comes with eight bytes a pixel.
        return {name: t[0].bool() if name == _MASK else t[0] for name, t in inputs.items()}

    def _preparation(self) -> Hashable:
        processor: type = type(self._processor)
        return processor, self._processor.to_json_string()

    def _outputs(self, inputs: Inputs) -> Any:
        inputs = {name: t.long() if name == _MASK else t for name, t in inputs.items()}
        return self._model(**inputs, **self._arguments)


class TransformersDetector(_Pretrained):
    """Any model that `AutoModelForObjectDetection` loads. It keeps boxes of every score."""

    task = "bbox"
    _auto_model = "AutoModelForObjectDetection"

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> dict[str, Any]:
        outputs = self._outputs(inputs).items()
        return {name: value for name, value in outputs if not name.startswith(_INNER_OUTPUTS)}

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterable[Mapping[str, Any]]:
        # On the host, since this would wait for the device three times an image.
        found = self._processor.post_process_object_detection(
            SimpleNamespace(**launched), threshold=0.0, target_sizes=list(map(size_of, samples))
        )
        return map(self._relabelling.detections, found)


class TransformersClassifier(_Pretrained):
    """Any model that `AutoModelForImageClassification` loads, which includes timm's."""

    task = "classification"
    _auto_model = "AutoModelForImageClassification"

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> Any:
        return self._outputs(inputs).logits

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        for logits in launched:
            yield {"probabilities": self._relabelling.probabilities(logits)}


def _load(folder: Path, auto_model: str) -> tuple[Any, Any]:
    """The model and its image processor, from the folder alone."""
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{folder}: has no config.json. Name a folder that `save_pretrained` wrote, or use "
            "gridrank.predictors.TorchModule for a bare state dict."
        )
    transformers = import_extra("transformers", _EXTRA)
    transformers.logging.disable_progress_bar()
    try:
        model, loaded = getattr(transformers, auto_model).from_pretrained(
            folder,
            config=_config(transformers, folder),
            dtype="float32",
            output_loading_info=True,
            **_AS_DATA,
        )
        # Pillow's resizing is what the published scores were measured with.
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, backend="pil", **_AS_DATA
        )
    except MemoryError:
        raise
    except Exception as error:  # each weight format has errors of its own
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{folder}: needs code of its own, which gridrank never runs from a checkpoint. "
                "If you trust it, load it in a predictor of your own."
            ) from error
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{folder}: {auto_model} cannot load it ({cause}). Check that it is a model of that "
            "kind, saved with its weights and its image processor."
        ) from error
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(
            f"{folder}: has no weights for {some(missing)}, which would stay random. "
            "Give a checkpoint that was trained for this task."
        )
    return model, processor


def _config(transformers: Any, folder: Path) -> Any:
    """The model's config, with any timm backbone spelt out so that it is not sought on the Hub."""
    saved = read_json(folder / "config.json", limits.CONFIG_BYTES)
    named = saved.get("use_timm_backbone") and saved.get("backbone_kwargs")
    if not named or saved.get("backbone_config"):
        return transformers.AutoConfig.from_pretrained(folder, **_AS_DATA)
    name, settings = saved.pop("backbone"), saved.pop("backbone_kwargs")
    backbone = transformers.TimmBackboneConfig(backbone=name, **settings)
    return transformers.AutoConfig.for_model(**saved | {"backbone_config": backbone})


def _with_size(processor: Any, size: int) -> Any:
    """Scale the processor's sizes alike, so that the input's shorter side is `size`."""
    if timm := getattr(processor, "data_config", None):
        channels, *sides = timm["input_size"]
        scaled = [round(side * size / min(sides)) for side in sides]
        return type(processor)(timm | {"input_size": (channels, *scaled)})
    settings = processor.to_dict()
    sizes = {
        name: {key: side for key, side in dict(settings[name]).items() if side}
        for name in ("size", "crop_size", "pad_size")
        if settings.get(name)
    }
    final = sizes.get("crop_size" if settings.get("do_center_crop") else "size")
    if not final:
        raise InputError(f"{type(processor).__name__} has no size to set. Drop `predictor.size`.")
    scale = size / min(final.values())
    for name, sides in sizes.items():
        settings[name] = {key: round(side * scale) for key, side in sides.items()}
    return type(processor).from_dict(settings)

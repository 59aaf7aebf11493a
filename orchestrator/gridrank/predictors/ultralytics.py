"""Checkpoints that Ultralytics trained, run as its `val()` runs them."""

import math
import tempfile
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from gridrank.errors import InputError, require_extra, some
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.base import Inputs, Pixels, TorchPredictor, image_of, size_of
from gridrank.predictors.labels import Labels, listed, match_labels
from gridrank.predictors.letterbox import (
    CONF,
    IOU,
    MAX_DET,
    RT_DETR_HEAD,
    Letterbox,
    Share,
    check_task,
)
from gridrank.predictors.outputs import Relabelling
from gridrank.predictors.quiet import import_ultralytics
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor

_EXTRA = "ultralytics"
_MASKS_AT_ONCE = 8
"""Each is a float for every pixel of the image, until it is encoded."""


class Ultralytics(TorchPredictor):
    """YOLO and RT-DETR, for boxes, masks, poses and classes. Settings default as in `val()`."""

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        imgsz: Pixels | None = None,
        conf: Share = CONF,
        iou: Share = IOU,
        max_det: Pixels = MAX_DET,
        rect: bool = True,
        agnostic_nms: bool = False,
        end2end: bool = False,
        labels: Labels = None,
    ) -> None:
        super().__init__(device, _EXTRA, "float32")
        import_ultralytics()
        from ultralytics.nn.autobackend import AutoBackend

        model = _load(checkpoint)
        check_task(model.task, suite.task)
        self._task, self._rect = suite.task, rect
        self._is_rt_detr = type(model.model[-1]).__name__ == RT_DETR_HEAD
        self._model = AutoBackend(model, self._device, verbose=False, end2end=end2end).eval()
        if end2end and not (self._model.end2end or self._is_rt_detr):
            raise InputError(f"{checkpoint}: has no end-to-end head. Drop `predictor.end2end`.")
        if self._model.end2end:
            model.set_head_attr(max_det=max_det, agnostic_nms=agnostic_nms)
        if self._model.channels not in (1, 3):
            raise InputError(
                f"{checkpoint}: takes {self._model.channels} channels, and a sample's image is "
                "RGB. Read the files in a predictor of your own."
            )
        self._side = _rounded_up(imgsz or int(np.max(model.args["imgsz"])), 32)
        self._suppression: dict[str, Any] = {
            "conf_thres": conf,
            "iou_thres": iou,
            "max_det": max_det,
            "agnostic": agnostic_nms,
        }
        labels = listed(labels)
        matched = match_labels(self._model.names, suite.classes, labels, suite.root)
        self._relabelling = Relabelling(matched, suite.classes, labels)

    @staticmethod
    def check_settings(**_: Any) -> None:
        require_extra(_EXTRA, "torch", "ultralytics")

    def prepare_sample(self, sample: Sample) -> Inputs:
        import cv2
        from PIL import Image
        from ultralytics.data.augment import classify_transforms

        pixels = image_of(sample)
        if self._task == "classification":
            return {"input": classify_transforms(self._side)(Image.fromarray(pixels))}
        if self._model.channels == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        letterbox = self._letterbox(sample)
        scaled = cv2.resize(pixels, letterbox.scaled[::-1], interpolation=cv2.INTER_LINEAR)
        return {"pixels": self._torch.from_numpy(letterbox.filled(np.atleast_3d(scaled)))}

    def _preparation(self) -> Hashable:
        model, classifies = self._model, self._task == "classification"
        framing = self._side, self._rect, self._is_rt_detr, model.stride
        return Ultralytics, classifies, model.channels, framing

    def _letterbox(self, sample: Sample) -> Letterbox:
        size, stride = size_of(sample), self._model.stride
        square = (_rounded_up(self._side, stride),) * 2
        if self._is_rt_detr:
            return Letterbox.stretched(size, square)
        if self._rect:
            return Letterbox.rectangle(size, self._side, stride)
        return Letterbox.within(size, square)

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> Any:
        """Suppression waits for the device, and is still far quicker there than on the host."""
        if self._task == "classification":
            _, logits = self._model(inputs["input"])
            return logits
        output = self._model(inputs["pixels"].float() / 255)[0]
        raw, prototypes = output if isinstance(output, tuple) else (output, None)
        # A threshold would take NaN for a low score.
        if not raw.isfinite().all():
            raise InputError(
                f"The model gives NaN or infinity for {some([s.id for s in samples])}. "
                "Has it diverged?"
            )
        found = []
        for i, sample in enumerate(samples):
            letterbox = self._letterbox(sample)
            rows = self._detections(raw[i : i + 1], letterbox)
            wants_masks = self._task in ("segm", "boundary")
            masks = list(_masks(prototypes[i], rows, letterbox)) if wants_masks else None
            found.append({"rows": rows, "masks": masks})
        return found

    def _detections(self, raw: Tensor, letterbox: Letterbox) -> Tensor:
        """One image's rows of x1, y1, x2, y2, score and label, and then a mask's or pose's values.

        Given several images, Ultralytics' suppression leaves the later ones empty if it is slow.
        """
        from ultralytics.utils import nms, ops

        if self._is_rt_detr:
            boxes = ops.xywh2xyxy(raw[..., :4]) * letterbox.canvas[0]
            raw = self._torch.cat([boxes, raw[..., 4:]], dim=-1)
        return nms.non_max_suppression(
            raw,
            nc=len(self._model.names),
            multi_label=True,
            end2end=self._model.end2end or self._is_rt_detr,
            **self._suppression,
        )[0]

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        for found, sample in zip(launched, samples, strict=True):
            if self._task == "classification":
                yield {"probabilities": self._relabelling.probabilities(found)}
                continue
            rows, letterbox = found["rows"].numpy(), self._letterbox(sample)
            output = {
                "boxes": letterbox.boxes_back(rows[:, :4]),
                "scores": rows[:, 4],
                "labels": rows[:, 5].astype(int),
            }
            if self._task == "keypoints":
                points = rows[:, 6:].reshape(len(rows), *self._model.kpt_shape)
                output["keypoints"] = letterbox.points_back(points)
            elif found["masks"] is not None:
                output["masks"] = np.array(found["masks"], dtype=object)
            yield self._relabelling.detections(output)


def _rounded_up(side: int, stride: int) -> int:
    return math.ceil(side / stride) * stride


def _masks(prototypes: Tensor, rows: Tensor, letterbox: Letterbox) -> Iterator[dict[str, Any]]:
    """As RLE, and made as `val(save_json=True)` makes them."""
    from pycocotools.mask import encode
    from torch.nn import functional
    from ultralytics.utils import ops

    for part in rows.split(_MASKS_AT_ONCE) if len(rows) else ():
        masks = ops.process_mask_native(prototypes, part[:, 6:], part[:, :4], letterbox.canvas)
        shown = masks[None, :, *letterbox.window].float()
        resized = functional.interpolate(shown, letterbox.image, mode="bilinear")[0].byte()
        yield from encode(np.asfortranarray(resized.cpu().numpy().transpose(1, 2, 0)))


def _load(checkpoint: Path) -> Any:
    from ultralytics.nn.tasks import BaseModel, load_checkpoint
    from ultralytics.utils import checks

    if checkpoint.suffix == ".onnx":
        raise InputError(f"{checkpoint}: is an export. Run it with gridrank.predictors.Onnx.")
    if not checkpoint.is_file():
        raise InputError(f"{checkpoint}: is a folder. Name the file, such as weights/best.pt.")
    # The user's code may have imported Ultralytics first, with its installer on.
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(checks, "AUTOINSTALL", False):
        # Ultralytics rewrites some names, such as yolov5s.pt, and downloads what it then misses.
        link = Path(folder, "weights.pt")
        link.symlink_to(checkpoint.absolute())
        try:
            model, _ = load_checkpoint(link)
        except MemoryError:
            raise
        except ModuleNotFoundError as error:
            raise InputError(
                f"{checkpoint}: needs the module {error.name!r}. Install it, or put it beside the "
                "grid."
            ) from error
        except Exception as error:  # a pickle may raise anything
            cause = str(error).strip().partition("\n")[0].rpartition(f"{link} ")[2][:300]
            raise InputError(
                f"{checkpoint}: Ultralytics cannot load it ({cause}). Name a file that its "
                "training wrote, or use gridrank.predictors.TorchModule for a bare state dict."
            ) from error
    if not isinstance(model, BaseModel):
        raise InputError(
            f"{checkpoint}: holds a {type(model).__name__}, which is no YOLO or RT-DETR model. "
            "Run it in a predictor of your own."
        )
    return model

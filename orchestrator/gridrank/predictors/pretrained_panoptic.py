"""Panoptic segmenters in the transformers format."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gridrank.errors import InputError
from gridrank.models.predictor import SuiteInfo
from gridrank.predictors.base import Inputs, Pixels, size_of
from gridrank.predictors.labels import Labels
from gridrank.predictors.letterbox import Share
from gridrank.predictors.outputs import Size
from gridrank.predictors.precision import PrecisionName
from gridrank.predictors.pretrained import PretrainedWithLabels, query_scores
from gridrank.predictors.segments import merged
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor


class TransformersPanopticSegmenter(PretrainedWithLabels):
    """Models that score masks, such as Mask2Former, with their processor's rule for segments."""

    task = "panoptic"
    _auto_models = ("AutoModelForUniversalSegmentation",)

    def __init__(
        self,
        checkpoint: Path,
        device: str,
        suite: SuiteInfo,
        size: Pixels | None = None,
        labels: Labels = None,
        precision: PrecisionName = "float32",
        threshold: Share | None = None,
    ) -> None:
        super().__init__(checkpoint, device, suite, size, labels, precision)
        if getattr(self._processor, "do_split_image", False):
            raise InputError(
                f"{checkpoint}: its image processor cuts an image into patches, whose segments "
                "cannot be joined. Give a checkpoint that was trained for panoptic segmentation."
            )
        self._is_eomt = self._config.model_type.startswith("eomt")
        self._rule: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
        # We merge stuff ourselves: after a merge, transformers gives an id to a second segment.
        self._rule |= {} if self._is_eomt else {"label_ids_to_fuse": set()}

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> Any:
        return query_scores(self._outputs(inputs))

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        # On the host, since this would wait for the device at every mask.
        for by_class, masks, sample in zip(*launched, samples, strict=True):
            if by_class.isnan().any() or masks.isnan().any():  # or it would seem to find nothing
                raise InputError(
                    f"The model gives NaN for the sample {sample.id!r}. Has it diverged?"
                )
            found = self._segments(by_class.float(), masks.float(), size_of(sample))
            yield merged(found, self._relabelling.matched, self._suite.stuff)

    def _segments(self, by_class: Tensor, masks: Tensor, size: Size) -> Any:
        if not self._is_eomt:  # whose processor cuts off the padding
            masks = self._without_padding(masks, size)
        by_class, masks = by_class[None], masks[None]
        outputs = SimpleNamespace(
            class_queries_logits=by_class,
            masks_queries_logits=masks,
            logits=by_class,
            pred_masks=masks,
        )
        post_process = self._processor.post_process_panoptic_segmentation
        return post_process(outputs, target_sizes=[size], **self._rule)[0]

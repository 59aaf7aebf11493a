"""Depth models in the transformers format."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from gridrank.predictors.base import Inputs, size_of
from gridrank.predictors.pretrained import Pretrained
from gridrank.samples.sample import Sample
from gridrank.transfers import Tensor


class TransformersDepthEstimator(Pretrained):
    """Any model that `AutoModelForDepthEstimation` loads, such as Depth Anything or ZoeDepth."""

    task = "depth"
    _auto_models = ("AutoModelForDepthEstimation",)

    @cached_property
    def _sizes_as(self) -> str:
        """ZoeDepth's processor mirrors the image's edges, and cuts those off again by this name."""
        names = inspect.signature(self._processor.post_process_depth_estimation).parameters
        return "source_sizes" if "source_sizes" in names else "target_sizes"

    def _launch(self, inputs: Inputs, samples: list[Sample]) -> list[Tensor]:
        found, maps = self._outputs(inputs), []
        angles = found.get("field_of_view")  # by which Depth Pro scales its depth
        for row, size in enumerate(map(size_of, samples)):
            alone = SimpleNamespace(
                predicted_depth=self._without_padding(found.predicted_depth[row, None], size),
                field_of_view=None if angles is None else angles[row, None],
            )
            sizes = {self._sizes_as: [size]}
            (resized,) = self._processor.post_process_depth_estimation(alone, **sizes)
            maps.append(resized["predicted_depth"].reshape(size))
        return maps

    def _finish(self, launched: Any, samples: list[Sample]) -> Iterator[Mapping[str, Any]]:
        kind = "relative-inverse-depth" if _is_relative(self._config) else "depth"
        return ({"depth": values, "kind": kind} for values in launched)


def _is_relative(config: Any) -> bool:
    """DPT's config does not say. MiDaS's are relative, and DINOv2's heads give metres."""
    if config.model_type == "dpt":
        return getattr(config.backbone_config, "model_type", None) != "dinov2"
    return bool(
        config.model_type == "depth_anything" and config.depth_estimation_type == "relative"
    )

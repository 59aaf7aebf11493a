"""The built-in predictors. Each imports its framework only when it is built."""

from gridrank.predictors.command import Command
from gridrank.predictors.onnx.predictor import Onnx
from gridrank.predictors.pretrained import (
    TransformersClassifier,
    TransformersDetector,
    TransformersSegmenter,
)
from gridrank.predictors.pretrained_depth import TransformersDepthEstimator
from gridrank.predictors.pretrained_panoptic import TransformersPanopticSegmenter
from gridrank.predictors.torch_module import TorchModule
from gridrank.predictors.ultralytics import Ultralytics

__all__ = [
    "Command",
    "Onnx",
    "TorchModule",
    "TransformersClassifier",
    "TransformersDepthEstimator",
    "TransformersDetector",
    "TransformersPanopticSegmenter",
    "TransformersSegmenter",
    "Ultralytics",
]

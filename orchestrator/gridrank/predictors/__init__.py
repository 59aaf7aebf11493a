"""The built-in predictors. Each imports its framework only when it is built."""

from gridrank.predictors.command import Command
from gridrank.predictors.pretrained import TransformersClassifier, TransformersDetector
from gridrank.predictors.torch_module import TorchModule

__all__ = ["Command", "TorchModule", "TransformersClassifier", "TransformersDetector"]

"""What the predictors that run torch have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from gridrank.errors import InputError, import_extra
from gridrank.models.predictor import BUILT_IN
from gridrank.predictors.precision import Precision, PrecisionName
from gridrank.samples.sample import Image, Sample
from gridrank.transfers import Download, Tensor, map_tensors, stacked_on

Pixels = Annotated[int, msgspec.Meta(ge=1)]
Inputs = dict[str, Tensor]
"""A model's inputs by name: for one sample, or stacked for a batch."""


class TorchPredictor(ABC):
    """Prepares samples one by one, and batches only those of equal shape.

    Padding would make a sample's result depend on its neighbours, and so on the shard size.
    """

    def __init__(self, device: str, extra: str, precision: PrecisionName) -> None:
        self._torch = import_extra("torch", extra)
        self._device = _usable(self._torch, device)
        self._precision = Precision(self._torch, self._device, precision)

    @property
    def preparation_key(self) -> Hashable | None:
        """Predictors with equal keys can share what `prepare_sample` returns. None shares nothing.

        A user's subclass has None, since it may prepare by something that the key lacks.
        """
        return self._preparation() if type(self).__module__.startswith(BUILT_IN) else None

    @abstractmethod
    def prepare_sample(self, sample: Sample) -> Inputs:
        """Runs in the loader's threads, ahead of the device. Nothing writes into the result."""

    @abstractmethod
    def _preparation(self) -> Hashable | None: ...

    @abstractmethod
    def _launch(self, inputs: Inputs, samples: list[Sample]) -> Any:
        """Give the device its work, and return the least that the host needs of the result.

        This must not look at a tensor's values, since that waits for the device.
        """

    @abstractmethod
    def _finish(self, launched: Any, samples: list[Sample]) -> Iterable[Mapping[str, Any]]:
        """Each sample's output, from what `_launch` returned, which is now on the host."""

    def __call__(self, samples: Sequence[Sample]) -> list[Mapping[str, Any]]:
        if not samples:
            return []
        prepared = [sample.prepared or self.prepare_sample(sample) for sample in samples]
        groups = defaultdict(list)
        for i, tensors in enumerate(prepared):
            groups[*((name, tensor.shape) for name, tensor in tensors.items())].append(i)
        batches = [[samples[i] for i in group] for group in groups.values()]
        outputs: dict[int, Mapping[str, Any]] = {}
        with self._torch.inference_mode():
            # A module may write into the same buffer for the next group.
            download, launched = Download(copy_all=len(groups) > 1), []
            with self._precision.running() as peaks:
                for group, batch in zip(groups.values(), batches, strict=True):
                    found = self._launch(self._stacked([prepared[i] for i in group]), batch)
                    launched.append(map_tensors(download.start, found))
            peaks = map_tensors(download.start, peaks)
            download.wait()
            self._precision.check(peaks)
            for group, found, batch in zip(groups.values(), launched, batches, strict=True):
                outputs.update(zip(group, self._finish(found, batch), strict=True))
        return [outputs[i] for i in range(len(samples))]

    def _stacked(self, prepared: list[Inputs]) -> Inputs:
        return {name: stacked_on(self._device, [p[name] for p in prepared]) for name in prepared[0]}


def image_of(sample: Sample) -> Image:
    if sample.image is None:
        raise InputError(
            f"The sample {sample.id!r} has no image ({sample.path or 'no file'}), and this "
            "predictor needs one. Check the suite's `images`."
        )
    return sample.image


def size_of(sample: Sample) -> tuple[int, int]:
    height, width, _ = image_of(sample).shape
    return height, width


def _usable(torch: Any, name: str) -> Any:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"device is {name!r}. Give auto, cpu, cuda or mps.") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        cause = "finds no usable GPU" if torch.version.cuda else "is built without CUDA"
        raise InputError(
            f"The device is {name}, but torch {torch.__version__} {cause}. "
            "Install a torch that fits this machine's driver, or set device=cpu."
        )
    return device

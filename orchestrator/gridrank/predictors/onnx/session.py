"""Run an ONNX graph on the device that was asked for, whatever batch size it was exported with."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.devices import cuda_index
from gridrank.errors import InputError, some
from gridrank.models.onnx_file import OnnxFile
from gridrank.predictors.outputs import Size
from gridrank.predictors.quiet import import_onnxruntime

Array = NDArray[Any]
Outputs = Mapping[str, Array]
"""One sample's outputs by name, in the graph's order."""

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_MASK = "pixel_mask"
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class Session:
    """A graph with one input for the sample. `axes` are one sample's, with None for a free one."""

    def __init__(self, file: OnnxFile, device: str, wants_images: bool) -> None:
        self._path, self._session = file.path, _open(file, device)
        inputs = {given.name: given for given in self._session.get_inputs()}
        self._mask = inputs.pop(_MASK, None)
        if len(inputs) != 1:
            raise InputError(
                f"{file.path}: has the inputs {some(inputs)}, and gridrank has only the sample to "
                "give. Export it with one input, or run it in a predictor of your own."
            )
        [self._input] = inputs.values()
        self.dtype, shape = _dtype(self._input), _shape(self._input)
        self._is_batched = not (wants_images and len(shape) == 3)  # torchvision takes a list
        self._batch = shape[0] if self._is_batched and shape else 1
        self.axes = shape[self._is_batched :]
        self.takes_images = len(self.axes) == 3
        self.channels_last = self.axes[-1:] in ([1], [3]) and self.axes[0] not in (1, 3)

    @property
    def channels(self) -> int:
        return self.axes[-1 if self.channels_last else 0] or 3

    @property
    def size(self) -> Size | None:
        """The height and width of its images, if the export has fixed them."""
        height, width = self.axes[:2] if self.channels_last else self.axes[1:]
        return (height, width) if height and width else None

    def run(self, inputs: Sequence[Array], one_by_one: bool = False) -> list[Outputs]:
        """Only inputs of one shape share a batch. `one_by_one` leaves the outputs' axes as is."""
        if one_by_one or not self._is_batched:
            return [self._run([given]) for given in inputs]
        groups, rows = defaultdict(list), {}
        for i, given in enumerate(inputs):
            groups[given.shape].append(i)
        for group in groups.values():
            step = self._batch or len(group)
            for part in (group[start : start + step] for start in range(0, len(group), step)):
                outputs = self._run([inputs[i] for i in part])
                if odd := [name for name, value in outputs.items() if value.shape[:1] != (step,)]:
                    raise InputError(
                        f"{self._path}: for a batch of {step}, the output {odd[0]!r} has the shape "
                        f"{outputs[odd[0]].shape}. Export it with one row for each sample."
                    )
                for row, i in enumerate(part):
                    rows[i] = {name: value[row] for name, value in outputs.items()}
        return [rows[i] for i in range(len(inputs))]

    def _run(self, inputs: list[Array]) -> Outputs:
        shape, axes = inputs[0].shape, self.axes
        fits = len(shape) == len(axes) and all(
            axis in (None, side) for axis, side in zip(axes, shape, strict=True)
        )
        if not fits:
            raise InputError(
                f"{self._path}: takes samples of the shape {tuple(a or 'any' for a in axes)}, and "
                f"would get {shape}. Check the predictor's `size`, `crop` or `preprocess`."
            )
        # A fixed batch is filled up with copies.
        batch = np.stack(inputs + inputs[-1:] * ((self._batch or 0) - len(inputs)))
        feed = {self._input.name: (batch if self._is_batched else batch[0]).astype(self.dtype)}
        if self._mask:  # nothing is padded
            sides = zip(_shape(self._mask), (len(batch), *shape[-2:]), strict=True)
            feed[_MASK] = np.ones([fixed or side for fixed, side in sides], _dtype(self._mask))
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, map(_widened, self._session.run(names, feed)), strict=True))


def _widened(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _shape(argument: Any) -> list[int | None]:
    return [side if isinstance(side, int) and side > 0 else None for side in argument.shape]


def _dtype(argument: Any) -> np.dtype[Any]:
    name = _TYPES.get(argument.type, argument.type.removeprefix("tensor(").removesuffix(")"))
    try:
        return np.dtype(name)
    except TypeError as error:
        raise InputError(
            f"The model's input {argument.name!r} is a {argument.type}. Export it with float32."
        ) from error


def _open(file: OnnxFile, device: str) -> Any:
    runtime = import_onnxruntime()
    for path in file.data_files:
        if not path.is_file():
            raise InputError(f"{file.path}: keeps its weights in {path}, which is missing.")
        # The runtime reads it unseen. Opened here, it joins the files that predictions depend on.
        path.open("rb").close()
    options = runtime.SessionOptions()
    # By default it takes every core of the machine, whatever the worker was granted.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    provider, settings = _provider(runtime, device)
    try:
        session = runtime.InferenceSession(str(file.path), options, [provider], [settings])
    except MemoryError:
        raise
    except Exception as error:  # the runtime's errors have no base of their own
        raise InputError(
            f"{file.path}: onnxruntime {runtime.__version__} cannot load it "
            f"({str(error).strip()[:400]}). Export it again, or upgrade onnxruntime."
        ) from error
    if provider not in session.get_providers():
        raise InputError(
            f"The device is {device}, but onnxruntime could not start {provider}, and would have "
            "used the CPU. Install the CUDA and cuDNN that it names in the log, or set device=cpu."
        )
    session.disable_fallback()
    return session


def _provider(runtime: Any, device: str) -> tuple[str, dict[str, Any]]:
    if device == "cpu":
        return _CPU, {}
    if (index := cuda_index(device)) is None:
        raise InputError(f"device is {device!r}. For an ONNX model, give auto, cpu or cuda.")
    if _CUDA not in runtime.get_available_providers():
        raise InputError(
            f"The device is {device}, but onnxruntime {runtime.__version__} is built without CUDA. "
            "Set device=cpu, or run: pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )
    return _CUDA, {"device_id": index, "use_tf32": 0}  # float32 proper, as for torch's models

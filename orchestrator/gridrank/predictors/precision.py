"""Run a torch model in float32 proper, or with its heavy parts in 16 bits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Literal

from gridrank.errors import InputError
from gridrank.models.predictor import SuiteInfo
from gridrank.transfers import Tensor, map_tensors

PrecisionName = Literal["float32", "float16", "bfloat16"]

_SCORES = ("class_scores", "pixel_scores", "segments")
_FEATURE_PARTS = ("backbone", "encoder")
_SOFTMAX_TOLERANCE = 1e-4


class Precision:
    """A row's `precision`. Weights stay in float32, and autocast chooses each operation's type."""

    def __init__(self, torch: Any, device: Any, name: PrecisionName) -> None:
        self._torch, self._device, self._name = torch, device, name
        self._dtype, self._is_full = getattr(torch, name), name == "float32"
        self._peaks: list[Tensor] = []
        self.softmax_tolerance = max(_SOFTMAX_TOLERANCE, torch.finfo(self._dtype).eps)
        """How far from one the sum of a softmax may be."""

    def applied_to(self, model: Any, suite: SuiteInfo) -> Any:
        """What to call in place of the model.

        Near 1,000 pixels, bfloat16 counts in steps of 4. So a model that gives coordinates has
        only its features made in 16 bits, and gets those back in float32.
        """
        if self._is_full:
            return model
        if suite.model_output in _SCORES or suite.task == "beam":
            return self._lowered(model, widen=False)
        if not (parts := list(_feature_parts(model))):
            raise InputError(
                f"predictor.precision is {self._name}. For the task {suite.task} that applies only "
                "to submodules named `backbone` or `encoder`, so that coordinates stay in float32, "
                f"and {type(model).__name__} has none. Name one so, or drop `precision`."
            )
        for part in parts:
            part.forward = self._lowered(part.forward, widen=True)
        return model

    @contextmanager
    def running(self) -> Iterator[list[Tensor]]:
        """Around a batch. It gives a list that fills with what `check` needs."""
        self._peaks = []
        with without_tf32(self._torch) if self._device.type == "cuda" else nullcontext():
            yield self._peaks

    def check(self, peaks: Sequence[Tensor]) -> None:
        """An argmax or a score threshold would turn an overflow into a plausible result."""
        if not peaks and not self._is_full:
            raise InputError(
                f"predictor.precision is {self._name}, and nothing ran in it. The module must call "
                "its `backbone` or `encoder` itself, from Python, and get tensors back."
            )
        if not all(peak < float("inf") for peak in peaks):
            wider = "bfloat16 or float32" if self._name == "float16" else "float32"
            raise InputError(
                f"In {self._name} the model gives NaN or infinity. Set predictor.precision to "
                f"{wider}, unless the model has diverged."
            )

    def _lowered(self, forward: Callable[..., Any], widen: bool) -> Callable[..., Any]:
        def noted(tensor: Tensor) -> Tensor:
            if not tensor.is_floating_point() or not tensor.numel():
                return tensor
            self._peaks.append(tensor.amax())  # NaN if any is; minus infinity may mask a class
            return tensor.float() if widen and tensor.dtype == self._dtype else tensor

        def lowered(*arguments: Any, **named: Any) -> Any:
            with self._torch.autocast(self._device.type, self._dtype):
                if not self._torch.is_autocast_enabled(self._device.type):  # torch only warns
                    raise InputError(
                        f"torch {self._torch.__version__} cannot run {self._name} on "
                        f"{self._device.type}. Choose another predictor.precision."
                    )
                output = forward(*arguments, **named)
            return map_tensors(noted, output)

        return lowered


def _feature_parts(module: Any) -> Iterator[Any]:
    """The outermost submodules that make features."""
    for name, child in module.named_children():
        yield from [child] if name in _FEATURE_PARTS else _feature_parts(child)


@contextmanager
def without_tf32(torch: Any) -> Iterator[None]:
    """By default NVIDIA's GPUs round a convolution's float32 inputs to 10 bits.

    The switches are put back, since a predictor of the user's may be next in this process.
    """
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    switches: list[tuple[Any, str, Any]] = [(s, "allow_tf32", False) for s in (matmul, cudnn)]
    if hasattr(torch.backends, "fp32_precision"):  # since torch 2.9, and both sets must agree
        switches += [(s, "fp32_precision", "ieee") for s in (matmul, cudnn.conv, cudnn.rnn)]
    saved = []
    for owner, name, _ in switches:
        with suppress(RuntimeError):  # an old switch cannot be read if only a new one was set
            saved.append((owner, name, getattr(owner, name)))
    try:
        for switch in switches:
            setattr(*switch)
        yield
    finally:
        for switch in saved:
            setattr(*switch)

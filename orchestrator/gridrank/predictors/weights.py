"""Load a state dict into a module, however a training script has wrapped it."""

import argparse
import pickle
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridrank.errors import InputError, count, import_extra, log, some, suggest

# What DataParallel, torch.compile and averaged models put into keys.
_WRAPPERS = {"module", "_orig_mod"}
_EMA = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin")


def load_weights(module: Any, checkpoint: Path, entry: str | None) -> None:
    """`entry` says where in the file the weights are, if it holds several sets."""
    saved = dict(_flattened(_read(checkpoint)))
    state = module.state_dict()
    keys = {_unwrapped(key): key for key in state}
    prefix = _locate(saved, keys, entry, checkpoint)
    found = {key.removeprefix(prefix): v for key, v in saved.items() if key.startswith(prefix)}
    try:
        renamed = {keys.get(key, key): value for key, value in found.items()}
        missing, unused = module.load_state_dict(renamed, strict=False)
    except RuntimeError as error:
        cause = [*str(error).splitlines()[1:], str(error)][0].strip()
        raise InputError(
            f"{checkpoint}: does not fit the module: {cause} Check `predictor.module`."
        ) from error
    # Of weights that are tied to each other, safetensors keeps one.
    loaded = {_memory(value) for key, value in state.items() if key not in missing} - {None}
    if missing := [key for key in missing if _memory(state.get(key)) not in loaded]:
        raise InputError(
            f"{checkpoint}: has no weights for {some(missing)}, which would stay random. It holds "
            f"{some(saved, 3) or 'no tensor'}. Check that `predictor.module` builds the same model."
        )
    if unused := [key for key in unused if key != "n_averaged"]:
        log.warning(
            f"{checkpoint.name}: the module has no use for {count(len(unused), 'tensor')}: "
            f"{some(unused)}. Check `predictor.module`, unless they serve only in training."
        )


def _read(checkpoint: Path) -> Any:
    import torch

    if checkpoint.is_dir():
        files = sorted(path for path in checkpoint.iterdir() if path.suffix in _SUFFIXES)
        if len(files := [f for f in files if f.suffix == ".safetensors"] or files) != 1:
            held = some([file.name for file in files]) or "no file of weights"
            raise InputError(f"{checkpoint}: holds {held}. Name one file as the checkpoint.")
        checkpoint = files[0]
    try:
        if checkpoint.suffix == ".safetensors":
            return import_extra("safetensors.torch", "torch").load_file(checkpoint)
        with torch.serialization.safe_globals(_plain_data()):
            return torch.load(checkpoint, map_location="cpu", weights_only=True)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can fail in any way
        unsafe = re.search(r"GLOBAL (\S+)", str(error))
        if unsafe and isinstance(error, pickle.UnpicklingError):
            raise InputError(
                f"{checkpoint}: holds the Python object {unsafe[1]}, and loading that could run "
                "code. Save the weights alone: torch.save(model.state_dict(), path)."
            ) from error
        raise InputError(
            f"{checkpoint}: not a state dict that torch can read ({type(error).__name__}). "
            "Check that it is whole, and was written by torch.save or safetensors."
        ) from error


def _plain_data() -> list[Any]:
    """The harmless types that scripts save beside weights, such as arguments and best scores."""
    makers = [np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]]
    types = [type(np.dtype(code)) for code in "?bBhHiIlLefd"]
    return [argparse.Namespace, np.ndarray, np.dtype, *makers, *types]


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor with its dotted path, so that nested and prefixed keys look the same."""
    if hasattr(value, "detach") or key.endswith("_extra_state"):
        yield _unwrapped(key), value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flattened(item, f"{key}.{name}" if key else str(name))


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _locate(
    saved: Mapping[str, Any], keys: Mapping[str, str], entry: str | None, checkpoint: Path
) -> str:
    """The prefix under which most of the module's keys are found."""
    hits = Counter(
        key[:start]
        for key in saved
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if key[start:] in keys
    )
    if entry is not None:
        places = [prefix.rstrip(".") for prefix, _ in hits.most_common(5)]
        wanted = f"{_unwrapped(entry)}."
        hits = Counter({prefix: n for prefix, n in hits.items() if prefix.startswith(wanted)})
        if not hits:
            raise InputError(
                f"{checkpoint}: has no weights for the module under {entry!r}. "
                f"{suggest(entry, filter(None, places))}"
            )
    most = max(hits.values(), default=0)
    best = [prefix for prefix, n in hits.items() if n == most] or [""]
    if len(best) == 1 or most < len(keys):
        return best[0]
    places = [prefix.rstrip(".") for prefix in best]
    if len(averaged := [place for place in places if _EMA.search(place)]) != 1:
        raise InputError(
            f"{checkpoint}: holds weights under {some(places)}. Choose one as `predictor.weights`."
        )
    log.warning(
        f"Of the weights under {some(places)}, {averaged[0]!r} are used. "
        "`predictor.weights` chooses."
    )
    return f"{averaged[0]}."


def _memory(tensor: Any) -> int | None:
    return tensor.data_ptr() or None if hasattr(tensor, "data_ptr") else None

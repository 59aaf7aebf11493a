"""Load a state dict into a module, however a training script has wrapped it."""

import re
from collections import Counter, OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, count, log, some, suggest
from gridrank.predictors.unpickling import StandIn, entries_of, read_checkpoint

# What DataParallel, torch.compile and averaged models put into keys.
_WRAPPERS = {"module", "_orig_mod"}
_COUNTERS = {"n_averaged", "steps"}
_EMA = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
_MMENGINE_NOTE = (
    "MMEngine keeps the EMA weights under 'state_dict', and the plain ones under 'ema_state_dict'."
)


def load_weights(module: Any, checkpoint: Path, entry: str | None, contents: Any = None) -> None:
    """`entry` says where the weights are, if there are several sets. `contents` spares a read."""
    saved = _Saved(read_checkpoint(checkpoint) if contents is None else contents)
    state = module.state_dict()
    keys = {_unwrapped(key): key for key in state}
    prefix = _locate(saved, keys, entry, checkpoint)
    found: Any = OrderedDict()
    for key, value in saved.tensors.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix)
            if (unmade := _stand_in_within(value)) is not None:
                raise InputError(
                    f"{checkpoint}: {key} holds the Python object {unmade.name}, and making that "
                    "could run code. Have `get_extra_state` return tensors and plain data."
                )
            found[keys.get(name, name)] = value
    ours = getattr(state, "_metadata", {})
    places = {name: _unwrapped(prefix + name).rstrip(".") for name in ours}
    found._metadata = {n: saved.metadata[at] for n, at in places.items() if at in saved.metadata}
    try:
        missing, unused = _load(module, found, ours)
    except (RuntimeError, ValueError) as error:
        cause = [*str(error).splitlines()[1:], str(error)][0].strip()
        raise InputError(
            f"{checkpoint}: does not fit the module: {cause} Check `predictor.module`."
        ) from error
    missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    # Of weights that are tied to each other, safetensors keeps one.
    loaded = {_memory(value) for key, value in state.items() if key not in missing} - {None}
    if missing := [key for key in missing if _memory(state.get(key)) not in loaded]:
        raise InputError(
            f"{checkpoint}: has no weights for {some(missing)}, which would stay random. It holds "
            f"{some(saved.tensors, 3) or 'no tensor'}. Check that `predictor.module` builds the "
            "same model."
        )
    if unused := [key for key in unused if key not in _COUNTERS]:
        log.warning(
            f"{checkpoint.name}: the module has no use for {count(len(unused), 'tensor')}: "
            f"{some(unused)}. Check `predictor.module`, unless they serve only in training."
        )


def _load(module: Any, weights: Any, own_metadata: Any) -> Any:
    try:
        return module.load_state_dict(weights, strict=False)
    except ValueError:
        if weights._metadata:
            raise
        # Some modules insist on a version, which safetensors and renaming keys both lose.
        weights._metadata = own_metadata
        return module.load_state_dict(weights, strict=False)


class _Saved:
    """A file's tensors by their dotted paths, so that nested and prefixed keys look the same."""

    def __init__(self, contents: Any) -> None:
        self.tensors: dict[str, Any] = {}
        self.metadata: dict[str, Any] = {}
        """What each submodule noted of itself, such as the version of its keys."""
        self._seen: set[int] = set()
        self._take(contents, "", ())
        top = entries_of(contents) or {}
        self.is_mmengines = "state_dict" in top and "ema_state_dict.steps" in self.tensors
        # Lightning's WeightAveraging also puts its weights where a model is loaded from.
        self._is_swapped = self.is_mmengines or "averaging_state" in top

    def is_averaged(self, place: str) -> bool:
        return place.split(".")[0] == "state_dict" if self._is_swapped else bool(_EMA.search(place))

    def _take(self, value: Any, key: str, parents: tuple[int, ...]) -> None:
        if hasattr(value, "detach") or key.endswith("_extra_state"):
            self.tensors[_unwrapped(key)] = value
            return
        # Lightning saves a module that was an argument a second time, as a hyper-parameter.
        if key == "hyper_parameters" or id(value) in parents or id(value) in self._seen:
            return
        if isinstance(value, StandIn):  # objects may all refer to each other
            self._seen.add(id(value))
        start = f"{key}." if key else ""
        noted = getattr(value, "_metadata", None)
        for name, facts in noted.items() if isinstance(noted, dict) else ():
            # The flag is left by an earlier load, and would keep a tensor's saved precision.
            kept = {k: v for k, v in facts.items() if k != "assign_to_params_buffers"}
            self.metadata[_unwrapped(start + name).rstrip(".")] = kept
        for name, item in (entries_of(value) or {}).items():
            self._take(item, f"{start}{name}", (*parents, id(value)))


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _locate(saved: _Saved, keys: Mapping[str, str], entry: str | None, checkpoint: Path) -> str:
    """The prefix under which most of the module's keys are found."""
    hits = Counter(
        key[:start]
        for key in saved.tensors
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if key[start:] in keys
    )
    note = f" {_MMENGINE_NOTE}" * saved.is_mmengines
    if entry is not None:
        places = [prefix.rstrip(".") for prefix, _ in hits.most_common(5)]
        wanted = f"{_unwrapped(entry)}."
        hits = Counter({prefix: n for prefix, n in hits.items() if prefix.startswith(wanted)})
        if not hits:
            raise InputError(
                f"{checkpoint}: has no weights for the module under {entry!r}. "
                f"{suggest(entry, filter(None, places))}{note}"
            )
        if note and wanted.startswith("ema_state_dict."):
            log.warning(f"`predictor.weights` names the weights without averaging.{note}")
    most = max(hits.values(), default=0)
    best = [prefix for prefix, n in hits.items() if n == most] or [""]
    if len(best) == 1 or most < len(keys):
        return best[0]
    places = [prefix.rstrip(".") for prefix in best]
    if len(averaged := list(filter(saved.is_averaged, places))) != 1:
        raise InputError(
            f"{checkpoint}: holds weights under {some(places)}. Choose one as `predictor.weights`."
        )
    log.warning(
        f"Of the weights under {some(places)}, the averaged {averaged[0]!r} are used. "
        f"`predictor.weights` chooses.{note}"
    )
    return f"{averaged[0]}."


def _memory(tensor: Any) -> int | None:
    return tensor.data_ptr() or None if hasattr(tensor, "data_ptr") else None


def _stand_in_within(value: Any) -> StandIn | None:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(_stand_in_within, items)), None)
    return value if isinstance(value, StandIn) else None

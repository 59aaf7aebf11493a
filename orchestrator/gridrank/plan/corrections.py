"""Recognise stored predictions that an earlier release got wrong.

Raising a predictor's version would discard the right ones too. So each fault has a test of
whether it can have struck, and a key moves only then. Nothing here imports torch.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridrank.digests import digest_value
from gridrank.errors import InputError
from gridrank.models import hub
from gridrank.models.predictor import BUILT_IN, TORCH_MODULE, PredictorSpec
from gridrank.plan import keys, roots, sigmoids
from gridrank.plan.changes import Change
from gridrank.readers import limits
from gridrank.readers.documents import read_json
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.schema import Basis, Dependency, Model
from gridrank.store.shards import Shards
from gridrank.tasks.family import TaskFamily

_DETECTOR = f"{BUILT_IN}TransformersDetector"
_CLASSIFIER = f"{BUILT_IN}TransformersClassifier"
_PICKLE_BYTES = 8 * limits.MIB
"""`torch.save` writes the names first, and the tensors after them."""


def _change(name: str, subject: str) -> Change:
    return Change(Dependency("library", name, "faulty"), "corrected", subject)


_SIGMOID = _change("sigmoid", "gridrank's reading of a final sigmoid")
_PADDING = _change("padding", "gridrank's reading of boxes on a padded image")
_ONE_LOGIT = _change("one logit", "gridrank's reading of a classifier's only output")
_SWAPPED_EMA = _change("ema", "gridrank's choice among MMEngine's weights")
_ROOT = _change("root", "gridrank's reading of the root category")


class Corrections:
    def __init__(self, store: Store, digests: DigestCache) -> None:
        self._store, self._digests, self._facts = store, digests, digests.facts

    def of(
        self,
        key: str,
        basis: Basis,
        checkpoint: str | None,
        predictor: PredictorSpec,
        task: TaskFamily,
    ) -> list[Change]:
        """The fault that may have struck the predictions under this key, if there is one.

        `checkpoint` is a path or a reference to the Hub, and None if it is gone.
        """
        if keys.CORRECTED in basis.keys:
            return []
        tests: dict[Change, Callable[[], bool]] = {}
        if predictor.target == _DETECTOR:
            tests[_PADDING] = lambda: self._about(checkpoint, "padding", _pads)
        if predictor.target == _CLASSIFIER and len(task.classes) == 2:
            tests[_ONE_LOGIT] = lambda: self._about(checkpoint, "one-logit", _has_one_output)
        if predictor.target == TORCH_MODULE and predictor.settings.get("weights") is None:
            tests[_SWAPPED_EMA] = lambda: self._about(checkpoint, "swapped-ema", _has_swapped_ema)
        if predictor.target == TORCH_MODULE and task.name in ("classification", "semantic"):
            tests[_SIGMOID] = lambda: self._took_sigmoid_for_logits(key, predictor, task)
        if roots.may_have_struck(predictor, task):
            tests[_ROOT] = lambda: self._misread_root(key, task)
        for change, has_struck in tests.items():
            # The evidence may have been cleaned away since the predictions were made again.
            corrected = keys.key_after(key, [(change.dependency.name, change.digest)])
            if self._store.basis(corrected) or has_struck():
                return [change]
        return []

    def _about(self, checkpoint: str | None, kind: str, test: Callable[[str], bool]) -> bool:
        with suppress(InputError, OSError):  # if it cannot be read, neither can it run again
            if checkpoint:
                is_pinned = checkpoint.startswith(hub.SCHEME)
                name = checkpoint if is_pinned else self._digests.content(Path(checkpoint))
                return bool(self._facts.about(name, kind, lambda: "yes" * test(checkpoint)))
        return False

    def _misread_root(self, key: str, task: TaskFamily) -> bool:
        return self._about_rows(key, "root", key, lambda paths: roots.misread(paths, task))

    def _took_sigmoid_for_logits(
        self, key: str, predictor: PredictorSpec, task: TaskFamily
    ) -> bool:
        suspicion = sigmoids.Suspicion(predictor, task)
        if not suspicion.is_possible:
            return False
        return self._about_rows(key, "sigmoid", suspicion.terms, suspicion.fits)

    def _about_rows(
        self, key: str, kind: str, terms: object, test: Callable[[list[Path]], bool]
    ) -> bool:
        """Test the stored rows. A bundle's answer is remembered for as long as `terms` hold."""
        if bundle := self._store.bundle(key):
            path = self._store.layout.bundle(bundle.sha256)
            about = digest_value(bundle.sha256, terms)
            return bool(self._facts.about(about, kind, lambda: "yes" * test([path])))
        return test([shard.path for shard in Shards(self._store.layout, key).sound()])


def pinned_reference(model: Model) -> str | None:
    """That of a model from the Hub. Its key has the commit, and its origin the name's capitals."""
    origin = next((name for name in model.origins if name.startswith(hub.SCHEME)), None)
    if origin is None:
        return None
    repo = re.split("[@:]", origin.removeprefix(hub.SCHEME))[0]
    return f"{hub.SCHEME}{repo}@{model.content.partition('@')[2]}"


def _pads(checkpoint: str) -> bool:
    try:
        saved = _settings_in(checkpoint, "preprocessor_config.json")
    except InputError:
        saved = _settings_in(checkpoint, "processor_config.json").get("image_processor", {})
    pads = saved.get("do_pad", True) and saved.get("pad_size") not in (None, saved.get("size"))
    return bool(pads) and saved.get("do_convert_annotations") is not False


def _has_one_output(checkpoint: str) -> bool:
    saved = _settings_in(checkpoint, "config.json")
    return 1 in (len(saved.get("id2label") or ()), saved.get("num_classes"))  # the latter is timm's


def _settings_in(checkpoint: str, name: str) -> dict[str, Any]:
    path = Path(checkpoint, name)
    if checkpoint.startswith(hub.SCHEME):
        path = hub.fetch(hub.pin(checkpoint + "/" * (not checkpoint.endswith(":")) + name)[0])
    saved = read_json(path, limits.CONFIG_BYTES)
    return saved if isinstance(saved, dict) else {}


def _has_swapped_ema(checkpoint: str) -> bool:
    """Whether its pickle has the names that MMEngine's EMA hook adds, each after its length."""
    path = Path(checkpoint)
    for file in filter(Path.is_file, path.iterdir() if path.is_dir() else [path]):
        with file.open("rb") as stream:
            start = stream.read(_PICKLE_BYTES)
        if b"\x0e\0\0\0ema_state_dict" in start and b"\x05\0\0\0steps" in start:
            return True
    return False

"""Load a folder that transformers' `save_pretrained` wrote, and run none of its code."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, import_extra, some
from gridrank.readers import limits
from gridrank.readers.documents import read_json

EXTRA = "transformers"
_AS_DATA = {"local_files_only": True, "trust_remote_code": False}


def load(folder: Path, auto_models: Sequence[str]) -> tuple[Any, Any]:
    """The model and its image processor, from the folder alone.

    The first of transformers' `auto_models` that knows this kind of model loads it.
    """
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{folder}: has no config.json. Name a folder that `save_pretrained` wrote, or use "
            "gridrank.predictors.TorchModule for a bare state dict."
        )
    transformers = import_extra("transformers", EXTRA)
    transformers.logging.disable_progress_bar()
    auto_model = auto_models[0]
    try:
        config = _config(transformers, folder)
        knowing = (name for name in auto_models if type(config) in _kinds(transformers, name))
        auto_model = next(knowing, auto_model)
        if config.model_type == "oneformer":  # its processor would also download a file
            raise InputError(f"{folder}: OneFormer needs a prompt. Write a predictor of your own.")
        model, loaded = getattr(transformers, auto_model).from_pretrained(
            folder,
            config=config,
            dtype="float32",
            output_loading_info=True,
            **_AS_DATA,
        )
        # Pillow's resizing is what the published scores were measured with.
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, backend="pil", **_AS_DATA
        )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each weight format has errors of its own
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{folder}: needs code of its own, which gridrank never runs from a checkpoint. "
                "If you trust it, load it in a predictor of your own."
            ) from error
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{folder}: {auto_model} cannot load it ({cause}). Check that it is a model of that "
            "kind, saved with its weights and its image processor."
        ) from error
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(
            f"{folder}: has no weights for {some(missing)}, which would stay random. "
            "Give a checkpoint that was trained for this task."
        )
    return model, processor


def _kinds(transformers: Any, auto_model: str) -> Any:
    """`AutoModelForObjectDetection` has its configs in `MODEL_FOR_OBJECT_DETECTION_MAPPING`."""
    words = re.findall("[A-Z][a-z]+", auto_model.removeprefix("Auto"))
    return getattr(transformers, "_".join([*words, "mapping"]).upper())


def _config(transformers: Any, folder: Path) -> Any:
    """The model's config, with any timm backbone spelt out so that it is not sought on the Hub."""
    saved = read_json(folder / "config.json", limits.CONFIG_BYTES)
    named = saved.get("use_timm_backbone") and saved.get("backbone_kwargs")
    if not named or saved.get("backbone_config"):
        return transformers.AutoConfig.from_pretrained(folder, **_AS_DATA)
    name, settings = saved.pop("backbone"), saved.pop("backbone_kwargs")
    backbone = transformers.TimmBackboneConfig(backbone=name, **settings)
    return transformers.AutoConfig.for_model(**saved | {"backbone_config": backbone})

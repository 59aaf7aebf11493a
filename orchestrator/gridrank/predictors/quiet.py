"""Import the frameworks that report to their makers, with that switched off."""

import importlib
import os
import tempfile
from types import ModuleType
from unittest import mock

from gridrank.errors import InputError, import_extra
from gridrank.samples.opencv import import_opencv
from gridrank.usercode.audit import users_code

_OLDEST_ULTRALYTICS = (8, 4, 190)


def import_onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it stays, since the runtime may read it late
    runtime = import_extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    return runtime


def import_ultralytics() -> ModuleType:
    """Ultralytics reads its switches as it loads, and writes a settings file. It gets a new one."""
    import PIL.Image

    import_opencv("ultralytics")
    switches = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    with (
        users_code(False),
        tempfile.TemporaryDirectory() as settings,
        mock.patch.dict(os.environ, switches, YOLO_CONFIG_DIR=settings),
        # Its own `Image.open` answers a damaged image by installing a package.
        mock.patch.object(PIL.Image, "open", PIL.Image.open),
    ):
        ultralytics = import_extra("ultralytics", "ultralytics")
        if tuple(map(int, ultralytics.__version__.split(".")[:3])) < _OLDEST_ULTRALYTICS:
            raise InputError(
                f"Ultralytics {ultralytics.__version__} is too old, though its checkpoints will "
                "load. Run: pip install 'gridrank[ultralytics]'"
            )
        importlib.import_module("ultralytics.models")
    return ultralytics

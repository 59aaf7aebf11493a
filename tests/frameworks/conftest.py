"""Ultralytics and ONNX Runtime report to their makers, so these run where that leads nowhere."""

import psutil
import pytest

from support import unavailable


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if any(found.isup for name, found in psutil.net_if_stats().items() if name != "lo"):
        unavailable("imports a library that calls home, so run it with `make test-frameworks`")

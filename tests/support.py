"""Helpers that tests of several areas use."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
GRIDRANK = [sys.executable, "-m", "gridrank"]


def unavailable(reason):
    """Skip for want of data or software. CI provides all of it, so there this is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            unavailable(f"needs {module}")


def gridrank(*arguments, code=0, cwd=None, env=None, timeout=600):
    """Run the command as a user would. It must exit with `code`, and never with a traceback."""
    done = subprocess.run(
        [*GRIDRANK, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=timeout,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done

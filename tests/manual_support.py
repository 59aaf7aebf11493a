"""Helpers for the tests that run the manual's examples as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT


def page(name):
    """The text of a page, named as in `page("guides/gate")`."""
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(name, language):
    """A page's fenced examples in one language, in their order."""
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def shell(script, folder, code=0):
    """Run commands until one fails, with this environment's `gridrank` and `python`."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done

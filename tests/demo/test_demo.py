"""The demo, as a user meets it after installing the package."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT, need, unavailable
from support import gridrank as command


def test_the_demo_does_not_write_over_a_users_folder(tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "is in use" in command("demo", tmp_path, code=2).stderr


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        need("build")
        build = [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        (target,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        unavailable("needs a git checkout")
    # The libraries come from this environment, which saves downloading them; gridrank does not.
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", target]
    subprocess.run(install, check=True, capture_output=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert {path.name for path in site.iterdir() if (path / "__init__.py").exists()} == {
        "gridrank",
        "gridrank_kernels",
    }

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    demo = [python.with_name("gridrank"), "demo", "my demo"]
    done = subprocess.run(demo, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stderr
    board = json.loads((tmp_path / "my demo/results/leaderboards/weather@1.json").read_text())
    weakest = {group["label"]: group["worst"]["condition"] for group in board["groups"]}
    assert (weakest["night_vision"], weakest["defogger"], weakest["sensitive"]) == (
        "fog",
        "night",
        "rain",
    )

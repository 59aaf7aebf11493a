"""The package as users get it: its public names, its installation, and its demo."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
import sysconfig
import venv

import pytest

import gridrank
from gridrank.config import schema
from support import ROOT, need, unavailable
from support import gridrank as command


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def test_the_public_names_are_these():
    """Once released, a name may be added here, and never removed."""
    assert gridrank.__all__ == [
        *("CellsFailedError", "GridrankError", "InputError", "Leaderboard", "LeaderboardRow"),
        *("Metric", "PredictionBundle", "PredictionSchemaError", "PredictionWriter", "RowError"),
        *("RunManifest", "Sample", "Submission", "SubmissionValidator", "TableFamily"),
        *("TaskFamily", "TaskOptions", "__version__", "evaluate", "leaderboard", "run"),
    ]
    assert all(getattr(gridrank, name) for name in gridrank.__all__)
    assert parameters(gridrank.run) == ["grid", "overrides"]
    assert parameters(gridrank.leaderboard) == ["store", "suite", "metric", "rank_by", "show_all"]
    assert parameters(gridrank.Submission.score) == ["grid", "overrides"]
    assert parameters(gridrank.Sample) == ["id", "path", "image", "fields", "prepared"]


def test_the_config_keys_are_these():
    def keys(*records):
        return " ".join(sorted({f.name for record in records for f in dataclasses.fields(record)}))

    assert keys(schema.GridConfig) == (
        "batch_size checkpoints device executor limit predictor resamples settle_seconds "
        "shard_size store suites vars"
    )
    assert keys(schema.SuiteConfig) == (
        "aggregation baseline condition_axis corruptions file ground_truth group_axis headline "
        "held_out images manifest metrics options predictions resources severities splits task "
        "transforms"
    )
    assert keys(*schema.EXECUTORS) == (
        "address fan_in grace_seconds name nodes poll_seconds predict retries score "
        "stop_after warning_seconds workers"
    )
    assert keys(schema.Resources) == (
        "account array_parallelism constraint cpus gpus gres memory partition qos "
        "samples_per_task sbatch setup time"
    )


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import gridrank.__main__"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "leaderboard" in done.stdout
    assert not {"numpy", "pyarrow", "numba", "hydra", "rich", "ray", "torch"} & {
        *done.stdout.split()
    }


def test_the_demo_does_not_write_over_a_users_folder(tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "is in use" in command("demo", tmp_path, code=2).stderr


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
    weakest = {entry["label"]: entry["summary"]["worst"]["condition"] for entry in board["entries"]}
    assert (weakest["night_vision"], weakest["defogger"], weakest["sensitive"]) == (
        "fog",
        "night",
        "rain",
    )

"""The manual's examples run, and its references are complete."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import gridrank
from gridrank.cli import _COMMANDS
from gridrank.config import schema
from gridrank.config.compose import load_grid
from gridrank.rank.fixes import FIXES
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_first_grid_and_then_pinning_it(tmp_path):
    done = shell("".join(blocks("first-grid", "sh")), tmp_path)
    assert "6 cells: 5 stored, 1 to run" in done.stderr
    assert "plain min_score=0.3" in done.stdout
    demo = tmp_path / "demo"
    explained = shell(blocks("explain", "sh")[0], demo).stdout
    assert blocks("explain", "text")[0] in explained
    assert yaml.safe_load(blocks("first-grid", "yaml")[0]) == yaml.safe_load(
        (demo / "grid.yaml").read_text()
    )
    (demo / "example.py").write_text(blocks("first-grid", "python")[0])
    assert shell("python example.py", demo).stdout.count("'condition'") == 7
    assert "weather@1 is valid" in shell(blocks("suites", "sh")[0], demo).stdout

    overrides = [f"vars.demo={demo}", f"store={tmp_path}/store", "limit=2"]
    assert gridrank.run(ROOT / "configs/clusters/grid.yaml", overrides) > 0


def test_recording_scores(tmp_path):
    (tmp_path / "road.json").write_text(blocks("suites", "json")[0])
    (tmp_path / "scores.csv").write_text(blocks("suites", "csv")[0])
    assert shell(blocks("suites", "sh")[1], tmp_path).stdout == "published_net: eligible\n"


def test_a_submission_and_its_audit(tmp_path):
    (tmp_path / "team_a").mkdir()
    (tmp_path / "grid.yaml").write_text(blocks("submissions", "yaml")[0])
    (tmp_path / "team_a/submission.json").write_text(blocks("submissions", "json")[0])
    (tmp_path / "aoa.csv").write_text("scene_id,azimuth_deg,site\n1,359,roof\n")
    pq.write_table(
        pa.table({"scene_id": ["1"], "azimuth_deg": [1.0]}), tmp_path / "team_a/aoa.parquet"
    )
    said = shell("".join(blocks("submissions", "sh")), tmp_path).stdout
    assert "eligible, mean_error_deg 2.000, rank 1" in said
    assert "No drift" in said


def test_the_cluster_profile_composes(tmp_path):
    profile, grid = blocks("slurm", "yaml")
    (tmp_path / "executor").mkdir()
    (tmp_path / "executor/my_slurm.yaml").write_text(profile)
    (tmp_path / "grid.yaml").write_text(grid)
    config = load_grid(tmp_path / "grid.yaml", ["executor=my_slurm"]).config
    asked = config.executor.predict.overridden_by(config.suites["cityscapes"].resources.predict)
    assert (config.executor.name, asked.partition, asked.memory) == ("slurm", "gpu", "64G")


def test_every_reason_key_command_and_name_is_documented():
    records = [schema.GridConfig, schema.SuiteConfig, schema.Resources, *schema.EXECUTORS]
    records += [schema.ModelConfig, schema.SelectConfig, schema.RaceConfig]
    wanted = {
        "unranked": [f"`{code}`" for code in FIXES],
        "config": [f"`{f.name}`" for record in records for f in dataclasses.fields(record)],
        "commands": [f"`gridrank {name}" for name in _COMMANDS]
        + [f"`{name}" for name in gridrank.__all__ if name != "__version__"],
    }
    assert [
        word for name, words in wanted.items() for word in words if word not in page(name)
    ] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    assert path.name == "README.md" or f"docs/{path.name}" in PAGES[0].read_text()
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", path.read_text()):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], link

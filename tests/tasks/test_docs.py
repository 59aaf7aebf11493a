"""Run the examples of the pages on new tasks and on bundles as they are printed."""

import json
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib

import pytest

from family_cases import FAMILIES, make_case, scores
from gridrank.tasks.registry import open_task
from support import ROOT, gridrank


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The page's files, with the metadata that installing its package would leave."""
    for name, code in re.findall(
        r"^`([\w.]+)`.*\n\n```\w+\n((?s:.*?))```", page("new-task.md"), re.M
    ):
        (tmp_path / name).write_text(code)
    declared = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    (info := tmp_path / "crowd_count-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {declared['name']}\nVersion: {declared['version']}\n")
    ((group, points),) = declared["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    subprocess.run([sys.executable, "predict.py"], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.long
def test_a_family_from_another_package_is_scored_and_ranked(project):
    assert len((project / "crowd_count.py").read_text().splitlines()) <= 30
    task = open_task("count", project / "truth.csv", {"tolerance": 10})
    found = scores(task, project / "counter.parquet")
    assert found == {"mean_error": (1 + 0 + 20 + 10) / 4, "close_enough": 3 / 4}
    gridrank("run", "grid.yaml", cwd=project)
    (entry,) = json.loads(gridrank("leaderboard", "--emit", "json", cwd=project).stdout)["entries"]
    assert entry["conditions"] == {"street": 0.5, "stadium": 15}
    assert entry["summary"]["worst"]["condition"] == "stadium"


@pytest.mark.long
def test_a_family_from_another_package_joins_explanations(project):
    def worst():
        found = json.loads(gridrank("explain", "counter", "--emit", "json", cwd=project).stdout)
        return [(sample["id"], sample["scores"]) for sample in found["samples"]]

    gridrank("run", "grid.yaml", cwd=project)
    assert [(name, scores["mean_error"]) for name, scores in worst()] == [("c", 20), ("d", 10)]
    (method,) = re.findall(r"```python\n(def diagnose.*?)```", page("new-task.md"), re.S)
    with (project / "crowd_count.py").open("a") as file:
        file.write(textwrap.indent(method, "    "))
    assert worst() == [("c", {"true": 120, "counted": 100}), ("d", {"true": 200, "counted": 190})]


def test_the_examples_of_writing_and_validating_agree(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.csv").write_text("scene_id,azimuth_deg\na,1\nb,10\nc,180\n")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page("bundles.md"), re.S):
        exec(code, names)
    assert names["bundle"] == names["writer"].bundle
    (command,) = re.findall(r"```sh\ngridrank (.*)", page("bundles.md"))
    assert gridrank(*shlex.split(command)).stdout.endswith(f"sha256 {capsys.readouterr().out}")


@pytest.mark.parametrize("name", FAMILIES)
def test_every_metric_and_option_is_documented(tmp_path, name):
    task = make_case(name, tmp_path, count=2).open()
    if name == "semantic":
        section = page("label-maps.md")
    else:
        section = page("tasks.md").split(f"\n## {name}\n")[1].split("\n## ")[0]
    words = [*(metric.key for metric in task.metric_list), *task.Options.__struct_fields__]
    assert [word for word in words if f"`{word}`" not in section] == []

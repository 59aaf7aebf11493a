"""A command runs again when its program or a file that it names changes."""

import json
import sys

import pytest

import gridrank
from dependency_support import project, write

SCRIPT = """\
import json, os, pathlib, sys
import pyarrow as pa, pyarrow.parquet as pq
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "src"))
from limits import RIGHT
options = dict(word[2:].split("=") for word in sys.argv[3:])
with open(options["log"], "a") as log:
    print("ran", file=log)
right = RIGHT - 0 - int(open(options["config"]).read())
ids = [json.loads(line)["id"] for line in open(sys.argv[1])]
p = [float((int(i[-1]) < right) == (int(i[-1]) % 2 == 0)) for i in ids]
pq.write_table(pa.table({"scene_id": ids, "p_a": p, "p_b": [1 - v for v in p]}), sys.argv[2])
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "start",
    [
        ["sh", "run.sh"],
        ["env", "PYTHONPATH={folder}", sys.executable, "-m", "predict"],
        ["sh", "-c", f'exec {sys.executable} {{folder}}/predict.py "$@"', "sh"],
    ],
    ids=["run.sh", "python -m", "sh -c"],
)
def test_a_commands_files(tmp_path, start):
    wrapper = f'exec {sys.executable} "$(dirname "$0")/predict.py" "$@"\n'
    files = {"predict.py": SCRIPT, "run.sh": wrapper, "src/limits.py": "RIGHT = 8", "../x": "0"}
    toy, log = project(tmp_path, "", files=files), tmp_path / "ran.txt"
    command = [word.replace("{folder}", str(toy.folder)) for word in start]
    command += ["{samples}", "{output}", f"--config={tmp_path}/x", f"--log={log}"]
    settings = {"command": command, "output": "rows.parquet"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    assert gridrank.run(toy.grid) == 1
    edits = [{"../x": "1"}, {"predict.py": SCRIPT.replace("- 0", "- 2")}]
    for edit, right in zip([*edits, {"src/limits.py": "RIGHT = 7"}], (7, 5, 4), strict=True):
        write(toy, edit)
        assert gridrank.run(toy.grid) == right / 8
    gridrank.run(toy.grid)
    assert log.read_text() == "ran\n" * 4


def scores_of(accuracy):
    results = {name: {"overall": {"accuracy": accuracy}} for name in ("day", "night")}
    return json.dumps({"results": results, "sampleCounts": dict.fromkeys(results, 8)})


def test_an_evaluators_files_and_a_relative_option(tmp_path):
    toy = project(tmp_path, "", files={"score.sh": 'cp "${1#*=}" "$2"\n'})
    command = ["sh", "score.sh", "--scores=scores.json", "{output}"]
    toy.suite["metrics"] = ["accuracy"]
    settings = {"command": command, "returns": "scores"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    for value in (0.25, 0.5):
        write(toy, {"scores.json": scores_of(value)})
        assert gridrank.run(toy.grid) == value


def test_a_tool_on_the_path_with_a_folder_of_configs(tmp_path, monkeypatch):
    tool = '#!/bin/sh\n[ "$1" = --config-name=a.yaml ] && cp "${2#*=}/scores.yaml" "$3"\n'
    toy = project(tmp_path, "", files={"../bin/tool": tool, "a.yaml": ""})
    (tmp_path / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    command = ["tool", "--config-name=a.yaml", "--config-dir=conf/", "{output}"]
    toy.suite["metrics"] = ["accuracy"]
    settings = {"command": command, "returns": "scores"}
    toy.configure(predictor={"_target_": "gridrank.predictors.Command"} | settings)
    for value in (0.25, 0.5):
        write(toy, {"conf/scores.yaml": scores_of(value), "conf/other.json": scores_of(1)})
        assert gridrank.run(toy.grid) == value
    write(toy, {"../bin/tool": tool.replace("scores.yaml", "other.json")})
    assert gridrank.run(toy.grid) == 1

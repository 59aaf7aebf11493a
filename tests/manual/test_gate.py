"""The guide's gate on a new checkpoint runs as it is printed. Exports are in tests/frameworks."""

import shutil

import pytest

from gridrank.demo import write_demo
from manual_support import blocks, shell

GUIDE = "guides/gate"


def project(folder):
    write_demo(folder)
    (folder / "truth.json").rename(folder / "val.json")
    (folder / "images").rename(folder / "val")
    (folder / "weights").mkdir()
    (folder / "gate.yaml").write_text(blocks(GUIDE, "yaml")[0])


def place(folder, name, checkpoint):
    shutil.copy(folder / f"checkpoints/{checkpoint}.json", folder / f"weights/{name}.pt")


@pytest.mark.long
def test_a_regression_fails_and_the_next_candidate_passes(tmp_path):
    project(tmp_path)
    script, (failed, passed) = blocks(GUIDE, "sh")[0], blocks(GUIDE, "text")

    place(tmp_path, "released", "all_weather/seed_0")
    place(tmp_path, "candidate", "sensitive/seed_0")
    printed = shell(script, tmp_path, code=1).stdout
    for part in failed.split("...\n"):
        assert part in printed

    place(tmp_path, "candidate", "all_weather/seed_2")
    done = shell(script, tmp_path)
    assert done.stdout.endswith(passed)
    assert "1 stored, 1 to run" in done.stderr

    shell(script.splitlines()[-1].replace("candidate", "candidat"), tmp_path, code=2)


@pytest.mark.long
def test_an_earlier_candidate_never_answers_for_a_copy_of_the_release(tmp_path):
    project(tmp_path)
    script = blocks(GUIDE, "sh")[0]
    place(tmp_path, "released", "all_weather/seed_0")
    place(tmp_path, "candidate", "sensitive/seed_0")
    shell(script, tmp_path, code=1)
    place(tmp_path, "candidate", "all_weather/seed_0")
    assert (
        "'candidate' now has the same bytes as 'released'" in shell(script, tmp_path, code=2).stderr
    )

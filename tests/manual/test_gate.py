"""The guide's gate on a new checkpoint runs as it is printed. Exports are in tests/frameworks."""

import shutil

from gridrank.demo import write_demo
from manual_support import blocks, shell

GUIDE = "guides/gate"


def test_a_regression_fails_and_the_next_candidate_passes(tmp_path):
    def place(name, checkpoint):
        shutil.copy(tmp_path / f"checkpoints/{checkpoint}.json", tmp_path / f"weights/{name}.pt")

    write_demo(tmp_path)
    (tmp_path / "truth.json").rename(tmp_path / "val.json")
    (tmp_path / "images").rename(tmp_path / "val")
    (tmp_path / "weights").mkdir()
    (tmp_path / "gate.yaml").write_text(blocks(GUIDE, "yaml")[0])
    script, (failed, passed) = blocks(GUIDE, "sh")[0], blocks(GUIDE, "text")

    place("released", "all_weather/seed_0")
    place("candidate", "sensitive/seed_0")
    printed = shell(script, tmp_path, code=1).stdout
    for part in failed.split("...\n"):
        assert part in printed

    place("candidate", "all_weather/seed_2")
    done = shell(script, tmp_path)
    assert done.stdout.endswith(passed)
    assert "1 stored, 1 to run" in done.stderr

    shell(script.splitlines()[-1].replace("candidate", "candidat"), tmp_path, code=2)

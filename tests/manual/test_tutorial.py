"""The tutorial runs as it is printed, and the README shows what the demo prints."""

import re

import yaml

import gridrank
from manual_support import blocks, shell
from support import ROOT


def test_the_tutorial(tmp_path):
    done = shell("".join(blocks("tutorial", "sh")), tmp_path)
    assert "16 cells: 15 stored, 1 to run" in done.stderr
    assert "plain/seed_0 min_score=0.3" in done.stdout
    for quoted in [*blocks("tutorial", "text"), blocks("../README", "text")[0]]:
        assert quoted in done.stdout
    assert re.search(r"^fog .* worse\nnight .* better$", done.stdout, re.MULTILINE)

    demo = tmp_path / "demo"
    written = yaml.safe_load((demo / "grid.yaml").read_text())
    assert yaml.safe_load(blocks("tutorial", "yaml")[0]) == written
    (demo / "example.py").write_text(blocks("tutorial", "python")[0])
    assert "night_vision fog\n" in shell("python example.py", demo).stdout

    overrides = [f"vars.demo={demo}", f"store={tmp_path}/store", "limit=2"]
    assert gridrank.run(ROOT / "configs/clusters/grid.yaml", overrides) > 0

"""The tutorial runs as it is printed."""

import yaml

import gridrank
from manual_support import blocks, shell
from support import ROOT


def test_the_first_grid_and_then_pinning_it(tmp_path):
    done = shell("".join(blocks("tutorial", "sh")), tmp_path)
    assert "6 cells: 5 stored, 1 to run" in done.stderr
    assert "plain min_score=0.3" in done.stdout
    demo = tmp_path / "demo"
    explained = shell(blocks("reference/explain", "sh")[0], demo).stdout
    assert blocks("reference/explain", "text")[0] in explained
    assert yaml.safe_load(blocks("tutorial", "yaml")[0]) == yaml.safe_load(
        (demo / "grid.yaml").read_text()
    )
    (demo / "example.py").write_text(blocks("tutorial", "python")[0])
    assert shell("python example.py", demo).stdout.count("'condition'") == 7
    assert "weather@1 is valid" in shell(blocks("reference/suites", "sh")[0], demo).stdout

    overrides = [f"vars.demo={demo}", f"store={tmp_path}/store", "limit=2"]
    assert gridrank.run(ROOT / "configs/clusters/grid.yaml", overrides) > 0

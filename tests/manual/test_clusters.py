"""The examples of cluster resources compose."""

from gridrank.config.compose import load_grid
from manual_support import blocks


def test_a_suite_overrides_the_cluster_profile(tmp_path):
    _, profile = blocks("guides/cluster", "yaml")
    (grid,) = blocks("reference/slurm", "yaml")
    (tmp_path / "executor").mkdir()
    (tmp_path / "executor/my_slurm.yaml").write_text(profile)
    (tmp_path / "grid.yaml").write_text(grid)
    config = load_grid(tmp_path / "grid.yaml", ["executor=my_slurm"]).config
    asked = config.executor.predict.overridden_by(config.suites["cityscapes"].resources.predict)
    assert (config.executor.name, asked.partition, asked.memory) == ("slurm", "gpu", "64G")

"""A user's bundle is scored while it is copied, so the scores must be those of the copy."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from toy import Toy

OVERWRITING = """\
import shutil
import time
from pathlib import Path

from gridrank.tasks.classification import Classification

HERE = Path(__file__).parent


class Overwriting(Classification):
    def tally(self, batches):
        while not any(HERE.glob("results/bundles/*/*.parquet")):
            time.sleep(0.01)
        if (HERE / "overwrite").exists():
            shutil.copyfile(HERE / "always_b.parquet", HERE / "model.parquet")
        return super().tally(batches)
"""


@pytest.mark.long
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_bundle_that_is_overwritten_once_copied_gets_no_score(tmp_path, overwrite):
    toy = Toy(tmp_path, {})
    (tmp_path / "truth.csv").write_text("scene_id,label\n0,a\n1,a\n2,a\n3,b\n")
    for name, p in (("model", 0.9), ("always_b", 0.1)):
        table = pa.table({"scene_id": list("0123"), "p_a": [p] * 4, "p_b": [1 - p] * 4})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    (tmp_path / "overwriting.py").write_text(OVERWRITING)
    (package := tmp_path / "overwriting-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: overwriting\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[gridrank.tasks]\nours = overwriting:Overwriting\n")
    suite = {"task": "ours", "ground_truth": "truth.csv"}
    toy.configure(
        checkpoints=None, predictor=None, suites={"toy": suite | {"predictions": "model.parquet"}}
    )
    if overwrite:
        (tmp_path / "overwrite").touch()
    toy.run(code=int(overwrite), env={"PYTHONPATH": str(tmp_path)}, timeout=120)
    assert toy.scores() == ({} if overwrite else {"model": 0.75})
    if overwrite:
        assert "model.parquet has changed" in toy.board()["unranked"][0]["reasons"][0]["detail"]

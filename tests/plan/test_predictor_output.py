"""What a predictor writes, such as logs and caches, is not taken for its input."""

import os

import pytest

import gridrank
from dependency_support import PAIR, predicted_by_a_run, project, write
from toy import until


def test_the_predictors_own_logs_and_caches_are_left_out(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device, log):
            super().__init__(checkpoint, device)
            counter, cache = HERE / "counter", HERE / "cache/table"
            counter.write_text(str(int(counter.read_text()) + 1))
            if not cache.exists():
                (HERE / "cache/new").write_text("table")
                (HERE / "cache/new").rename(cache)
            cache.read_text(), os.listdir(cache.parent)
            os.system(f"echo built >>{log}")
    """
    log = str(tmp_path / "built.txt")
    toy = project(tmp_path, code, files={"counter": "0", "cache/.keep": ""}, log=log)
    gridrank.run(toy.grid)
    toy.checkpoint("later", 8, 8)
    assert predicted_by_a_run(toy) == {"later"}
    (toy.folder / "cache/table").unlink()
    os.remove(log)
    assert not predicted_by_a_run(toy)
    assert not any(entry["outdated"] for entry in toy.board()["entries"])
    assert len(list(toy.store.glob("dependencies/written/*"))) == 5  # with the toy's two logs


@pytest.mark.long
def test_a_glob_beside_the_checkpoint_and_a_listed_folder_that_holds_a_cache(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            (HERE / "prompts/cache").write_text("embeddings")
            os.makedirs(HERE / f"logs/version_{len(os.listdir(HERE / 'logs'))}")
            tables, prompts = [*checkpoint.parent.glob("calib_*")], os.listdir(HERE / "prompts")
            super().__init__(checkpoint, device, len(tables) + len(prompts) - 2)
    """
    toy = project(tmp_path, code, files={"prompts/.keep": "", "logs/.keep": ""})
    assert gridrank.run(toy.grid) == 6 / 8
    for name, right in (("checkpoints/calib_1.txt", 5), ("prompts/a.txt", 4)):
        write(toy, {name: ""})
        assert gridrank.run(toy.grid) == right / 8
    toy.checkpoint("later", 1, 1)
    assert predicted_by_a_run(toy) == {"later"}
    assert not any(entry["outdated"] for entry in toy.board()["entries"])


def test_a_row_that_read_only_a_cache_depends_on_its_source(tmp_path):
    code = """
    class Mine(Model):
        def __init__(self, checkpoint, device):
            source, cache = HERE / "source", HERE / "cache"
            if not cache.exists() or cache.stat().st_mtime < source.stat().st_mtime:
                cache.write_text(source.read_text())
            super().__init__(checkpoint, device, int(cache.read_text()))
    """
    toy = project(tmp_path, code, files={"source": "0"})
    gridrank.run(toy.grid)
    toy.checkpoint("strong", 8, 8)
    gridrank.run(toy.grid)
    write(toy, {"source": "2"})
    gridrank.run(toy.grid)
    assert toy.scores() == {"strong": 0.75, "steady": 0.5}


UNSEEN_WRITES = {
    "a new file of a process": "subprocess.run(['cp', checkpoint, HERE / 'new.json'])",
    "an old file of a process": "subprocess.run(['cp', checkpoint, HERE / 'old.json'])",
    "a C library": "pyarrow.OSFile(str(HERE / 'old.json'), 'w').write(checkpoint.read_bytes())",
    "SQLite": "sqlite3.connect(db).execute(f'create table {checkpoint.stem} (seconds)')",
}


@pytest.mark.long
@pytest.mark.parametrize("writing", UNSEEN_WRITES.values(), ids=UNSEEN_WRITES)
def test_output_that_python_does_not_write_is_left_out(tmp_path, writing):
    code = f"""
    import pyarrow, sqlite3
    class Mine(Model):
        def __init__(self, checkpoint, device, db):
            {writing}
            for path in filter(os.path.exists, [HERE / "old.json", HERE / "new.json"]):
                path.read_text()
            super().__init__(checkpoint, device)
    """
    models = PAIR | {"weak": (1, 1)}
    toy = project(tmp_path, code, models, {"old.json": "", "times.db": ""}, db="times.db")
    gridrank.run(toy.grid)
    assert [entry["outdated"] for entry in toy.board()["entries"]] == [False] * 3
    assert not predicted_by_a_run(toy)


@pytest.mark.long
def test_two_edits_within_one_shard_do_not_pass_for_output(tmp_path):
    code = """
    class Mine(Model):
        def answer(self, sample):
            self.handicap = int((HERE / "model.cfg").read_text())
            return super().answer(sample)
    """
    toy = project(tmp_path, code, files={"model.cfg": "0"})
    holds = [toy.switch(f"hold-steady-{id_}") for id_ in ("day_4", "night_4")]
    with toy.started("shard_size=16") as driver:
        for handicap, hold in enumerate(holds, 1):
            until(lambda handicap=handicap: toy.held() and len(toy.predicted()) > 8 * handicap - 8)
            write(toy, {"model.cfg": str(handicap)})
            hold.unlink()
        assert driver.wait(120) == 0
    assert gridrank.run(toy.grid) == 0.5

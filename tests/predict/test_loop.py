"""The prediction loop, as a user with a predictor of their own meets it."""

import json
import platform

import numpy as np
import pytest
from PIL import Image

import gridrank
from gridrank.digests import digest_file
from gridrank.predict.batches import Batcher
from gridrank.samples.files import SampleFile
from gridrank.samples.loader import Loader
from gridrank.samples.views import View
from predict_support import SUITE, board, bundles, sample_of, seen, spy_grid, take_calls
from support import gridrank as command

IDS = [f"{name}/{n}.png" for name in ("dark", "light") for n in range(5)]


def ids(calls):
    return [sample for sample, _ in seen(calls)]


def test_out_of_memory_halves_the_batch_and_loses_no_sample(tmp_path):
    grid = spy_grid(tmp_path, 5, {"most": 3}, batch_size=8, shard_size=10)
    assert gridrank.run(grid) == 1
    calls = take_calls(tmp_path)
    assert [len(call["pixels"]) for call in calls] == [2] * 5
    assert ids(calls) == IDS


@pytest.mark.long
def test_out_of_memory_on_one_sample_fails_the_cell(tmp_path):
    done = command("run", spy_grid(tmp_path, predictor={"most": 0}), code=1)
    assert "CUDA out of memory" in done.stderr


def test_other_errors_do_not_shrink_the_batch():
    sizes = []

    def predictor(samples):
        sizes.append(len(samples))
        raise RuntimeError("shapes do not match")

    with pytest.raises(RuntimeError, match="shapes"):
        list(Batcher(predictor, 4).predict([sample_of([])] * 4))
    assert sizes == [4]


@pytest.mark.parametrize(
    ("returned", "said"),
    [({"a": 1}, "returned a dict"), (None, "NoneType"), ([{}], "'a', 'b'"), ([1, 2], "'int'")],
)
def test_a_predictor_must_return_one_mapping_for_each_sample(returned, said):
    samples = [sample_of([], "a"), sample_of([], "b")]
    with pytest.raises(gridrank.InputError, match=said):
        list(Batcher(lambda _: returned, 2).predict(samples))


@pytest.mark.long
@pytest.mark.parametrize("damage", [lambda data: b"no image", lambda data: data[:200]])
def test_an_unreadable_image_fails_its_cell_by_name(tmp_path, damage):
    grid = spy_grid(tmp_path)
    image = tmp_path / "images" / "light" / "1.png"
    image.write_bytes(damage(image.read_bytes()))
    done = command("run", grid, code=1)
    assert "(sample 'light/1.png'): not a readable image" in done.stderr
    result = board(tmp_path / "results")
    assert result["entries"] == []
    assert [row["label"] for row in result["unranked"]] == ["middle"]


@pytest.mark.long
def test_each_sample_is_predicted_once_for_conditions_and_suites_that_share_it(tmp_path):
    (tmp_path / "some.txt").write_text("\n".join(IDS[:7]))
    (tmp_path / "rest.txt").write_text("\n".join(IDS[3:]))
    suites = {"whole": SUITE, "parts": SUITE | {"splits": {"a": "some.txt", "b": "rest.txt"}}}
    grid = spy_grid(tmp_path, 5, suites=suites, batch_size=2, shard_size=3)
    gridrank.run(grid, ["executor.workers=2"])
    assert ids(take_calls(tmp_path)) == IDS
    assert board(tmp_path / "results", "parts")["entries"][0]["conditions"] == {"a": 1, "b": 1}
    gridrank.run(grid, ["batch_size=5", "device=cpu", "shard_size=4"])
    assert take_calls(tmp_path) == []


@pytest.mark.long
def test_a_trial_never_ranks_beside_full_results(tmp_path):
    grid = spy_grid(tmp_path)
    (tmp_path / "blind.txt").write_text("255")
    gridrank.run(grid)
    take_calls(tmp_path)
    # On the first two samples, both dark, a model that never says light is perfect.
    assert gridrank.run(grid, ["checkpoints=blind.txt", "limit=2"]) == 1
    assert ids(take_calls(tmp_path)) == IDS[:2]
    full, trial = (board(tmp_path / "results", name) for name in ("shades", "shades-limit-2"))
    assert [row["label"] for row in full["entries"] + full["unranked"]] == ["middle"]
    assert [row["label"] for row in trial["entries"]] == ["blind"]


@pytest.mark.long
@pytest.mark.parametrize("sweep", [[], ["-m", "predictor.most=8,9"]])
def test_provenance_says_what_ran_and_holds_no_secret(tmp_path, sweep):
    secret = "hunter2-5f1c"
    settings = {"most": 8, "url": "https://me:${oc.env:MY_KEY}@host", "other": "${predictor.url}"}
    grid = spy_grid(tmp_path, predictor=settings)
    done = command("run", grid, *sweep, env={"MY_KEY": secret, "SLURM_JOB_ID": "4711"})
    store = tmp_path / "results"
    evaluations = [json.loads(path.read_text()) for path in store.glob("evaluations/*/*.json")]
    records = [find(e, "bundles")["clean"]["provenance"] for e in evaluations]
    record = min(records, key=lambda stored: stored["config"]["predictor"]["most"])
    assert record["versions"]["numpy"] == np.__version__
    assert record["versions"]["python"] == platform.python_version()
    assert (record["device"], record["job"]) == ("cpu", "4711")
    assert record["config"]["predictor"]["most"] == 8
    assert record["config"]["suite"]["task"] == "classification"
    files = [path for path in store.rglob("*") if path.is_file()]
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
    assert secret not in done.stdout + done.stderr
    assert platform.python_version() not in json.dumps(board(store))


def find(document, key):
    """The value of `key`, at the top of a stored record or one level down."""
    levels = [document, *(value for value in document.values() if isinstance(value, dict))]
    return next(level[key] for level in levels if key in level)


@pytest.mark.long
def test_each_gpu_gets_one_worker(tmp_path):
    grid = spy_grid(tmp_path, 5, {"meet": 2}, shard_size=2, executor={"retries": 0})
    command("run", grid, env={"CUDA_VISIBLE_DEVICES": "3,5"})
    calls = take_calls(tmp_path)
    workers = {(call["gpus"], call["device"], call["pid"]) for call in calls}
    assert sorted(worker[:2] for worker in workers) == [("3", "cuda"), ("5", "cuda")]
    assert ids(calls) == IDS


CRASHING = """
from gridrank.tasks.classification import Classification

if CALLS.with_name("crash").exists():
    Classification.metrics = lambda *_: os.abort()
"""


@pytest.mark.long
def test_a_crash_in_scoring_loses_no_prediction(tmp_path):
    grid = spy_grid(tmp_path, 5, shard_size=4)
    with (tmp_path / "spy.py").open("a") as file:  # the only worker scores after it has predicted
        file.write(CRASHING)
    (tmp_path / "crash").touch()
    assert "SIGABRT" in command("run", grid, code=1, cwd=tmp_path).stderr
    assert ids(take_calls(tmp_path)) == IDS
    assert len(bundles(tmp_path / "results")) == 1
    (tmp_path / "crash").unlink()
    assert gridrank.run(grid) == 1
    assert take_calls(tmp_path) == []


PREPARING = """
import threading


class Preparing(Spy):
    def prepare_sample(self, sample):
        return sample.id, threading.get_ident()

    def __call__(self, samples):
        assert all(sample.prepared[0] == sample.id for sample in samples)
        assert all(sample.prepared[1] != threading.get_ident() for sample in samples)
        return super().__call__(samples)
"""


def test_prepare_sample_runs_beside_the_predictor(tmp_path):
    grid = spy_grid(tmp_path, predictor={"_target_": "spy.Preparing"})
    with (tmp_path / "spy.py").open("a") as file:
        file.write(PREPARING)
    assert gridrank.run(grid) == 1


def load(path, sha256=None):
    source = SampleFile("a", str(path), sha256 or digest_file(path))
    return next(Loader(1).load([(source, {})], View(), 1))


@pytest.mark.parametrize(
    ("pixels", "rgb"),
    [
        (np.full((2, 3), 7, np.uint8), [7, 7, 7]),
        (np.full((2, 3), 0x8000, np.uint16), [128, 128, 128]),
        (np.full((2, 3, 4), [1, 2, 3, 4], np.uint8), [1, 2, 3]),
    ],
)
def test_every_image_arrives_as_rgb_bytes(tmp_path, pixels, rgb):
    Image.fromarray(pixels).save(tmp_path / "a.PNG")
    image = load(tmp_path / "a.PNG").image
    assert (image.dtype, image.tolist()) == (np.uint8, [[rgb] * 3] * 2)


def test_a_file_that_is_no_image_arrives_as_its_path(tmp_path):
    np.save(tmp_path / "a.npy", [1])
    sample = load(tmp_path / "a.npy")
    assert (sample.path, sample.image) == (tmp_path / "a.npy", None)


def test_a_sample_that_changed_or_went_since_the_plan_is_refused(tmp_path):
    with pytest.raises(gridrank.InputError, match=r"\(sample 'a'\): No such file"):
        load(tmp_path / "a.png", "0")
    (tmp_path / "a.png").write_text("new")
    with pytest.raises(gridrank.InputError, match="has changed since"):
        load(tmp_path / "a.png", "0")


def test_the_loader_keeps_only_a_few_samples_ahead():
    inputs = iter([(SampleFile(str(n)), {}) for n in range(100)])
    samples = Loader(2).load(inputs, View(), ahead=4)
    assert [next(samples).id for _ in range(3)] == ["0", "1", "2"]
    assert len(list(inputs)) == 100 - 3 - 4

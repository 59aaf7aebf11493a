"""Entries of `models`, and the tags and labels that a grid gives its rows."""

import json

import pytest

import gridrank
from gridrank.config.compose import load_grid
from gridrank.models.sources import find_sources
from gridrank.plan.models import find_models
from toy import Toy

pytestmark = pytest.mark.long


def found(folder, pattern, *files, key="checkpoints"):
    """Each label with its tags, for one entry called `a`."""
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    predictor = {"predictor": {"_target_": "x.Y"}} if key == "checkpoints" else {}
    grid = {"models": {"a": {key: pattern, **predictor}}, "suites": {"val": {}}}
    (folder / "grid.yaml").write_text(json.dumps(grid))
    (recipe,) = find_models(load_grid(folder / "grid.yaml")).recipes
    return {source.names[0]: source.tags for source in recipe.sources["val"]}


@pytest.mark.parametrize(
    ("pattern", "file", "label", "tags"),
    [
        ("r/seed_{seed}/e{step}.pt", "r/seed_0/e12.pt", "a/seed_0/e12", "seed=0 step=12"),
        ("{recipe}_{seed}.pt", "wide_res_3.pt", "wide_res_3", "recipe=wide_res seed=3"),
        ("e={step}-*.ckpt", "e=12-val-0.31.ckpt", "a/e=12-val-0.31", "step=12"),
        ("*{step}.pt", "model120.pt", "a/model120", "step=120"),
        ("lr{lr}-{seed}.pt", "lr1e-3-0.pt", "a/lr1e-3-0", "lr=1e-3 seed=0"),
        ("{seed}/m{seed}.pt", "1/m1.pt", "a/1/m1", "seed=1"),
        ("**/e{step}.pt", "e1.pt", "a/e1", "step=1"),
        ("r[1]/s[0-9]/e{step}.pt", "r[1]/s4/e1.pt", "a/s4/e1", "step=1"),
        ("y.{format}", "y.onnx", "a/y.onnx", "format=onnx"),
        ("c/checkpoint-{step}", "c/checkpoint-500/w.bin", "a/checkpoint-500", "step=500"),
        ("train{run}/e{step}.pt", "train/e1.pt", "a/train/e1", "run= step=1"),
        # What exists as it is written is no pattern.
        ("{v1}/m.pt", "{v1}/m.pt", "a", ""),
        ("{v1}/e{step}.pt", "{v1}/e1.pt", "a/e1", "step=1"),
        ("m{v1}*.pt", "m{v1}x.pt", "a/m{v1}x", ""),
    ],
)
def test_names_in_a_path_become_tags(tmp_path, pattern, file, label, tags):
    expected = {"recipe": "a"} | dict(pair.split("=") for pair in tags.split())
    assert found(tmp_path, pattern, file, "1/m2.pt" * ("m{seed}" in pattern) or file) == {
        label: expected
    }


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("p/s{seed}/{suite}.json", ["p/s0/val.json", "p/s0/test.json"]),
        ("p/{suite}/s{seed}.json", ["p/val/s0.json", "p/test/s1.json"]),
        ("p/s{seed}/val/{condition}.json", ["p/s0/val/fog.json"]),
        ("p/s{seed}_val.json", ["p/s0_val.json"]),
        ("p/s{seed}_{condition}.json", ["p/s0_fog.json", "p/s0_snow.json"]),
    ],
)
def test_prediction_files_have_one_label_for_all_suites_and_conditions(tmp_path, pattern, files):
    tags = {"recipe": "a", "seed": "0"}
    assert found(tmp_path, pattern, *files, key="predictions") == {"a/s0": tags}


@pytest.mark.parametrize(
    ("pattern", "files", "expected"),
    [
        ("{model}/{condition}_*.json", ["m/10_lux_a.json"], {"m": ["10_lux"]}),
        ("e1{model}.json", ["e10.json"], {"0": [None]}),
        ("**/{condition}.json", ["b/c/fog.json"], {"b": ["fog"]}),
    ],
)
def test_model_and_condition_take_all_that_they_can(tmp_path, pattern, files, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    sources = find_sources(pattern, tmp_path, "predictions", required=True)
    assert {source.names[0]: list(source.paths) for source in sources} == expected


def test_rows_of_one_pattern_are_labelled_alike_and_answer_to_their_short_names(tmp_path):
    toy = Toy(tmp_path, {}, checkpoints="checkpoints/*/epoch_*.json")
    toy.checkpoint("a4", 4, 4, "run_a/epoch_4")
    toy.checkpoint("a6", 6, 6, "run_a/epoch_6")
    toy.run()
    assert list(toy.scores()) == ["run_a/epoch_6", "run_a/epoch_4"]
    toy.checkpoint("b4", 2, 2, "run_b/epoch_4")
    toy.switch("raise-b4")
    toy.run("executor.retries=0", code=1)
    assert list(toy.scores()) == ["run_a/epoch_6", "run_a/epoch_4"]

    assert "run_a/epoch_6" in toy.command("compare", "epoch_6", "run_a/epoch_4").stdout
    assert "about to fail" in toy.command("logs", "checkpoints/run_b/epoch_4").stdout
    assert "Withdrew run_a/epoch_6 " in toy.command("withdraw", "epoch_6").stdout


def test_labels_that_clash_gain_an_extension_or_a_folder_together(tmp_path):
    toy = Toy(tmp_path, {}, checkpoints=["checkpoints/a/*", "checkpoints/b/*", "checkpoints/c/*"])
    for number, file in enumerate(["a/x", "a/only", "b/x", "c/y", "c/z"]):
        toy.checkpoint(file, number, 0, file)
    toy.checkpoint("other", 8, 8, "c/w").rename(tmp_path / "checkpoints/c/y.onnx")
    toy.run()
    assert toy.scores().keys() == {"a/x", "a/only", "b/x", "y.json", "y.onnx", "z.json"}
    key = toy.board()["entries"][0]["modelKey"]
    assert "Withdrew y.onnx " in toy.command("withdraw", f"y #{key[:8]}").stdout


def two_entries(folder):
    models = {
        "plain": {"checkpoints": "checkpoints/steady.json"},
        "hard": {"checkpoints": "checkpoints/{kind}.json", "predictor": {"handicap": 1}},
    }
    toy = Toy(folder, {"steady": (6, 6)})
    toy.configure(checkpoints=None, models=models)
    return toy


def tagged_scores(toy):
    entries = toy.board()["entries"]
    return {e["label"]: (e["tags"], 8 * e["summary"]["headline"]["value"]) for e in entries}


def test_a_sweep_reaches_into_an_entry_and_tags_only_what_it_changes(tmp_path):
    toy = two_entries(tmp_path)
    toy.run("-m", "models.hard.predictor.handicap=1,2", "+models.plain.tags.public=true")
    hard = {"recipe": "hard", "kind": "steady"}
    assert tagged_scores(toy) == {
        "plain": ({"recipe": "plain", "public": "true"}, 6),
        "hard/steady handicap=1": (hard | {"handicap": "1"}, 5),
        "hard/steady handicap=2": (hard | {"handicap": "2"}, 4),
    }
    assert list(toy.scores(where={"handicap": 2})) == ["hard/steady handicap=2"]


def test_entries_come_from_config_groups_and_from_the_command_line(tmp_path):
    toy = two_entries(tmp_path)
    (tmp_path / "net").mkdir()
    for name, handicap in {"deep": 2, "flat": 3}.items():
        entry = {"checkpoints": "checkpoints/steady.json", "predictor": {"handicap": handicap}}
        (tmp_path / f"net/{name}.yaml").write_text(json.dumps(entry))
    toy.configure(defaults=[{"net@models.net": "deep"}])
    toy.checkpoint("late", 1, 1)
    added = "+models.late.checkpoints=checkpoints/late.json"
    toy.run("-m", "net@models.net=deep,flat", "~models.hard", added)
    assert sorted(tagged_scores(toy).values(), key=lambda pair: pair[1]) == [
        ({"recipe": "late"}, 1),
        ({"recipe": "net", "variant": "flat"}, 3),
        ({"recipe": "net", "variant": "deep"}, 4),
        ({"recipe": "plain"}, 6),
    ]


BY_SUITE = """
class Model:
    def __init__(self, checkpoint, device, head, task):
        assert task == "classification"
        self.right = head == "heads/first"

    def __call__(self, samples):
        is_a = [self.right == (int(sample.id[-1]) % 2 == 0) for sample in samples]
        return [{"probabilities": [float(a), 1.0 - a]} for a in is_a]
"""


def test_a_predictor_learns_its_suite_even_if_two_have_the_same_samples(tmp_path):
    told = {"head": "heads/${gridrank:suite}", "task": "${gridrank:task}"}
    toy = Toy(tmp_path, {"one": (0, 0)}, predictor={"_target_": "by_suite.Model", **told})
    (tmp_path / "by_suite.py").write_text(BY_SUITE)
    toy.configure(suites={"first": toy.suite, "second": toy.suite})
    toy.run()
    assert (toy.scores("first"), toy.scores("second")) == ({"one": 1.0}, {"one": 0.0})
    assert toy.board()["overview"] == [{"label": "one", "ranks": {"first@1": 1, "second@1": 1}}]
    assert "2 stored, 0 to run" in toy.run().stderr
    assert not any(e["outdated"] for board in toy.board()["boards"] for e in board["entries"])


def detection_study(folder):
    """One box on one image. Each recipe finds it, and writes it in its own way."""
    toy = Toy(folder, {"steady": (6, 6)}, checkpoints=None)
    box = {"id": 1, "image_id": 1, "category_id": 7, "bbox": [10, 10, 20, 20], "area": 400}
    truth = {
        "images": [{"id": 1, "file_name": "1.png", "width": 50, "height": 50}],
        "annotations": [box | {"iscrowd": 0}],
        "categories": [{"id": 7, "name": "car"}],
    }
    (folder / "boxes.json").write_text(json.dumps(truth))
    result = {"image_id": 1, "category_id": 7, "bbox": [10, 10, 20, 20], "score": 0.9}
    (folder / "coco.json").write_text(json.dumps([result]))
    (folder / "yolo.json").write_text(json.dumps([result | {"category_id": 0, "bbox": [20] * 4}]))
    options = {"category_map": "zero-based", "box_format": "cxcywh"}
    toy.configure(
        suites={"toy": toy.suite, "boxes": {"task": "bbox", "ground_truth": "boxes.json"}},
        models={
            "classifier": {"checkpoints": "checkpoints/steady.json", "suites": ["toy"]},
            "coco": {"predictions": "coco.json", "suites": "boxes"},
            "yolo": {"predictions": "yolo.json", "suites": ["boxes"], "options": options},
        },
    )
    return toy


def test_one_grid_holds_several_tasks_and_ways_of_writing_outputs(tmp_path):
    toy = detection_study(tmp_path)
    assert "3 cells: 0 stored" in toy.run().stderr
    assert toy.scores("toy") == {"classifier": 0.75}
    assert toy.scores("boxes") == pytest.approx({"coco": 1, "yolo": 1})
    entries = len(list((toy.store / "journal").iterdir()))
    assert "3 cells: 3 stored" in toy.run().stderr
    assert len(list((toy.store / "journal").iterdir())) == entries
    assert "3 evaluations scored again" in toy.command("verify").stdout


def test_checkpoints_and_prediction_files_share_a_board(tmp_path):
    toy = two_entries(tmp_path)
    ids = [f"{weather}_{n}" for weather in ("day", "night") for n in range(8)]
    path, truth = tmp_path / "always_a.parquet", tmp_path / "truth.csv"
    with gridrank.PredictionWriter(path, "classification", truth) as writer:
        writer.write_outputs(ids, [{"probabilities": [1.0, 0.0]}] * 16)
    toy.run("+models.constant.predictions=always_a.parquet")
    assert toy.scores() == {"plain": 6 / 8, "hard/steady": 5 / 8, "constant": 4 / 8}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("models.coco.checkpoints=x", "models.coco: give it either `checkpoints` or `predictions`"),
        ("models.coco.suites=[box]", "coco.suites: there is no suite 'box'. Did you mean 'boxes'"),
        ("+models.coco.width=8", "unknown key 'models.coco.width'.* go under `predictor`"),
        ("+models.coco.options.max_dets=[1]", "'max_dets' does not say how a model's outputs are"),
        ("+models.coco.tags.a=[1]", "models.coco.tags has a: .1.. Give a word and one value"),
        (
            "models.yolo.predictions=coco.json",
            "coco and yolo: one model is read with different `options`",
        ),
        ("models.coco.predictions=e{step}.json", "A path with braces needs two pairs of quotes"),
        ("predictor=null", "models.classifier has `checkpoints`, so it needs a `predictor`"),
        ("+predictor.head=${gridrank:head}", "Write gridrank:suite or gridrank:task"),
    ],
)
def test_a_mistake_in_an_entry_is_named(tmp_path, override, message):
    with pytest.raises(gridrank.InputError, match=message):
        gridrank.run(detection_study(tmp_path).grid, [override])

"""Panoptic scores, against hand calculation and against hotcoco and vernier."""

import json

import numpy as np
import pytest
from PIL import Image

from panoptic_support import (
    CAR,
    KEYS,
    PERSON,
    ROAD,
    SKY,
    edit,
    save_ids,
    save_set,
    save_truth,
    scores,
    tallied,
)
from support import need


def exactly(expected):
    return pytest.approx(expected, abs=1e-12, rel=0, nan_ok=True)


def score(folder, truth, predicted):
    return scores(save_truth(folder, truth), save_set(folder / "model.json", predicted))


def test_every_metric_by_hand(tmp_path):
    truth = [
        ([1, 1, 1, 1, 2, 2, 3, 3, 3, 3], {1: CAR, 2: CAR, 3: ROAD}),
        ([1, 1, 1, 2, 2], {1: CAR, 2: PERSON}),
    ]
    predicted = [
        ([7, 7, 7, 0, 0, 9, 9, 9, 9, 9], {7: CAR, 9: ROAD}),
        ([4, 4, 4, 5, 5], {4: CAR, 5: SKY}),
    ]
    # Cars: IoUs of 3/4 and 1, and one missed. Road: 4/5. The person is missed, and the sky false.
    car = {"pq": 1.75 / 2.5, "sq": 1.75 / 2, "rq": 2 / 2.5}
    road = {"pq": 0.8, "sq": 0.8, "rq": 1}
    expected = {key: (car[key] + road[key]) / 4 for key in car}
    expected |= {f"{key}_things": car[key] / 2 for key in car}
    expected |= {f"{key}_stuff": road[key] / 2 for key in car}
    assert score(tmp_path, truth, predicted) == exactly(expected)

    task, tally = tallied(tmp_path / "truth.json", tmp_path / "model.json")
    measure, values = task.by_class(tally, np.eye(2, dtype=bool))
    assert measure == "pq"
    assert values == exactly(np.array([[0.5, np.nan, 0.8, np.nan], [1, 0, np.nan, 0]]))
    assert np.isnan(task.metrics(tally, np.zeros((1, 2), bool), ["pq"])["pq"]).all()


BESIDE = {1: CAR, 2: CAR, 3: CAR}
RULES = {
    "an IoU of one half is no match": (([1, 1, 1, 1], {1: CAR}), ([1, 1, 0, 0], {1: CAR}), 0),
    "true void is outside the union": (([1, 1, 0, 0, 0], {1: CAR}), ([1] * 5, {1: CAR}), 1),
    "predicted void is inside it": (([1, 1, 1], {1: CAR}), ([1, 1, 0], {1: CAR}), 2 / 3),
    "a crowd is not missed": (([1, 2], {1: CAR, 2: CAR}, 2), ([1, 0], {1: CAR}), 1),
    "a crowd is not matched": (([1, 1], {1: CAR}, 1), ([1, 1], {1: CAR}), np.nan),
    "void and a crowd add up to an excuse": (
        ([1, 0, 2, 3], {1: CAR, 2: CAR, 3: ROAD}, 2),
        ([1, 2, 2, 2], {1: CAR, 2: CAR}),
        1,
    ),
    "exactly half on void is false": (
        ([1, 0, 3], {1: CAR, 3: ROAD}),
        ([1, 2, 2], {1: CAR, 2: CAR}),
        1 / 1.5,
    ),
    "a crowd of another class is no excuse": (
        ([1, 2], {1: CAR, 2: PERSON}, 2),
        ([1, 2], {1: CAR, 2: CAR}),
        1 / 1.5,
    ),
    "the last crowd excuses": (([1, 2, 3], BESIDE, 2, 3), ([1, 0, 2], {1: CAR, 2: CAR}), 1),
    "an earlier one does not": (([1, 2, 3], BESIDE, 2, 3), ([1, 2, 0], {1: CAR, 2: CAR}), 1 / 1.5),
    "nothing predicted": (([1, 1], {1: CAR}), ([0, 0], {}), 0),
}


@pytest.mark.parametrize("rule", RULES)
def test_void_and_crowds(tmp_path, rule):
    truth, predicted, expected = RULES[rule]
    assert score(tmp_path, [truth], [predicted])["pq_things"] == exactly(expected)


def test_trusted_labels_are_scored_as_they_are_listed(tmp_path):
    truth = save_truth(tmp_path, [([1, 1, 1, 9, 9], {1: CAR, 2: CAR})])
    edit(truth, lambda d: d["annotations"][0]["segments_info"][0].update(area=4))
    model = save_set(tmp_path / "model.json", [([1, 1, 1, 2, 2], {1: CAR, 2: CAR})])
    # An IoU of 3/4, a missed car without pixels, and a false one on pixels that are not void.
    assert scores(truth, model, trust_segments_info=True)["pq"] == exactly(0.75 / 2)


def by_hotcoco(truth, model, image_ids):
    """The metrics and each class's PQ."""
    from hotcoco.panoptic import PanopticEval

    documents = [json.loads(path.read_text()) for path in (truth, model)]
    for document in documents:
        document["annotations"] = [a for a in document["annotations"] if a["image_id"] in image_ids]
    folders = {"gt_folder": truth.with_suffix(""), "pred_folder": model.with_suffix("")}
    for name, document in zip(("a.json", "b.json"), documents, strict=True):
        (model.parent / name).write_text(json.dumps(document))
    evaluation = PanopticEval(model.parent / "a.json", model.parent / "b.json", **folders)
    evaluation.evaluate()
    found = evaluation.results()
    groups = [found[name] for name in ("All", "Things", "Stuff")]
    values = [group[key] if group["n"] else np.nan for group in groups for key in KEYS[:3]]
    classes = [np.nan if c["pq"] < 0 else c["pq"] for _, c in sorted(found["per_class"].items())]
    return dict(zip(KEYS, values, strict=True)), classes


def by_vernier(truth, model):
    from vernier.panoptic import Evaluator

    labels, found = (json.loads(path.read_text()) for path in (truth, model))
    categories = json.dumps(labels["categories"]).encode()
    evaluator = Evaluator(parity_mode="strict").background(categories)
    for pair in zip(labels["annotations"], found["annotations"], strict=True):
        sides = []
        for path, annotation in zip((truth, model), pair, strict=True):
            sides.append((path.with_suffix("") / annotation["file_name"]).read_bytes())
            sides.append(json.dumps(annotation["segments_info"]).encode())
        evaluator.submit_png(pair[0]["image_id"], *sides)
    summary = evaluator.finalize()
    return {key: getattr(summary, key) for key in KEYS}


def check_against_peers(truth, model, subsets, with_vernier=True):
    need("hotcoco", "vernier")
    task, tally = tallied(truth, model)
    values, (_, classes) = task.metrics(tally, subsets, KEYS), task.by_class(tally, subsets)
    for row, subset in enumerate(subsets):
        image_ids = [int(task.ids[sample]) for sample in np.flatnonzero(subset)]
        expected, by_class = by_hotcoco(truth, model, image_ids)
        assert {key: values[key][row] for key in KEYS} == exactly(expected)
        assert classes[row].tolist() == exactly(by_class)
    if with_vernier:
        assert {key: values[key][0] for key in KEYS} == exactly(by_vernier(truth, model))
    assert 0 < values["pq"][0] < 1


def damaged(rng, ids, classes, choices):
    """Shifted, with a new segment, a hole, a segment cut in two, and some other classes."""
    (height, width), found = (
        ids.shape,
        np.roll(ids, rng.integers(-1, 2, 2) * (1 + len(ids) // 150), (0, 1)),
    )
    for key in (0, 11):
        top, left = rng.integers(height), rng.integers(width)
        found[top : top + height // 3, left : left + width // 3] = key
    cut = int(rng.choice(list(classes)))
    found[:, ::2][found[:, ::2] == cut] = 12
    classes = {11: int(rng.choice(choices)), 12: classes[cut]} | classes
    said = {k: int(rng.choice(choices)) if rng.random() < 0.15 else c for k, c in classes.items()}
    return found, {key: label for key, label in said.items() if (found == key).any()}


@pytest.mark.parametrize("seed", range(12))
def test_random_scenes_agree_with_the_peers(tmp_path, seed):
    rng, choices, truth = np.random.default_rng(seed), [CAR, CAR, PERSON, ROAD, SKY], []
    # Of a class's crowds, vernier does not take the last in the list, as panopticapi does.
    has_lone_crowds = seed % 2 == 0
    for _ in range(6):
        keys = np.r_[0, rng.choice((1 << 24) - 20, 8, replace=False) + 20]
        cells = rng.choice(keys, rng.integers(2, 5, 2))
        ids = np.kron(cells, np.ones(rng.integers(2, 8, 2), int))
        classes = {int(key): int(rng.choice(choices)) for key in keys[1:] if key in ids}
        crowds = [key for key in classes if rng.random() < 0.25]
        truth.append((ids, classes, *(crowds[:1] if has_lone_crowds else crowds)))
    predicted = [damaged(rng, ids, classes, choices) for ids, classes, *_ in truth]
    subsets = np.array([[1] * 6, [1, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 0]], bool)
    model = save_set(tmp_path / "model.json", predicted)
    check_against_peers(save_truth(tmp_path, truth), model, subsets, has_lone_crowds)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_copies_of_cocos_frames_agree_with_the_peers(tmp_path, shared, seed):
    truth, rng = shared / "data/coco-panoptic-2/panoptic_examples.json", np.random.default_rng(seed)
    annotations = json.loads(truth.read_text())["annotations"]
    for annotation in annotations:
        ids = np.asarray(Image.open(truth.with_suffix("") / annotation["file_name"]))
        classes = {s["id"]: s["category_id"] for s in annotation["segments_info"]}
        found, said = damaged(rng, ids @ [1, 256, 65536], classes, [1, 8, 19, 184, 187, 200])
        save_ids(tmp_path / "model" / annotation["file_name"], found)
        annotation["segments_info"] = [{"id": k, "category_id": c} for k, c in said.items()]
    (model := tmp_path / "model.json").write_text(json.dumps({"annotations": annotations}))
    check_against_peers(truth, model, np.array([[1, 1], [1, 0], [0, 1]], bool))

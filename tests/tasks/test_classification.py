import math

import numpy as np
import pytest
from sklearn import metrics as reference

from family_cases import (
    near,
    open_labels,
    row_for,
    save_rows,
    score_table,
    scores,
    some_subsets,
    tally_of,
)
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize("tied", [False, True])
def test_metrics_agree_with_scikit_learn_on_subsets(tmp_path, classes, tied):
    rng = np.random.default_rng(classes)
    labels = rng.choice(classes, 400, p=rng.dirichlet([8] * classes))
    predicted = rng.dirichlet([0.7] * classes, 400) + 0.3 * np.eye(classes)[labels]
    predicted /= 1.3
    if tied:
        predicted = np.array([rng.multinomial(8, row) / 8 for row in predicted])
    predicted = predicted.astype(np.float32)
    task = open_labels(tmp_path, labels)
    columns = {f"p_{c}": predicted[:, c] for c in range(classes)}
    bundle = save_rows(tmp_path / "b.parquet", {"scene_id": task.ids, **columns})
    subsets, every = some_subsets(400), list(range(classes))
    found = scores(task, bundle, subsets)
    name, recalls = task.by_class(tally_of(task, bundle), subsets)
    assert name == "recall"
    for row, subset in enumerate(subsets):
        y, p = labels[subset], predicted[subset].astype(np.float64)
        best, ranked = p.argmax(axis=1), p[:, 1] if classes == 2 else p
        expected = {
            "accuracy": reference.accuracy_score(y, best),
            "top5_accuracy": reference.top_k_accuracy_score(y, ranked, k=5, labels=every),
            "balanced_accuracy": reference.balanced_accuracy_score(y, best),
            "macro_f1": reference.f1_score(y, best, average="macro"),
            "auroc": reference.roc_auc_score(y, ranked, multi_class="ovr"),
            "log_loss": reference.log_loss(y, p, labels=every),
            "brier": reference.brier_score_loss(y, ranked, labels=every),
        }
        assert {key: found[key][row] for key in expected} == near(expected)
        assert recalls[row] == near(reference.recall_score(y, best, average=None))


def test_calibration_error_by_hand(tmp_path):
    # Two samples at 0.75, one right: gap 0.25. One at 1, wrong: gap 1. One at 0.875, right: 0.125.
    p = np.array([0.75, 0.75, 1.0, 0.125])
    found = score_table(tmp_path, "classification", {"label": [*"abbb"]}, {"p_a": p, "p_b": 1 - p})
    assert found["ece"] == near((2 * 0.25 + 1 + 0.125) / 4)


def test_a_class_without_samples_is_left_out_of_the_means(tmp_path):
    columns = {"p_a": [0.75, 0.25], "p_b": [0.25, 0.75], "p_c": [0.0, 0.0]}
    found = score_table(tmp_path, "classification", {"label": [*"ab"]}, columns, classes=[*"abc"])
    assert [found[key] for key in ("balanced_accuracy", "macro_f1", "auroc")] == [1, 1, 1]


def test_auroc_is_undefined_where_every_sample_has_one_class(tmp_path):
    columns = {"p_a": [0.75, 0.25], "p_b": [0.25, 0.75]}
    found = score_table(tmp_path, "classification", {"label": [*"aa"]}, columns, classes=[*"ab"])
    assert math.isnan(found["auroc"])
    assert found["accuracy"] == 0.5


@pytest.mark.parametrize(
    "output",
    [
        {"probabilities": [0.5, 0.125, 0.375]},
        {"probabilities": np.array([[0.5, 0.125, 0.375]], np.float16)},
        {"probabilities": {10: 0.375, "2": 0.125, 1: 0.5}},
        {"logits": np.log([4, 1, 3]) + 1000},
        {"logits": {"10": math.log(3), "2": 0, "1": math.log(4)}},
        {"p_10": 0.375, "p_1": 0.5, "p_2": np.float32(0.125), "features": [1, 2]},
    ],
)
def test_a_predictor_may_give_its_probabilities_in_several_ways(tmp_path, output):
    task = open_labels(tmp_path, [10, 2, 1])
    assert list(task.classes) == ["1", "2", "10"]
    assert row_for(task, output) == {"p_1": 0.5, "p_2": 0.125, "p_10": 0.375}


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"probabilities": [0.5, 0.25, 0.25]}, "3 values for the 2 classes"),
        ({"probabilities": [3.0, -2.0]}, "softmax"),
        ({"probabilities": {"a": 1.0}}, "missing 'p_b'"),
        ({"probabilities": {"a": 0.5, "b": 0.25, "c": 0.25}}, "other_classes: drop"),
        ({"probabilities": "a"}, "could not convert"),
        ({"logits": [math.nan, 0]}, "diverged"),
        ({"logits": [math.inf, 0]}, "diverged"),
        ({"scores": [1, 0]}, "Return probabilities, logits, p_<class> or label"),
        ({"label": "c"}, "the answer 'c' is not among the classes"),
        ([0.5, 0.5], "is a list"),
    ],
)
def test_a_wrong_output_is_named(tmp_path, output, message):
    with pytest.raises(PredictionSchemaError, match=f"the predictor, scene_id 's0000'.*{message}"):
        row_for(open_labels(tmp_path, [*"ab"]), output)


def test_a_model_with_more_classes_can_be_scored_on_the_suites_alone(tmp_path):
    task = open_labels(tmp_path, [*"ab"], other_classes="drop")
    predicted = {"c": 0.5, "b": 0.125, "a": 0.375}
    logits = {key: math.log(value) for key, value in predicted.items()}
    assert row_for(task, {"probabilities": predicted}) == {"p_a": 0.75, "p_b": 0.25}
    assert row_for(task, {"logits": logits}) == {"p_a": 0.75, "p_b": 0.25}
    columns = {f"p_{key}": [value] * 2 for key, value in predicted.items()}
    bundle = save_rows(tmp_path / "b.parquet", {"scene_id": task.ids, **columns})
    assert scores(task, bundle)["log_loss"] == near(-math.log(0.75 * 0.25) / 2)


def test_classes_with_names_answer_to_id_and_name(tmp_path):
    task = open_labels(tmp_path, ["dog", "0"], classes={1: "dog", 0: "cat"})
    assert list(task.classes.items()) == [("0", "cat"), ("1", "dog")]
    columns = {"scene_id": task.ids, "p_dog": [1.0, 0.0], "p_cat": [0.0, 1.0]}
    assert scores(task, save_rows(tmp_path / "b.parquet", columns))["accuracy"] == 1


def test_a_label_outside_the_declared_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"truth\.parquet, scene_id 's0001'.*label 'eel'"):
        open_labels(tmp_path, ["cat", "eel"], classes=["cat", "dog"])
    with pytest.raises(InputError, match="repeats 'cat'"):
        open_labels(tmp_path, ["cat"], classes=["cat", "cat"])


def test_labels_that_are_spelt_alike_get_a_warning(tmp_path, caplog):
    assert len(open_labels(tmp_path, ["cat", "Cat", "dog", "cat."]).classes) == 4
    assert "the labels 'Cat', 'cat', 'cat.' are separate classes" in caplog.text


def test_a_folder_per_class_is_ground_truth(tmp_path):
    names = ["cat/1.jpg", "dog/1.jpg", "dog/young/2.jpg"]
    for name in [*names, "dog/.DS_Store", "dog/notes.txt", "README"]:
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pets" / name).touch()
    task = open_task("classification", tmp_path / "pets")
    assert (task.ids, task.file_names, task.images) == (names, names, tmp_path / "pets")
    columns = {"scene_id": names, "p_cat": [1.0, 1.0, 0.0], "p_dog": [0.0, 0.0, 1.0]}
    assert scores(task, save_rows(tmp_path / "b.parquet", columns))["accuracy"] == near(2 / 3)
    with pytest.raises(InputError, match="Give each class a folder"):
        open_task("classification", tmp_path / "pets" / "cat")
    with pytest.raises(InputError, match="the only class would be 'young'"):
        open_task("classification", tmp_path / "pets" / "dog")

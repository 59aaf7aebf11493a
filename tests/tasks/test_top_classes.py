"""Classification with the option top_k."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics as reference

import gridrank
from family_cases import near, open_labels, row_for, save_rows, scores, some_subsets, tally_of
from gridrank import InputError, PredictionSchemaError, PredictionWriter
from gridrank.tasks.registry import open_task
from predict_support import board, bundles, spy_grid


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("k", [1, 5, 7])
@pytest.mark.parametrize("tied", [False, True])
def test_metrics_agree_with_scikit_learn_on_all_the_probabilities(tmp_path, k, tied):
    rng = np.random.default_rng(k)
    labels = rng.integers(12, size=300)
    predicted = (rng.dirichlet([0.7] * 12, 300) + 0.1 * np.eye(12)[labels]) / 1.1
    if tied:
        predicted = np.array([rng.multinomial(4, row) / 4 for row in predicted])
        predicted[::5] = 1 / 12
    predicted = predicted.astype(np.float32)
    task, small = open_labels(tmp_path, labels, top_k=k), tmp_path / "small.parquet"
    with PredictionWriter(small, "classification", task.ground_truth, options={"top_k": k}) as out:
        out.write_outputs(task.ids, [{"probabilities": row} for row in predicted])
    columns = {f"p_{c}": predicted[:, c] for c in reversed(range(12))}
    whole = save_rows(tmp_path / "whole.parquet", {"scene_id": task.ids, **columns})
    subsets = some_subsets(300)
    for bundle in (small, whole):
        found = scores(task, bundle, subsets)
        _, recalls = task.by_class(tally_of(task, bundle), subsets)
        for row, subset in enumerate(subsets):
            y, p = labels[subset], predicted[subset].astype(np.float64)
            best, confidence = p.argmax(axis=1), p.max(axis=1)
            bins = [(confidence > n / 15) & (confidence <= (n + 1) / 15) for n in range(15)]
            expected = {
                "accuracy": reference.accuracy_score(y, best),
                "balanced_accuracy": reference.balanced_accuracy_score(y, best),
                "macro_f1": reference.f1_score(y, best, average="macro"),
                "ece": sum(abs((confidence - (best == y))[b].sum()) for b in bins) / len(y),
            }
            if k >= 5:
                expected["top5_accuracy"] = reference.top_k_accuracy_score(y, p, k=5)
            assert {key: values[row] for key, values in found.items()} == near(expected)
            assert recalls[row] == near(reference.recall_score(y, best, average=None))


def top(indices, probabilities, **rest):
    return {"top_indices": indices, "top_probabilities": probabilities} | rest


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ({"probabilities": [0.6, 0.5, 0, -0.1]}, "a probability is -0.1"),
        ({"probabilities": [0.6, 0.3, 0, 0]}, "sum to 0.9"),
        ({"logits": [9, 8, 0, np.nan]}, "diverged"),
        (top([1, 4], [0.6, 0.3]), "not from 0 to 3"),
        (top([1, 1], [0.6, 0.3]), "repeats a class"),
        (top([1, 2], [0.3, 0.6]), "not in falling order"),
        (top([1, 2], [6.0, 3.0]), "Apply softmax"),
        (top([1, 2], [0.3, 0.1]), "cannot be the largest of 4"),
        (top([1, 2], [0.6, 0.3], best_index=2), "not a most probable class"),
        (top([1], [0.6]), "sets the width to 2"),
    ],
)
def test_a_fault_is_named_even_in_a_class_that_is_dropped(tmp_path, output, said):
    task = open_labels(tmp_path, range(4), top_k=2)
    assert row_for(task, top([1, 2], [0.5, 0.25])) == top([1, 2], [0.5, 0.25])
    with pytest.raises(PredictionSchemaError, match=f"'s0000': .*{said}"):
        row_for(task, output)


def test_a_suite_without_it_has_no_trace_of_it_and_refuses_such_a_bundle(tmp_path):
    task = open_labels(tmp_path, range(2), top_k=None)
    assert task.settings() == {"classes": None, "other_classes": "refuse"}
    rows = {"scene_id": task.ids} | top([[0], [1]], [[1.0], [1.0]])
    with pytest.raises(PredictionSchemaError, match="Set the option top_k"):
        scores(task, save_rows(tmp_path / "top.parquet", rows))
    with pytest.raises(InputError, match="top_k is 2, and the suite has 2 classes"):
        open_task("classification", task.ground_truth, {"top_k": 2})


def test_a_grid_stores_the_top_classes_and_refuses_a_metric_that_needs_more(tmp_path):
    grid = spy_grid(tmp_path, suite={"options": {"top_k": 1}})
    for metric, said in {"log_loss": "every class's", "top5_accuracy": "a top_k of 5"}.items():
        with pytest.raises(InputError, match=f"The metric {metric} needs {said}"):
            gridrank.run(grid, [f"suites.shades.headline={metric}"])
    gridrank.run(grid)
    (entry,) = board(tmp_path / "results")["entries"]
    perfect = {"accuracy": 1, "balanced_accuracy": 1, "macro_f1": 1, "ece": 0}
    assert entry["metrics"]["overall"] == perfect
    stored = pq.read_table(*bundles(tmp_path / "results"))
    assert stored["top_indices"].to_pylist() == [[0]] * 3 + [[1]] * 3

"""Predictions as CSV or JSON Lines, and plain answers without probabilities."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from family_cases import FAMILIES, make_case
from gridrank import InputError
from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.predictions import read_predictions
from gridrank.tasks.registry import open_task
from image_support import entries, run

LABELS = ["cat", "dog", "eel", "cat", "dog", "cat"]
ANSWERS = ["cat", "eel", "eel", "dog", "dog", "cat"]
EXPECTED = {
    "accuracy": metrics.accuracy_score(LABELS, ANSWERS),
    "balanced_accuracy": metrics.balanced_accuracy_score(LABELS, ANSWERS),
    "macro_f1": metrics.f1_score(LABELS, ANSWERS, average="macro"),
}
IDS = [f"s{n}" for n in range(6)]
NUMBERS = [["eel", "dog", "cat"].index(answer) for answer in ANSWERS]
ONE_HOT = {name: [float(answer == name) for answer in ANSWERS] for name in ("eel", "cat", "dog")}


def pets(folder, **options):
    truth = {"scene_id": IDS, "label": LABELS, "file_name": [f"pets/{n}.jpg" for n in range(6)]}
    pd.DataFrame(truth).to_csv(folder / "truth.csv", index=False)
    return open_task("classification", folder / "truth.csv", options)


def scores(task, batches):
    keys, everything = [m.key for m in task.metric_list], np.ones((1, len(task.ids)), bool)
    return {
        key: values[0]
        for key, values in task.metrics(task.tally(batches), everything, keys).items()
    }


def scores_of_file(task, path):
    return scores(task, read_predictions(path, task, np.arange(len(task.ids))))


def save(path, columns):
    table = pd.DataFrame(columns)[::-1]
    writers = {".csv": table.to_csv, ".parquet": table.to_parquet}
    writers[".jsonl"] = lambda path: table.to_json(path, orient="records", lines=True)
    writers[path.suffix](path)
    return path


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("a.csv", {"scene_id": IDS, "label": ANSWERS}, {}),
        ("a.parquet", {"scene_id": IDS, "label": ANSWERS}, {}),
        ("a.parquet", {"scene_id": IDS, "label": LABELS, "prediction": ANSWERS}, {"top_k": 2}),
        ("a.jsonl", {"id": IDS, "y_true": LABELS, "y_pred": ANSWERS, "confidence": 0.5}, {}),
        (
            "a.csv",
            {"File Name": [f"/x/{n}.jpg" for n in range(6)], "label": LABELS, "Pred": ANSWERS},
            {},
        ),
        ("a.csv", {"id": IDS, "pred": NUMBERS}, {"classes": ["eel", "dog", "cat"]}),
    ],
)
def test_plain_answers_score_as_in_scikit_learn(tmp_path, name, columns, options):
    found = scores_of_file(pets(tmp_path, **options), save(tmp_path / name, columns))
    assert {key: value for key, value in found.items() if not np.isnan(value)} == pytest.approx(
        EXPECTED
    )


def test_a_predictor_may_give_plain_answers(tmp_path):
    task, samples = pets(tmp_path, classes=["eel", "dog", "cat"]), np.arange(6)
    for given in (ANSWERS, list(np.array(NUMBERS))):
        rows = rows_from_outputs(task, samples, [{"label": answer} for answer in given], "it")
        assert scores(task, [(samples, rows)])["macro_f1"] == pytest.approx(EXPECTED["macro_f1"])


@pytest.mark.parametrize("prefix", ["", "p_"])
def test_probabilities_come_before_the_answer_beside_them(tmp_path, prefix):
    columns = {"id": IDS, "label": LABELS} | {prefix + name: p for name, p in ONE_HOT.items()}
    found = scores_of_file(pets(tmp_path), save(tmp_path / "a.csv", columns))
    assert found["accuracy"] == EXPECTED["accuracy"]
    assert found["brier"] == pytest.approx(2 * 2 / 6)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": IDS, "label": LABELS, "output": ANSWERS}, "not clear which of the columns"),
        ({"id": IDS, "label": LABELS, "class": ANSWERS}, "not clear which of the columns"),
        ({"id": IDS, "pred": NUMBERS}, "list them in its order in the option classes"),
        ({"id": IDS, "pred": ["", *ANSWERS[1:]]}, "'s0': the answer '' is not among"),
        ({"id": IDS[1:], "pred": ANSWERS[1:]}, "no row for 's0'"),
        ({"id": ["s1", *IDS[1:]], "pred": ANSWERS}, "line 7: 's1' is also in line 6"),
        ({"id": ["t0", *IDS[1:]], "pred": ANSWERS}, "line 7: 't0' names no single sample"),
        ({"pred": ANSWERS}, "no header row with 'scene_id'"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        scores_of_file(pets(tmp_path), save(tmp_path / "a.csv", columns))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "semantic"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_bundle_saved_as_text_scores_the_same(tmp_path, family, suffix):
    case = make_case(family, tmp_path)
    task, bundle = case.open(), case.write(tmp_path / "bundle.parquet")
    columns = pd.read_parquet(bundle).map(lambda v: v.tolist() if hasattr(v, "tolist") else v)
    found = scores_of_file(task, save(tmp_path / f"predictions{suffix}", columns))
    assert found == pytest.approx(scores_of_file(task, bundle), nan_ok=True)


def test_a_file_name_counts_before_a_running_number(tmp_path):
    files = [f"{n}.jpg" for n in range(6)]
    pd.DataFrame({"filename": files, "label": LABELS}).to_csv(tmp_path / "truth.csv")
    task = open_task("classification", tmp_path / "truth.csv")
    path = save(tmp_path / "a.csv", {"id": range(6)[::-1], "image": files, "pred": ANSWERS})
    assert scores_of_file(task, path)["accuracy"] == EXPECTED["accuracy"]


def test_a_table_has_a_model_in_each_column_but_its_own(tmp_path):
    (tmp_path / "t.csv").write_text("scene_id,site,azimuth_deg,near,far\n1,a,359,1,9\n2,b,5,9,25\n")
    suite = {"task": "angular", "ground_truth": "t.csv", "predictions": "t.csv#*"}
    run(tmp_path, {"s": suite | {"condition_axis": "site"}})
    found = {entry["label"]: entry["conditions"] for entry in entries(tmp_path, "s")}
    assert found == {"near": {"a": 2, "b": 4}, "far": {"a": 10, "b": 20}}

"""Explanations of the other tasks: classes, confusions, broken samples and label errors."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gridrank
from family_cases import FAMILIES, make_case, scores
from gridrank import InputError
from image_support import save
from report_support import record, suite_document


def run(folder, **suites):
    suites = json.loads(json.dumps(suites, default=str))
    gridrank.run({"store": str(folder / "results"), "resamples": 50, "suites": suites})
    return folder / "results"


def test_the_confusions_at_dusk_are_those_of_scikit_learn(shared, tmp_path):
    folder = shared / "data/camvid-day-dusk"
    expected = json.loads((folder / "expected.json").read_text())
    names = expected["classes"]
    suite = {
        "task": "semantic",
        "ground_truth": folder / "{condition}/labels",
        "predictions": {"tree": folder / "{condition}/baseline_predictions"},
        "options": {"classes": names, "ignore_label": 11},
    }
    explanation = gridrank.explain("tree", store=run(tmp_path, camvid=suite))
    found = explanation.to_dict()
    assert (found["condition"], found["against"], len(found["confusions"])) == ("dusk", "day", 20)
    for side, condition in ("value", "dusk"), ("against", "day"):
        pixels = np.array(expected[condition]["confusion_rows_truth"])
        for confusion in found["confusions"]:
            row = pixels[names.index(confusion["truth"])]
            assert confusion[side] == row[names.index(confusion["predicted"])] / row.sum()
        ious = {change["name"]: change[side] for change in found["classes"]}
        assert ious == pytest.approx(dict(zip(names, expected[condition]["iou"], strict=True)))
    said = "In dusk, 37% of sky pixels are taken for tree, against 4.0% in day."
    assert said in explanation.sentences
    assert ["fence", "car", "44%", "7.7%", "may", "be", "noise"] in map(
        str.split, str(explanation).splitlines()
    )


@pytest.mark.long
def test_label_errors_are_where_the_leading_classifiers_agree_against_the_label(shared, tmp_path):
    table = pq.read_table(shared / "data/cifar10-30-models/answers.parquet")
    models, rows = table.column_names[3:13], table.to_pylist()
    pyarrow.csv.write_csv(table.select(["scene_id", "set", "label"]), tmp_path / "truth.csv")
    for model in models:
        answers = pa.table({"scene_id": table["scene_id"], "prediction": table[model]})
        pyarrow.csv.write_csv(answers, tmp_path / f"{model}.answers.csv")
    files = {model: tmp_path / f"{model}.answers.csv" for model in models}
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    store = run(tmp_path, cifar=suite | {"condition_axis": "set", "predictions": files})
    explanation = gridrank.explain("darc", store=store)
    expected = {}
    for row in rows:
        ((answer, votes),) = Counter(row[model] for model in models).most_common(1)
        if votes >= 9 and answer != row["label"]:
            expected[row["scene_id"]] = f"{answer}, not {row['label']}", votes
    found = explanation.to_dict()
    assert {e["id"]: (e["said"], e["agreeing"]) for e in found["labelErrors"]} == expected != {}
    wrong = {row["scene_id"] for row in rows if row["set"] == "new" and row["darc"] != row["label"]}
    assert len(found["samples"]) == 100
    assert {sample["id"] for sample in found["samples"]} <= wrong
    assert any(" of class " in sentence for sentence in explanation.sentences)


def test_a_doubtful_answer_is_no_sign_of_a_label_error(tmp_path):
    (tmp_path / "truth.csv").write_text("scene_id,label\nsure,a\ndoubtful,a\nsplit,a\nfine,b\n")
    for model, split in enumerate([0.9, 0.9, 0.1]):
        chances = {"sure": 0.9 + model / 100, "doubtful": 0.6, "split": split, "fine": 0.9}
        rows = "".join(f"{name},{1 - p},{p}\n" for name, p in chances.items())
        (tmp_path / f"m{model}.csv").write_text(f"scene_id,p_a,p_b\n{rows}")
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    store = run(tmp_path, val=suite | {"predictions": tmp_path / "m*.csv"})
    found = gridrank.explain("m0", store=store).to_dict()
    assert [(e["id"], e["said"]) for e in found["labelErrors"]] == [("sure", "b, not a")]
    assert [sample["id"] for sample in found["samples"]][-1] == "doubtful"


def test_a_suite_of_log_loss_counts_an_overconfident_answer_as_broken(tmp_path):
    (tmp_path / "truth.csv").write_text("scene_id,label\nright,a\nwrong,b\nsame,a\n")
    for model, sure in ("calm", 0.6), ("bold", 0.99):
        rows = f"right,{sure},{1 - sure}\nwrong,{sure},{1 - sure}\nsame,0.7,0.3\n"
        (tmp_path / f"{model}.p.csv").write_text(f"scene_id,p_a,p_b\n{rows}")
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    files = {model: tmp_path / f"{model}.p.csv" for model in ("calm", "bold")}
    store = run(tmp_path, val=suite | {"headline": "log_loss", "predictions": files})
    found = gridrank.explain("calm", versus="bold", store=store).to_dict()
    assert (found["breakage"]["broken"], found["breakage"]["mended"]) == (1, 1)
    (worst,) = found["samples"]
    assert (worst["id"], worst["scores"]["log_loss"]) == ("wrong", pytest.approx(np.log(100)))


def test_under_a_transform_the_samples_that_it_broke_come_first(tmp_path):
    """Fog breaks 12 samples at its second severity, and mends one that was wrong before."""
    ids = [f"s{number:02}" for number in range(30)]
    rows = "".join(f"{name},{'ab'[number % 2]}\n" for number, name in enumerate(ids))
    (tmp_path / "truth.csv").write_text(f"scene_id,label\n{rows}")
    wrong = {"clean": ids[:2], "fog/1": ids[:1], "fog/2": [ids[0], *ids[18:]]}
    for view, failed in wrong.items():
        rows = "".join(f"{i},{'ab'[(n + (i in failed)) % 2]}\n" for n, i in enumerate(ids))
        (tmp_path / f"m/{view}.csv").parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"m/{view}.csv").write_text(f"scene_id,prediction\n{rows}")
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    suite |= {"predictions": {"m": tmp_path / "m/{condition}/{severity}.csv"}}
    suite |= {"corruptions": ["fog"], "severities": [1, 2]}
    explanation = gridrank.explain("m", store=run(tmp_path, val=suite))
    found = explanation.to_dict()
    assert (found["condition"], found["against"]) == ("fog", "clean")
    assert found["breakage"] == {"samples": 30, "broken": 12, "mended": 1, "beyondNoise": True}
    listed = [(sample["id"], sample["broken"]) for sample in found["samples"]]
    assert listed == [*((name, True) for name in ids[18:]), (ids[0], False)]
    assert "fog breaks 12 of the 30 samples, and does better on 1." in explanation.sentences


def test_a_suite_without_conditions_is_cut_by_its_images(tmp_path):
    """The model is wrong on the darkest third. Contrast and sharpness go round independently."""
    rows, answers = "scene_id,label\n", "scene_id,prediction\n"
    for number in range(60):
        stripes = np.resize([0, 10 + 10 * (number % 3)], (8, 8))
        save(tmp_path / f"images/{number}.png", (stripes + 3 * number).astype(np.uint8))
        rows += f"{number},{number % 2}\n"
        answers += f"{number},{(number + (number < 17)) % 2}\n"
    (tmp_path / "truth.csv").write_text(rows)
    (tmp_path / "m.csv").write_text(answers)
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    suite |= {"images": tmp_path / "images", "predictions": tmp_path / "m.csv"}
    found = gridrank.explain("m", store=run(tmp_path, val=suite)).to_dict()
    assert (found["axis"]["name"], found["condition"]) == ("brightness", "dark")
    headline = found["headline"]
    assert (headline["value"], headline["against"], headline["beyondNoise"]) == (3 / 20, 1, True)


@pytest.fixture(scope="module")
def every_family(tmp_path_factory):
    folder, cases, suites = tmp_path_factory.mktemp("families"), {}, {}
    for name in FAMILIES:
        (folder / name).mkdir()
        case = make_case(name, folder / name)
        cases[name] = case, case.write(folder / name / "m.parquet")
        suites[name] = {"task": name, "ground_truth": case.ground_truth, "options": case.options}
        suites[name]["predictions"] = cases[name][1]
    return run(folder, **suites), cases


@pytest.mark.parametrize("name", ["angular", "beam", "vector", "qa", "caption"])
def test_the_worst_samples_are_those_with_the_worst_headline(every_family, name):
    store, cases = every_family
    task, bundle = cases[name][0].open(), cases[name][1]
    explanation = gridrank.explain("m", name, store=store)
    headline = explanation.to_dict()["headline"]
    alone = scores(task, bundle, np.eye(len(task.ids), dtype=bool))[headline["key"]]
    worst = alone.min() if headline["direction"] == "max" else alone.max()
    first = explanation.to_dict()["samples"][0]
    assert first["scores"][headline["key"]] == alone[task.ids.index(first["id"])] == worst
    assert first["id"] in explanation.render("html").decode()


def test_a_model_on_several_suites_needs_one_and_a_threshold_needs_detections(every_family):
    store, _ = every_family
    with pytest.raises(InputError, match=r"several suites.*Name one"):
        gridrank.explain("m", store=store)
    with pytest.raises(InputError, match="threshold is for detections"):
        gridrank.explain("m", "semantic", store=store, threshold=0.5)


def test_recorded_scores_have_nothing_to_explain(tmp_path):
    store = record(tmp_path, suite_document("told", ["day"]), {"m": {"day": 0.5}})
    with pytest.raises(InputError, match="no predictions in the store"):
        gridrank.explain("m", store=store)


@pytest.mark.parametrize(("right_by_day", "is_named"), [(20, True), (40, False)])
def test_a_class_that_gains_is_named_beside_the_one_that_loses(tmp_path, right_by_day, is_named):
    """At night every cat is missed and every dog is found. By day, every cat is found."""
    right = {("day", "cat"): 40, ("day", "dog"): right_by_day, ("night", "dog"): 40}
    truth, answers = ["scene_id,light,label"], ["scene_id,pred"]
    for light in "day", "night":
        for label, other in ("cat", "dog"), ("dog", "cat"):
            for n in range(40):
                truth.append(f"{light}{label}{n},{light},{label}")
                is_right = n < right.get((light, label), 0)
                answers.append(f"{light}{label}{n},{label if is_right else other}")
    (tmp_path / "truth.csv").write_text("\n".join(truth))
    (tmp_path / "net.csv").write_text("\n".join(answers))
    suite = {"task": "classification", "ground_truth": tmp_path / "truth.csv"}
    suite |= {"condition_axis": "light", "predictions": tmp_path / "net.csv"}
    said = " ".join(gridrank.explain("net", store=run(tmp_path, pets=suite)).sentences)
    assert "cat (0.000 against 1.000) accounts for 100%" in said
    assert ("above all in dog (1.000 against 0.500)" in said) == is_named == ("Gains" in said)

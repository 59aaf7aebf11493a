"""The errors of a detector: against hotcoco, a plain count, and faults that were planted."""

import json
import re

import numpy as np
import pytest
from pycocotools import mask as codec

import gridrank
from coco_support import dataset, pycocotools, result, save, scene, task_and_rows
from gridrank import InputError
from gridrank_kernels.coco.threshold import Scores, best_threshold
from planted import CAUSES, Study
from support import gridrank as command
from support import need

TYPES = {
    "classification": "Cls",
    "localization": "Loc",
    "both": "Both",
    "duplicate": "Dupe",
    "background": "Bkg",
    "missed": "Miss",
}
OVER_A_CROWD = [12.95, 244.38, 604.78, 138.19]


def explained(folder, truth, results, task="bbox", **question):
    files = {"ground_truth": save(folder, "truth.json", truth)}
    files["predictions"] = save(folder, "m.json", results)
    suite = {"task": task} | {key: str(path) for key, path in files.items()}
    gridrank.run({"store": str(folder / "results"), "resamples": 0, "suites": {"val": suite}})
    return gridrank.explain("m", store=folder / "results", condition="overall", **question)


def counted(truth, results, threshold, images=None):
    """Precision and recall, by matching the detections that are left one at a time."""
    hits = alarms = 0
    objects = [a for a in truth["annotations"] if images is None or a["image_id"] in images]
    taken = set()
    for found in sorted(results, key=lambda found: -found["score"]):
        if found["score"] < threshold or not (images is None or found["image_id"] in images):
            continue
        place = found["image_id"], found["category_id"]
        near = [a for a in objects if (a["image_id"], a["category_id"]) == place]
        ious = [codec.iou([found["bbox"]], [a["bbox"]], [a["iscrowd"]])[0, 0] for a in near]
        matching = [(iou, a["id"], a) for iou, a in zip(ious, near, strict=True) if iou >= 0.5]
        if free := [(iou, i) for iou, i, a in matching if not a["iscrowd"] and i not in taken]:
            hits += 1
            taken.add(max(free)[1])
        elif not any(a["iscrowd"] for _, _, a in matching):
            alarms += 1
    return hits / (hits + alarms), hits / sum(not a["iscrowd"] for a in objects)


@pytest.fixture(scope="module")
def real(shared):
    return lambda name: json.loads((shared / "data/coco-val2017-50" / name).read_text())


@pytest.mark.long
@pytest.mark.parametrize("task", ["bbox", "segm"])
def test_error_types_are_those_of_hotcoco(real, tmp_path, task):
    need("hotcoco")
    import hotcoco

    truth = real("instances.json")
    if task == "bbox":
        # hotcoco calls this one box misplaced, for its overlap with a crowd region alone.
        results = real("detr_resnet50_bbox_results.json")
        results = [found for found in results if found["bbox"] != OVER_A_CROWD]
    else:
        results = real("synthetic_segm_results.json")
        truth["annotations"] = [a for a in truth["annotations"] if not a["iscrowd"]]
    ours = explained(tmp_path, truth, results, task, threshold=0).to_dict()
    loaded = hotcoco.COCO(str(tmp_path / "truth.json"))
    evaluation = hotcoco.COCOeval(loaded, loaded.loadRes(str(tmp_path / "m.json")), task)
    evaluation.evaluate()
    theirs = evaluation.tide_errors()
    objects = sum(not annotation["iscrowd"] for annotation in truth["annotations"])
    assert ours["detection"]["ap50"]["value"] == pytest.approx(theirs["ap_base"], abs=1e-12)
    for name, their_name in TYPES.items():
        error = ours["errors"][name]
        assert error["cost"] == pytest.approx(theirs["delta_ap"][their_name], abs=1e-12)
        assert round(error["perObject"]["value"] * objects) == theirs["counts"][their_name]


def test_precision_and_recall_of_detr_are_those_of_a_plain_count(real, tmp_path):
    truth, results = real("instances.json"), real("detr_resnet50_bbox_results.json")
    chosen = explained(tmp_path, truth, results).to_dict()["detection"]
    given = gridrank.explain("m", store=tmp_path / "results", threshold=0.3).to_dict()["detection"]
    assert given["threshold"] == {"value": 0.3, "chosenOn": None}
    for found in chosen, given:
        precision, recall = counted(truth, results, found["threshold"]["value"])
        assert (found["precision"]["value"], found["recall"]["value"]) == (precision, recall)
        assert found["f1"]["value"] == pytest.approx(2 / (1 / precision + 1 / recall))
    for other in 0.5, 0.8, 0.9, 0.95, 0.99:
        assert chosen["f1"]["value"] >= 2 / sum(1 / x for x in counted(truth, results, other))


@pytest.mark.parametrize("task", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("seed", range(8))
def test_a_suites_precision_and_recall_count_the_matches_of_pycocotools(task, seed):
    truth, results = scene(seed, task)
    threshold = results[0]["score"]  # which many others tie with
    family, rows = task_and_rows(truth, results, task, score_threshold=threshold)
    everything = np.ones((1, len(family.ids)), bool)
    tally = family.tally([(np.arange(len(family.ids)), rows)])
    ours = family.metrics(tally, everything, ["precision", "recall"])
    hits = detections = objects = 0
    for image in filter(None, pycocotools(truth, results, task).evalImgs):
        if image["aRng"] == [0, 1e10]:
            kept = (np.array(image["dtScores"]) >= threshold) & (image["dtIgnore"][0] == 0)
            hits, detections = (
                hits + (image["dtMatches"][0][kept] > 0).sum(),
                detections + kept.sum(),
            )
            objects += (np.array(image["gtIgnore"]) == 0).sum()
    np.testing.assert_equal(ours["precision"][0], hits / detections if detections else np.nan)
    np.testing.assert_equal(ours["recall"][0], hits / objects if objects else np.nan)


def test_tied_scores_are_kept_or_dropped_together():
    """With the tied hit alone, F1 would be 1. With its three ties it is 4/7, and without 2/3."""
    truth = dataset({"bbox": [0, 0, 10, 10]}, {"bbox": [20, 0, 10, 10]})
    ties = [result([x, 0, 10, 10], 0.4) for x in (20, 40, 60, 80)]
    family, rows = task_and_rows(truth, [result([0, 0, 10, 10], 0.876), *ties])
    found = family.diagnose([(np.arange(1), rows)])
    assert best_threshold(Scores.of([(found.objects, found.verdicts, np.ones(1, bool))])) == 0.87


@pytest.mark.long
def test_both_conditions_are_counted_at_the_threshold_of_the_reference(study):
    found = gridrank.explain("dropped", store=study.store, against="clear").to_dict()
    detection = found["detection"]
    assert (found["condition"], detection["threshold"]["chosenOn"]) == ("fog", "clear")
    files = study.read("truth.json"), study.read("predictions/dropped.json")
    for side, condition in ("value", "fog"), ("against", "clear"):
        images = {image for image, weather in study.weather.items() if weather == condition}
        expected = counted(*files, detection["threshold"]["value"], images)
        assert (detection["precision"][side], detection["recall"][side]) == expected
        reference = pycocotools(*files, imgIds=sorted(images)).stats
        assert found["headline"][side] == reference[0]
        assert detection["ap50"][side] == pytest.approx(reference[1], abs=1e-12)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("shifted", "misplaced boxes"),
        ("swapped", "objects given the wrong class"),
        ("dropped", "missed objects"),
        ("doubled", "duplicate detections"),
    ],
)
def test_a_planted_fault_is_named_with_its_images(study, fault, words):
    explanation = gridrank.explain(fault, store=study.store)
    found = explanation.to_dict()
    assert (found["condition"], found["cause"]) == ("fog", CAUSES[fault])
    assert any(re.match(rf"(Most|Part) of the loss is {words}", s) for s in explanation.sentences)
    assert {sample["id"] for sample in found["samples"][:15]} <= study.spoilt[fault]
    growth = {name: error["cost"] - error["against"] for name, error in found["errors"].items()}
    assert max(growth, key=growth.get) == CAUSES[fault]


@pytest.mark.long
def test_without_a_fault_a_cause_is_seldom_claimed(tmp_path):
    """`benchmarks/explain.py` has ten times the trials."""
    study = Study(tmp_path, seed=1, images_per_condition=30)
    models = [f"m{number}" for number in range(40)]
    for model in models:
        study.add(model)
    gridrank.run(study.grid() | {"resamples": 50})
    found = [gridrank.explain(model, store=tmp_path / "results") for model in models]
    for doubt in "That difference may be noise.", "No single type of error has grown beyond noise.":
        assert np.mean([doubt in " ".join(each.sentences) for each in found]) >= 0.92


def test_versus_lists_the_samples_that_the_second_model_broke(study):
    found = gridrank.explain("sound", store=study.store, versus="dropped").to_dict()
    assert (found["condition"], found["cause"]) == ("overall", "missed")
    worst = found["samples"][:10]
    assert {sample["id"] for sample in worst} <= study.spoilt["dropped"]
    assert all(s["broken"] and s["scores"]["found"] == 0 < s["against"]["found"] for s in worst)


def test_a_model_that_is_ahead_is_said_to_have_no_loss(study):
    said = gridrank.explain(
        "dropped", store=study.store, versus="doubled", condition="fog"
    ).sentences
    assert any(s.startswith("Although its ap is no worse, there is a rise in dup") for s in said)
    assert not any("of the loss is" in sentence for sentence in said)


def variants(study, folder, **models):
    """A store of the study's models, each with its detections changed by a function."""
    for name, (source, change) in models.items():
        results = map(change, study.read(f"predictions/{source}.json"))
        save(folder, f"{name}.json", list(filter(None, results)))
    grid = study.grid() | {"store": str(folder / "results"), "resamples": 20}
    grid["suites"]["weather"]["predictions"] = str(folder / "*.json")
    gridrank.run(grid)
    return folder / "results"


@pytest.mark.long
@pytest.mark.parametrize(("how", "rescored"), [("lower", lambda s: s / 2), ("higher", np.cbrt)])
def test_scores_that_move_as_a_whole_do_not_hide_the_cause(study, tmp_path, how, rescored):
    """They cost no AP, though at one threshold they make misses or false alarms of everything."""

    def in_fog(found):
        is_foggy = study.weather[found["image_id"]] == "fog"
        return found | {"score": float(rescored(found["score"]))} if is_foggy else found

    faults = {fault: (fault, in_fog) for fault in CAUSES}
    store = variants(study, tmp_path, sound=("sound", dict), moved=("sound", in_fog), **faults)
    for fault, cause in CAUSES.items():
        explanation = gridrank.explain(fault, store=store, condition="fog", against="clear")
        assert explanation.to_dict()["cause"] == cause
    said = gridrank.explain("sound", store=store, versus="moved", condition="fog").sentences
    assert any(f"the scores are {how} as a whole" in sentence for sentence in said)
    assert "moved breaks 0 of the 60 samples, and does better on 0." in said


def test_a_reference_without_detections_does_not_choose_the_threshold(study, tmp_path):
    store = variants(study, tmp_path, sound=("sound", dict), blind=("sound", lambda _: None))
    found = gridrank.explain("blind", store=store, versus="sound").to_dict()
    assert found["detection"]["threshold"]["chosenOn"] == "sound"
    assert found["breakage"]["mended"] > 10 * found["breakage"]["broken"]
    said = gridrank.explain("sound", store=store, versus="blind").sentences
    assert any(sentence.startswith("Most of the loss is missed objects") for sentence in said)


def test_a_condition_without_objects_has_its_false_alarms_counted(tmp_path):
    box = [10, 10, 20, 20]
    truth = dataset({"bbox": box}, images=(1, 2, 3))
    results = [result(box, 0.9, image) for image in (1, 2, 2, 2)]
    (tmp_path / "scenes.csv").write_text("key,scene\n1,street\n2,empty\n3,empty\n")
    suite = {"task": "bbox", "manifest": str(tmp_path / "scenes.csv"), "condition_axis": "scene"}
    suite["ground_truth"] = str(save(tmp_path, "truth.json", truth))
    suite["predictions"] = str(save(tmp_path, "m.json", results))
    suite |= {"headline": "precision", "options": {"score_threshold": 0.5}}
    gridrank.run({"store": str(tmp_path / "results"), "resamples": 0, "suites": {"val": suite}})
    assert (
        "There are no objects in empty. It has 1.5 wrong detections for each image, against 0.0 "
        "in street." in gridrank.explain("m", store=tmp_path / "results").sentences
    )


def test_a_label_error_needs_the_models_to_agree_on_its_place(tmp_path):
    truth = dataset({"bbox": [80, 80, 9, 9]}, images=(1, 2, 3))
    for model in range(3):
        same, apart = [10 + model, 10, 20, 20], [25 * model, 10, 20, 20]
        save(tmp_path, f"m{model}.json", [result(same, 0.9, 2), result(apart, 0.9, 3)])
    suite = {"task": "bbox", "predictions": str(tmp_path / "m*.json")}
    suite["ground_truth"] = str(save(tmp_path, "truth.json", truth))
    gridrank.run({"store": str(tmp_path / "results"), "resamples": 0, "suites": {"val": suite}})
    found = gridrank.explain("m0", store=tmp_path / "results").to_dict()
    assert [(error["id"], error["agreeing"]) for error in found["labelErrors"]] == [("2", 3)]


@pytest.mark.long
def test_of_two_conditions_the_gap_is_real_where_the_board_says_so(tmp_path):
    study = Study(tmp_path, seed=2, images_per_condition=20)
    for number in range(16):
        study.add(f"m{number}", "swapped", share=number / 20)
    manifest = tmp_path / "weather.csv"
    manifest.write_text(re.sub("rain|night", "clear", manifest.read_text()))
    gridrank.run(study.grid() | {"resamples": 100})
    verdicts = {}
    for entry in gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]:
        found = gridrank.explain(entry["label"], store=tmp_path / "results").to_dict()
        is_real = entry["summary"]["hardest"]["p"] <= 0.05
        verdicts[entry["label"]] = is_real, found["headline"]["beyondNoise"]
    assert set(verdicts.values()) == {(True, True), (False, False)}


def test_a_suite_can_rank_by_f1_at_a_threshold(study, tmp_path):
    grid = study.grid() | {"store": str(tmp_path), "resamples": 20}
    grid["suites"]["weather"] |= {"headline": "f1"}
    with pytest.raises(InputError, match=r"options: \{score_threshold: 0.5\}"):
        gridrank.run(grid)
    grid["suites"]["weather"]["options"] = {"score_threshold": 0.5}
    gridrank.run(grid)
    entries = gridrank.leaderboard(tmp_path).to_dict()["entries"]
    (entry,) = (entry for entry in entries if entry["label"] == "swapped")
    foggy = {image for image, weather in study.weather.items() if weather == "fog"}
    rates = counted(study.read("truth.json"), study.read("predictions/swapped.json"), 0.5, foggy)
    assert entry["conditions"]["fog"] == pytest.approx(2 / sum(1 / rate for rate in rates))
    found = gridrank.explain("swapped", store=tmp_path).to_dict()["detection"]
    assert found["f1"]["value"] == entry["conditions"]["fog"]
    said = gridrank.explain("doubled", store=tmp_path, condition="fog", threshold=0.4).sentences
    assert any(sentence.startswith("Most of the loss is duplicate") for sentence in said)
    assert "The score itself is at the suite's threshold 0.5, and all else at the other." in said


def test_a_copy_of_a_model_is_traced_to_the_row_that_it_shares(study, tmp_path):
    store = variants(study, tmp_path, epoch_1=("sound", dict), epoch_2=("sound", dict))
    with pytest.raises(InputError, match="same bytes as 'epoch_1'"):
        gridrank.explain("epoch_2", store=store)


def test_the_command_writes_text_json_and_a_page(study, tmp_path):
    emits = ["--emit=text", f"--emit=json={tmp_path}/why.json", f"--emit=html={tmp_path}/why.html"]
    flags = ["--condition", "fog", "--against", "rain", "--samples", "3", "--store", study.store]
    printed = command("explain", "shifted", "weather", *flags, *emits).stdout
    found = json.loads((tmp_path / "why.json").read_text())
    assert (found["explain_version"], found["against"], len(found["samples"])) == ("1", "rain", 3)
    assert list(found["errors"]) == list(TYPES)
    for text in " ".join(printed.split()), (tmp_path / "why.html").read_text():
        assert all(sentence in text for sentence in found["sentences"])


@pytest.mark.parametrize(
    ("question", "advice"),
    [
        ({"condition": "fogg"}, "no condition 'fogg'.*'fog'"),
        ({"condition": "fog", "against": "fog"}, "Name another condition"),
        ({"versus": "sound"}, "Name two models"),
        ({"versus": "dropped", "against": "clear"}, "Drop `against`"),
        ({"axis": "brightness"}, "give the suite `images`"),
        ({"threshold": float("nan")}, "such as 0.5"),
        ({"samples": -1}, "0 or more"),
    ],
)
def test_a_question_without_an_answer_is_refused_with_advice(study, question, advice):
    with pytest.raises(InputError, match=advice):
        gridrank.explain("sound", store=study.store, **question)

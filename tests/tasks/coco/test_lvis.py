"""LVIS's rules, against hotcoco's implementation of them."""

import json
import logging

import numpy as np
import pytest
import yaml
from pycocotools import mask as codec

import gridrank
import image_support
from coco_support import dataset, reference, result, save, scene, score, task_and_rows
from gridrank import InputError
from gridrank.coco import aggregate
from predict_support import bundles
from support import gridrank as command
from support import need

need("hotcoco")
import hotcoco  # noqa: E402

KEYS = {"ap": "AP", "ap50": "AP50", "ap75": "AP75"}
KEYS |= {f"ap_{word}": f"AP{word[0]}" for word in ("small", "medium", "large")}
KEYS |= {f"ap_{word}": f"AP{word[0]}" for word in ("rare", "common", "frequent")}
KEYS |= {"ar_300": "AR@300"} | {f"ar_{w}": f"AR{w[0]}@300" for w in ("small", "medium", "large")}


def peer(folder, truth, results, iou_type, images=None, cap=300):
    """The thirteen figures, with -1 for undefined."""
    labels = hotcoco.LVIS(str(save(folder, "peer_truth.json", truth)))
    found = hotcoco.LVISResults(labels, str(save(folder, "peer_results.json", results)), cap)
    evaluation = hotcoco.LVISEval(labels, found, iou_type)
    if images is not None:
        evaluation.params.imgIds = images
    evaluation.run()
    return [evaluation.get_results()[name] for name in KEYS.values()]


def agree(folder, truth, results, iou_type, rng, cap=300, **options):
    """On all images and on two subsets of them."""
    task, rows = task_and_rows(truth, results, iou_type, rules="lvis", max_dets=[cap], **options)
    tally = task.tally([(np.arange(len(task.ids)), rows)])
    subsets = rng.random((3, len(task.ids))) < [[1], [0.5], [0.3]]
    subsets[:, 0] = True
    ours = task.metrics(tally, subsets, [metric.key for metric in task.metric_list])
    for members, values in zip(subsets, np.array(list(ours.values())).T, strict=True):
        images = [int(task.ids[i]) for i in np.flatnonzero(members)]
        expected = peer(folder, truth, results, iou_type, images, cap)
        np.testing.assert_allclose(np.nan_to_num(values, nan=-1), expected, rtol=0, atol=1e-12)
    for key in "ap", "ap_rare", "ap_frequent":  # as error bars ask
        drawn = task.metrics(tally, subsets.repeat(6, axis=0), [key])[key]
        np.testing.assert_allclose(drawn[::6], ours[key], rtol=0, atol=1e-6)
    return ours


def federated(seed, iou_type):
    truth, results = scene(seed, iou_type)
    rng = np.random.default_rng(seed)
    ids = [category["id"] for category in truth["categories"]]
    for category in truth["categories"]:
        category["frequency"] = str(rng.choice(list("rcf")))
    for annotation in truth["annotations"]:
        del annotation["iscrowd"]
    for image in truth["images"]:
        present = {a["category_id"] for a in truth["annotations"] if a["image_id"] == image["id"]}
        image["neg_category_ids"] = [i for i in ids if i not in present and rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [i for i in present if rng.random() < 0.3]
    return truth, results


def damaged(truth, iou_type, rng):
    """Moved and relabelled copies, and false alarms. Some images get more than 300."""
    images, results = {image["id"]: image for image in truth["images"]}, []
    for annotation in truth["annotations"] * 3:
        image = images[annotation["image_id"]]
        label = annotation["category_id"]
        others = [label, label, *image["neg_category_ids"][:1], int(rng.integers(1, 1231))]
        for _ in range(1 + 3 * (annotation["image_id"] % 2)):
            box = np.array(annotation["bbox"])
            shift = rng.normal(0, 0.1, 2) * box[2:]
            found = result(None, round(rng.random(), 2), image["id"], int(rng.choice(others)))
            if iou_type == "bbox":
                found["bbox"] = [*(box[:2] + shift), *box[2:]]
            else:
                rings = [np.reshape(ring, (-1, 2)) + shift for ring in annotation["segmentation"]]
                size = image["height"], image["width"]
                mask = codec.merge(codec.frPyObjects([r.ravel().tolist() for r in rings], *size))
                found["segmentation"] = mask | {"counts": mask["counts"].decode()}
            results.append(found)
    return results


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_real_labels_are_scored_as_by_hotcoco(shared, tmp_path, iou_type):
    truth = json.loads((shared / "data/lvis-50/lvis_val_50.json").read_text())
    results = damaged(truth, iou_type, rng := np.random.default_rng(0))
    assert np.unique([found["image_id"] for found in results], return_counts=True)[1].max() > 300
    assert list(agree(tmp_path, truth, results, iou_type, rng)) == list(KEYS)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(16))
def test_random_scenes_are_scored_as_by_hotcoco(tmp_path, iou_type, seed):
    """These have shapes without an area, which hotcoco scores as the corrected mode does."""
    rng, cap = np.random.default_rng(seed), [300, 7][seed % 2]
    agree(tmp_path, *federated(seed, iou_type), iou_type, rng, cap, parity_mode="corrected")


def unchecked():
    """Each image has one cup. A fork is seen in both, and only image 1 is known to have none."""
    box = [10, 10, 50, 50]
    objects = [{"bbox": box, "image_id": image} for image in (1, 2)]
    objects.append({"bbox": box, "image_id": 3, "category_id": 2})
    truth = dataset(*objects, images=(1, 2, 3), categories=(1, 2))
    for image, absent in zip(truth["images"], ([2], [], []), strict=True):
        image |= {"neg_category_ids": absent, "not_exhaustive_category_ids": []}
    for category, frequency in zip(truth["categories"], "fr", strict=True):
        category["frequency"] = frequency
    results = [result(box, 0.5, 1), result(box, 0.6, 2), result(box, 0.7, 3, 2)]
    return truth, [*results, result(box, 0.8, 1, 2), result(box, 0.9, 2, 2)]


BY_LVIS, BY_COCO = (1 + 1 / 2) / 2, (1 + 1 / 3) / 2


@pytest.mark.parametrize(
    ("labelled", "detected", "strict", "corrected"),
    [
        # The cups' AP. With a third cup that is not found, 67 of 101 recall levels are reached.
        ({"bbox": [70, 70, 0, 9]}, None, 1, 67 / 101),
        (None, [70, 70, 0, 9], 1, 2 / 3),
        ({"bbox": [70, 70, 9, 9], "iscrowd": 1}, None, 67 / 101, 1),
    ],
)
def test_the_strict_mode_has_the_quirks_of_lvis(labelled, detected, strict, corrected):
    """Its code passes over what has no area, and knows of no crowds."""
    truth, results = unchecked()
    if labelled:
        truth["annotations"].append(dataset(labelled)["annotations"][0] | {"id": 9})
    results += [result(detected, 0.99)] if detected else []
    for mode, expected in ("strict", strict), ("corrected", corrected):
        found = score(truth, results, rules="lvis", parity_mode=mode)
        assert found.metrics["ap_frequent"] == pytest.approx(expected)


@pytest.fixture
def grid(tmp_path):
    truth, results = unchecked()
    save(tmp_path, "truth.json", truth), save(tmp_path, "m.json", results)

    def written(**settings):
        suite = {"task": "bbox", "ground_truth": "truth.json", "predictions": "m.json"} | settings
        (tmp_path / "grid.yaml").write_text(yaml.safe_dump({"suites": {"val": suite}}))
        return tmp_path / "grid.yaml"

    return written


@pytest.mark.long
def test_a_grid_takes_the_rules_of_its_ground_truth_and_says_so(grid, tmp_path, caplog):
    caplog.set_level(logging.INFO, "gridrank")
    assert gridrank.run(grid()) == pytest.approx(BY_LVIS)
    assert "is scored by LVIS's rules" in caplog.text
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []
    (entry,) = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    by_frequency = [entry["metrics"]["all"][f"ap_{n}"] for n in ("rare", "common", "frequent")]
    assert by_frequency == pytest.approx([1 / 2, None, 1])
    explained = gridrank.explain("m", store=tmp_path / "results", threshold=0).to_dict()
    assert explained["detection"]["precision"]["value"] == 3 / 4

    with pytest.raises(InputError, match=r"ar_100 is not among LVIS's.*rules: coco"):
        gridrank.run(grid(headline="ar_100"))
    caplog.clear()
    assert gridrank.run(grid(options={"rules": "coco"})) == pytest.approx(BY_COCO)
    assert "LVIS" not in caplog.text


@pytest.mark.long
def test_a_suite_keeps_the_rules_that_it_was_pinned_with(grid, tmp_path):
    for rules, expected in ({"rules": "coco"}, BY_COCO), ({}, BY_LVIS):
        pinned = tmp_path / f"{len(rules)}.json"
        command("suites", "freeze", grid(options=rules), "-o", pinned, "--version", 1 + len(rules))
        assert gridrank.run(grid(file=pinned.name)) == pytest.approx(expected)


@pytest.mark.long
def test_images_are_found_by_id_and_other_rules_predict_nothing_again(tmp_path):
    """LVIS v1 has no file names. The object in image 3 is not labelled, nor known to be absent."""
    truth = dataset({"bbox": image_support.BOX}, images=(1, 3), size=(24, 16))
    for image in truth["images"]:
        image.pop("file_name", None)
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
        photo = tmp_path / f"coco/val2017/{image['id']:012}.png"
        image_support.save(photo, image_support.scene(shade=image["id"]))
    save(tmp_path, "truth.json", truth)
    suite = {"task": "bbox", "ground_truth": "truth.json", "images": "coco"}
    for options, expected in ({"rules": "coco"}, 1 / 2), ({}, 1):
        image_support.run(tmp_path, {"val": suite | {"options": options}})
        (entry,) = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
        assert entry["metrics"]["all"]["ap"] == pytest.approx(expected)
    assert len(bundles(tmp_path / "results")) == 1


@pytest.mark.long
def test_an_edited_list_of_absent_categories_is_scored_again(grid, tmp_path):
    gridrank.run(grid())
    truth, _ = unchecked()
    truth["images"][0]["neg_category_ids"] = []
    save(tmp_path, "truth.json", truth)
    assert gridrank.run(grid()) == pytest.approx(1)


@pytest.mark.long
def test_eval_keeps_cocos_rules_with_a_warning_unless_it_is_told(grid, tmp_path):
    files = "--gt", tmp_path / "truth.json", "--dt", tmp_path / "m.json", "--iou-type", "bbox"
    usual = command("eval", *files, "--emit", f"json={tmp_path}/coco.json")
    assert "LVIS's rules are not applied" in usual.stderr
    document = json.loads((tmp_path / "coco.json").read_text())
    assert document["stats"] == reference(*unchecked())
    assert "rules" not in document
    emits = "--emit", "text", "--emit", f"json={tmp_path}/lvis.json"
    told = command("eval", *files, "--rules", "lvis", *emits)
    assert told.stderr == ""
    assert "maxDets=300 | classes=    rare ] = 0.500" in told.stdout

    (runs := tmp_path / "runs.csv").write_text("key,kind\nlvis,a\ncoco,a\n")
    (row,) = aggregate(runs, tmp_path / "lvis.json").rows
    assert (row.metrics["ap"], row.metrics["ap_rare"]) == pytest.approx((BY_LVIS, 1 / 2))
    with pytest.raises(InputError, match="same --rules"):
        aggregate(runs, [tmp_path / "lvis.json", tmp_path / "coco.json"])


@pytest.mark.parametrize(
    ("part", "change", "problem"),
    [
        ("images", {"neg_category_ids": "2"}, "neg_category_ids of the image 1 is '2'"),
        ("images", {"not_exhaustive_category_ids": [None]}, "Give a list of category ids"),
        ("categories", {"frequency": None}, "frequency of the category 1 is None"),
    ],
)
def test_bad_fields_are_refused_by_name(part, change, problem):
    truth, results = unchecked()
    truth[part][0] |= change
    with pytest.raises(InputError, match=problem):
        score(truth, results, rules="lvis")


def test_the_rules_are_refused_for_other_ground_truth():
    with pytest.raises(InputError, match="not LVIS ground truth"):
        score(dataset({"bbox": [0, 0, 9, 9]}), [], rules="lvis")


@pytest.mark.long
def test_a_suite_pinned_without_rules_warns_even_if_nothing_is_scored(grid, tmp_path):
    """As 0.1.0 pinned it. Its way out must work."""
    pinned = tmp_path / "old.json"
    command("suites", "freeze", grid(options={"rules": "coco"}), "-o", pinned)
    assert gridrank.run(grid(file=pinned.name)) == pytest.approx(BY_COCO)
    said = command("run", grid(file=pinned.name)).stderr
    assert "0 to run" in said
    assert "LVIS's rules are not applied" in said
    command("suites", "freeze", grid(), "-o", pinned, "--version", 2)
    assert gridrank.run(grid(file=pinned.name)) == pytest.approx(BY_LVIS)

"""`gridrank eval` and `gridrank aggregate`, and the documents that they write."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coco_support import dataset, reference, result, save, scene, score
from gridrank.coco import aggregate
from gridrank.cocoeval.spelling import float_text
from gridrank.errors import InputError
from support import gridrank

BOX = [10, 20, 30, 10]
SETTINGS = ["iou_type", "parity_mode", "max_dets", "use_cats"]


def validate(document, name):
    schema = json.loads(files("gridrank.cocoeval").joinpath(f"schemas/{name}.json").read_text())
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(dict(list(document.items())[1:]), schema)


def inputs(folder, truth, results, iou_type="bbox"):
    gt, dt = save(folder, "gt.json", truth), save(folder, "dt.json", results)
    return "eval", "--gt", gt, "--dt", dt, "--iou-type", iou_type


@pytest.mark.long
def test_version_1_byte_by_byte(tmp_path):
    command = inputs(tmp_path, dataset({"bbox": BOX}), [])
    out = tmp_path / "out.json"
    options = "--label", "unused", "--parity-mode", "aligned", "--emit", f"json={out}"
    done = gridrank(*command, *options, "--emit", "text")
    assert done.stdout.splitlines()[1] == (
        " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.000"
    )
    assert out.read_text().startswith(
        '{"version":"1","iou_type":"bbox","parity_mode":"strict","max_dets":[1,10,100],'
        '"use_cats":true,"lines":[{"metric":"AP","iou_threshold":null,"iou_threshold_label":'
        '"0.50:0.95","area":"all","max_dets":100,"value":0.0},{"metric":"AP","iou_threshold":0.5,'
    )
    assert out.read_text().endswith(
        ',"stats":[0.0,0.0,0.0,0.0,-1.0,-1.0,0.0,0.0,0.0,0.0,-1.0,-1.0]}\n'
    )
    validate(json.loads(out.read_text()), "eval-1")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dt.json", "gt.json", "out.json"]


@pytest.mark.long
def test_version_2(tmp_path):
    truth = dataset({"bbox": BOX}, {"bbox": BOX, "image_id": 2}, images=(1, 2, 3, 4))
    results = [result(BOX, n / 10) for n in range(5)] + [result(BOX, 0.9, 3), result(BOX, 1, 1, 50)]
    cells = [(1, "quai", "é"), (2, "quai", "dim"), (3, "yard", "dim")]
    rows = [dict(zip(("key", "site", "light"), row_cells, strict=True)) for row_cells in cells]
    manifest = {"manifest_version": "1", "key_kind": "image_id", "rows": rows}
    validate(manifest, "manifest-1")
    options = "--manifest", save(tmp_path, "m.json", manifest), "--cross", "site,light"
    options += "--label", "run", "--max-dets", "1,2,3", "--parity-mode", "corrected"
    text = gridrank(*inputs(tmp_path, truth, results), *options, "--emit", "json").stdout
    document = json.loads(text)
    validate(document, "eval-2")
    assert '"value":"é"' in text
    assert list(document) == ["version", "label", *SETTINGS, "overall", "slices"]
    assert list(document["overall"]) == ["lines", "stats", "n_images", "n_detections"]
    assert (document["overall"]["n_images"], document["overall"]["n_detections"]) == (4, 4)
    unsliced = score(truth, results, max_dets=[1, 2, 3], parity_mode="corrected")
    assert document["overall"]["stats"] == unsliced.stats
    joint = document["slices"][6:]
    assert list(joint[0]) == ["axis", "value", "n_images", "n_detections", "lines", "stats"]
    assert [(s["value"], s["n_images"], s["n_detections"], s["stats"][8]) for s in joint] == [
        ("quai::dim", 1, 0, 0),
        ("quai::é", 1, 3, 1),
        ("yard::dim", 1, 1, -1),
        ("yard::é", 0, 0, -1),
        ("__unassigned__", 1, 0, -1),
    ]


@pytest.mark.long
def test_the_keypoint_plan_with_sigmas_and_classes(tmp_path):
    truth, results = scene(5, "keypoints", keypoints=3)
    options = "--sigmas", "0.1,0.2,0.3", "--per-class", "--emit", "json"
    document = json.loads(gridrank(*inputs(tmp_path, truth, results, "keypoints"), *options).stdout)
    validate(document, "eval-1")
    sigmas = np.array([0.1, 0.2, 0.3])
    assert document["stats"] == reference(truth, results, "keypoints", kpt_oks_sigmas=sigmas)
    assert list(document) == ["version", *SETTINGS, "lines", "stats", "per_class"]
    parts = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "medium"), (None, "large")]
    assert [
        (n["metric"], n["iou_threshold"], n["area"], n["max_dets"]) for n in document["lines"]
    ] == [(metric, *part, 20) for metric in ("AP", "AR") for part in parts]


def test_slices_and_classes_as_text(tmp_path):
    manifest = tmp_path / "m.csv"
    manifest.write_text("key,sky\n1,{fog}\n")
    truth = dataset({"bbox": BOX}, categories=(1, 2))
    text = score(truth, [result(BOX)], manifest=manifest, per_class=True).to_text()
    assert text.split("\n\n")[1:] == [
        "axis  value           images     ap   ap50   ap75  ap_small  ap_medium  ap_large\n"
        "sky   {fog}                1  1.000  1.000  1.000     1.000          -         -\n"
        "sky   __unassigned__       0      -      -      -         -          -         -",
        "id  category     ap\n 1  class 1   1.000\n 2  class 2       -\n",
    ]


@pytest.mark.long
def test_conventions_as_flags(tmp_path):
    command = inputs(
        tmp_path, dataset({"bbox": BOX}), [result([0.1, 0.2, 0.4, 0.3], category_id=0)]
    )
    command += "--box-format", "xyxy", "--box-units", "normalized", "--no-use-cats"
    for category_map in ("0:1", save(tmp_path, "map.json", {"0": 1})):
        assert "= 1.000" in gridrank(*command, "--category-map", category_map).stdout


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cross", "a,b"], "no manifest"),
        (["--max-dets", "1,x"], "Write it like 1,10,100"),
        (["--max-dets", "1,10,-5"], "max_dets"),
        (["--sigmas", "0.1"], "no option 'sigmas'"),
        (["--emit", "json=nowhere/out.json"], "a folder that exists"),
    ],
)
def test_a_wrong_option_exits_with_2(tmp_path, options, message):
    done = gridrank(*inputs(tmp_path, dataset(), []), *options, code=2, cwd=tmp_path)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "text", ["-1.0", "0.0", "1.0", "0.0001", "0.00001", "0.00001234", "9.9e-6", "1e-7", "1e+16"]
)
def test_floats_are_spelt_as_the_format_says(text):
    assert float_text(float(text)) == text


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_read_back(value):
    assert json.loads(float_text(value)) == value


@pytest.fixture
def runs(tmp_path):
    """Documents by hand. `ap_small` is undefined in some."""

    def write(name, ap, small, label=None, iou_type="bbox"):
        line = {"metric": "AP", "iou_threshold_label": "0.50:0.95", "max_dets": 100}
        lines = [line | {"area": "all", "value": ap}, line | {"area": "small", "value": small}]
        body = {"version": "2", "label": label, "overall": {"lines": lines}}
        body = body if label else {"version": "1", "lines": lines}
        save(tmp_path / "runs", f"{name}.json", body | {"iou_type": iou_type, "later": 1})

    (tmp_path / "runs").mkdir()
    write("a", 0.1, 0.25)
    write("b", 0.2, -1)
    write("c", 0.3, None, label="third")
    write("d", 0.5, 0.0, label="base")
    (tmp_path / "m.csv").write_text("key,sky,level\na,fog,1\nb,fog,2\nthird,fog,2\nbase,clean,0\n")
    return write


def test_means_and_ratios(tmp_path, runs):
    options = "--baseline", "clean", "--metric", "ap_small", "--metric", "ap", "--emit", "json"
    done = gridrank(
        "aggregate", "--manifest", "m.csv", "--results", "runs/*.json", *options, cwd=tmp_path
    )
    document = json.loads(done.stdout)
    validate(document, "aggregate-1")
    assert list(document) == ["aggregate_version", "baseline", "metrics", "rows"]
    assert document["metrics"] == ["ap_small", "ap_small__rpc", "ap", "ap__rpc"]
    assert list(document["rows"][0]) == ["axis", "value", "n_runs", "metrics"]
    fog = (0.1 + 0.2 + 0.3) / 3
    assert [(*list(row.values())[:3], *row["metrics"].values()) for row in document["rows"]] == [
        ("level", "0", 1, 0.0, None, 0.5, None),
        ("level", "1", 1, 0.25, None, 0.1, None),
        ("level", "2", 2, None, None, 0.25, None),
        ("sky", "clean", 1, 0.0, None, 0.5, 1.0),
        ("sky", "fog", 3, 0.25, None, fog, fog / 0.5),
    ]


def test_a_glob_that_the_shell_expanded(tmp_path, runs):
    paths = sorted((tmp_path / "runs").iterdir())
    done = gridrank("aggregate", "--manifest", tmp_path / "m.csv", "--results", *paths)
    assert done.stdout.splitlines()[0].split() == ["axis", "value", "runs", "ap", "ap_small"]
    assert done.stdout.splitlines()[-1].split() == ["sky", "fog", "3", "0.200", "0.250"]


def test_what_does_not_join_is_skipped_with_a_warning(tmp_path, runs, caplog):
    runs("a", 0.9, 0.9, label="renamed")
    found = aggregate(tmp_path / "m.csv", tmp_path / "runs", baseline="claen")
    assert found.rows[-1].n_runs == 2
    assert "skipped 1 run without a row: 'renamed'" in caplog.text
    assert "skipped 1 row without a run: 'a'" in caplog.text
    assert "Did you mean 'clean'" in caplog.text


@pytest.mark.parametrize(("iou_type", "columns"), [("bbox", 24), ("keypoints", 17)])
def test_default_columns_of_real_documents(tmp_path, iou_type, columns):
    summary = score(*scene(5, iou_type), iou_type)
    (tmp_path / "run.json").write_text(summary.to_json())
    rows = [{"key": "run", "sky": "fog"}]
    manifest = save(
        tmp_path, "m.json", {"manifest_version": "1", "key_kind": "result", "rows": rows}
    )
    found = aggregate(manifest, tmp_path / "*.json")
    assert (len(found.metrics), found.metrics) == (columns, sorted(found.metrics))
    means = found.rows[0].metrics
    assert means["ap50"] == means[f"AP_0.50_all_{summary.max_dets[-1]}"] == summary.stats[1]


def test_what_cannot_be_aggregated_is_named(tmp_path, runs):
    def refused(message, results="runs", **options):
        with pytest.raises(InputError, match=message):
            aggregate(tmp_path / "m.csv", tmp_path / results, **options)

    refused("no file matches", "nothing/*.json")
    refused("No joined run has the metric 'ap50'", metrics=["ap50"])
    runs("b", 0.2, 0.2, iou_type="segm")
    refused(r"a\.json is bbox, and .*b\.json is segm")
    save(tmp_path / "runs", "b.json", {"version": "3"})
    refused(r"b\.json: version is '3'")
    save(tmp_path / "runs", "b.json", {"version": "1", "iou_type": "bbox"})
    refused(r"b\.json: not an eval document.*lines")

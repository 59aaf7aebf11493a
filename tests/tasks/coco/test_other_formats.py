"""Pascal VOC, BDD100K and tables of detections, and files that are in the wrong place."""

import contextlib
import json
import os
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from coco_support import dataset, pycocotools, result, save, write
from gridrank.coco import evaluate
from gridrank.errors import InputError
from gridrank.readers.formats import identify
from gridrank.tasks.registry import open_task

ONE = pytest.approx(1)


def voc_object(name, corners, difficult=0, more=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    facts = f"<name>{name}</name><difficult>{difficult}</difficult>"
    return f"<object>{more}{facts}<bndbox>{box}</bndbox></object>"


def voc_file(*objects, size=(200, 100)):
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>old.jpg</filename>{sides}{''.join(objects)}</annotation>"


CAT = voc_object("cat", (11, 21, 30, 60))


def test_voc_counts_pixels_from_1_and_parts_are_no_objects(tmp_path, caplog):
    head = voc_object("head", (1, 1, 5, 5)).replace("object>", "part>")
    write(
        tmp_path / "Annotations",
        {"a.xml": voc_file(voc_object("cat", (11, 21, 30, 60), more=head))},
    )
    task = open_task("bbox", tmp_path)
    assert (task.truth.boxes.tolist(), task.classes) == ([[10, 20, 20, 40]], {"1": "cat"})
    assert (task.file_names, task.declared_size(0), caplog.text) == (["a.jpg"], (100, 200), "")
    write(tmp_path / "Annotations", {"a.xml": voc_file(voc_object("cat", (0, 20, 30, 60)))})
    open_task("bbox", tmp_path)
    assert "first_pixel to 0" in caplog.text
    assert open_task("bbox", tmp_path, {"first_pixel": 0}).truth.boxes.tolist() == [[0, 20, 30, 40]]


def test_voc_splits_classes_and_a_size_of_0(tmp_path):
    write(tmp_path / "Annotations", {"a.xml": voc_file(CAT, size=(0, 0)), "b.xml": voc_file(CAT)})
    write(tmp_path / "ImageSets/Main", {"val.txt": "a\n"})
    Image.new("RGB", (64, 80)).save(write(tmp_path / "JPEGImages", {}) / "a.png")
    task = open_task(
        "bbox", tmp_path, {"split": "val", "classes": ["__background__", "dog", "cat"]}
    )
    assert (task.file_names, task.images) == (["a.png"], tmp_path / "JPEGImages")
    assert (task.declared_size(0), task.classes) == ((80, 64), {"1": "dog", "2": "cat"})


@pytest.mark.parametrize(
    ("first", "ap"),
    [
        ([[100, 0, 80, 80]], 1),
        ([[100, 0, 80, 80]] * 2, 1),  # pycocotools' ignored objects excuse only one
        ([[110, 10, 20, 20]], 0.5),  # a crowd would excuse what lies inside it
    ],
)
def test_difficult_objects_excuse_as_in_voc(tmp_path, first, ap):
    write(tmp_path / "gt", {"a.xml": voc_file(CAT, voc_object("cat", (101, 1, 180, 80), 1))})
    found = [result(box, 0.9, "a") for box in first] + [result([10, 20, 20, 40], 0.5, "a")]
    summary = evaluate(tmp_path / "gt", save(tmp_path, "dt.json", found), iou_type="bbox")
    assert summary.metrics["ap"] == pytest.approx(ap)


def test_a_detection_of_a_difficult_object_does_not_find_its_neighbour(tmp_path):
    write(tmp_path / "gt", {"a.xml": voc_file(CAT, voc_object("cat", (13, 21, 32, 60), 1))})
    found = save(tmp_path, "dt.json", [result([12, 20, 20, 40], 0.9, "a")])
    assert evaluate(tmp_path / "gt", found, iou_type="bbox").metrics["ap50"] == 0


def test_real_voc_files_score_as_pycocotools_does_when_told_what_to_ignore(shared):
    data = shared / "data/voc-40"
    names, objects, found = (data / "voc.names").read_text().split(), [], []
    for image, file in enumerate(sorted(data.glob("Annotations/*.xml")), 1):
        root = ElementTree.parse(file).getroot()
        for item in root.findall("object"):
            x1, y1, x2, y2 = (
                float(item.findtext(f"bndbox/{n}")) for n in ("xmin", "ymin", "xmax", "ymax")
            )
            fields = {"bbox": [x1 - 1, y1 - 1, x2 - x1 + 1, y2 - y1 + 1], "image_id": image}
            # An area in no range is how pycocotools ignores an object that is no crowd.
            fields |= {"area": -1} if item.findtext("difficult") == "1" else {}
            objects.append(fields | {"category_id": names.index(item.findtext("name"))})
        size = [int(root.findtext(f"size/{side}")) for side in ("width", "height")] * 2
        with contextlib.suppress(FileNotFoundError):
            for label, score, x, y, w, h in np.loadtxt(
                data / f"detections/{file.stem}.txt", ndmin=2
            ):
                box = np.multiply([x - w / 2, y - h / 2, w, h], size).tolist()
                found.append(result(box, score, image, int(label)))
    expected = pycocotools(dataset(*objects, images=range(1, 41), categories=range(20)), found)
    summary = evaluate(
        data / "Annotations", data / "detections", iou_type="bbox", score_column="second"
    )
    assert summary.stats[:3] == pytest.approx(expected.stats[:3], abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "declares XML entities"),
        (voc_file(CAT)[:-20], "not valid XML"),
        (voc_file(voc_object("cat", (1, 2, "x", 4))), "object 1: bndbox/xmax is 'x'"),
        (voc_file(voc_object("cat", (1, 2, 3, 4), "maybe")), "difficult is 'maybe'"),
        (voc_file(f"<objects>{CAT}</objects>"), "<objects> holds a box"),
    ],
)
def test_faulty_xml_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"a.xml.*{message}"):
        open_task("bbox", write(tmp_path, {"a.xml": text}), {"format": "voc"})


def label(category, x, **more):
    return {"category": category, "box2d": {"x1": x, "y1": 10, "x2": x + 19, "y2": 49}} | more


FRAMES = [
    {
        "name": "0000aaaa-0000aaaa.jpg",
        "attributes": {"weather": "clear"},
        "labels": [
            label("person", 0),
            label("other person", 100),
            {"category": "lane", "poly2d": []},
        ],
    },
    {
        "name": "0000bbbb-0000bbbb.jpg",
        "attributes": {"weather": "rainy"},
        "labels": [label("car", 0)],
    },
    {"name": "0000cccc-0000cccc.jpg", "attributes": {"weather": "rainy"}, "labels": None},
]
FOUND = [
    FRAMES[0] | {"labels": [label("pedestrian", 100, score=0.9), label("person", 0, score=0.5)]}
]


@pytest.mark.parametrize("form", ["list", "wrapped", "file for each"])
def test_bdd100k_has_its_classes_ignored_objects_and_axes(tmp_path, form):
    truth = save(tmp_path, "gt.json", FRAMES if form == "list" else {"frames": FRAMES})
    if form == "file for each":
        truth = write(tmp_path / "gt", {})
        for frame in FRAMES:
            own = {"name": frame["name"][:-4], "frames": [{"objects": frame["labels"] or []}]}
            save(truth, f"{own['name']}.json", own | {"attributes": frame["attributes"]})
    task = open_task("bbox", truth)
    assert (task.classes["1"], task.classes["10"]) == ("pedestrian", "traffic sign")
    assert (task.truth.boxes[0].tolist(), task.declared_size(0)) == ([0, 10, 20, 40], (720, 1280))
    summary = evaluate(truth, save(tmp_path, "dt.json", FOUND), iou_type="bbox", axes=["weather"])
    slices = [(part.value, part.n_images, part.metrics["ap"]) for part in summary.slices]
    assert slices[:2] == [("clear", 1, ONE), ("rainy", 2, 0)]


def test_a_class_that_bdd100k_lacks_is_named(tmp_path, caplog):
    open_task("bbox", save(tmp_path, "gt.json", [FRAMES[1] | {"labels": [label("Car", 0)]}]))
    assert "'Car' is not among BDD100K's classes" in caplog.text


def test_real_bdd100k_files_give_the_toolkits_figures(shared):
    data = shared / "data/bdd100k-202"
    summary = evaluate(data / "labels.json", data / "predictions.json", iou_type="bbox")
    assert summary.stats[0] == 0.34029392668401016
    assert summary.stats[1:3] == pytest.approx([0.553239004090397, 0.3493873359997877], abs=1e-15)


def test_fields_of_coco_images_are_axes_that_no_predictor_is_given(tmp_path):
    truth = dataset({"bbox": [1, 1, 5, 5]}, images=(10, 9))
    truth["images"][0] |= {"weather": "fog", "tags": [1], "attributes": {"hour": 7.0}}
    task = open_task("bbox", save(tmp_path, "gt.json", truth))
    assert task.axis_columns().to_pydict() == {"hour": [None, "7"], "weather": [None, "fog"]}
    assert task.fields is None


TRUTH = dataset({"bbox": [10, 20, 30, 40], "category_id": 2}, categories=(1, 2))
TRUTH["images"][0]["file_name"] = "val/a.jpg"


@pytest.mark.parametrize(
    "text",
    [
        "image_id,category_id,score,x,y,w,h\n1,2,0.9,10,20,30,40",
        "file,width,height,class,xmin,ymin,xmax,ymax,conf\na.jpg,99,99,class 2,10,20,40,60,.9",
        "Image;Label;Conf;x_center;y_center;W;H\nC:\\val\\a.jpg;2;0,9;25,0;40;30;40\na.jpg;;;;;;",
        "image_id,class,name,score,bbox_left,bbox_top,bbox_w,bbox_h\na,1,class 2,1,10,20,30,40",
    ],
)  # fmt: skip
def test_a_tables_columns_settle_how_it_is_read(tmp_path, text):
    files = save(tmp_path, "gt.json", TRUTH), write(tmp_path, {"dt.csv": text}) / "dt.csv"
    assert evaluate(*files, iou_type="bbox").metrics["ap"] == ONE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,class,score,a,b,c,d\n1,2,1,1,1,1,1", "none of the columns .* gives the box"),
        ("image_id,class,score,x,y,w,h\n1,2,,1,1,1,1", "line 2: score is empty"),
        ("image_id,class,score,x,y,w,h\n5,2,1,1,1,1,1", "no single image .* is '5'"),
        ("image_id,class,score,x,y,w,h\n1,cow,1,1,1,1,1", "none of the classes 'cow'"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, text, message):
    files = save(tmp_path, "gt.json", TRUTH), write(tmp_path, {"dt.csv": text}) / "dt.csv"
    with pytest.raises(InputError, match=message):
        evaluate(*files, iou_type="bbox")


SAMPLES = {
    "gt.json": json.dumps(TRUTH),
    "dt.json": json.dumps([result([10, 20, 30, 40], category_id=2, file_name="a.jpg")]),
    "dt.csv": "image_id,class,score,x1,y1,x2,y2\n1,2,0.9,10,20,40,60\n",
    "bdd.json": json.dumps({"frames": FRAMES, "config": {"imageSize": {"height": 9, "width": 9}}}),
    "bdd_dt.json": json.dumps(FOUND),
    "voc/a.xml": voc_file(CAT),
    "data.yaml": "path: .\nval: [images]\nnc: 2\nnames: {0: a, 1: b}\nkpt_shape: [1, 3]\n",
    "labels/a.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 2\n",
    "run/a.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 0.7 0.9\n",
    "polygons/a.txt": "0 0.1 0.1 0.5 0.1 0.5 0.5 0.9\n",
    "cvat.xml": "<annotations><version>1.1</version><meta></meta></annotations>",
    "studio.json": '[{"annotations": [{"result": [{"from_name": "a", "to_name": "b"}]}]}]',
}


@pytest.fixture
def samples(tmp_path):
    Image.new("RGB", (50, 50)).save(write(tmp_path / "images", {}) / "a.png")
    return write(tmp_path, SAMPLES)


@pytest.mark.parametrize(
    ("truth", "found", "message"),
    [
        ("gt.json", "data.yaml", "data.yaml: is a YOLO data set's YAML file, in the place of"),
        ("gt.json", "voc", "voc: is Pascal VOC ground truth, in the place of"),
        ("gt.json", "bdd.json", "bdd.json: is BDD100K .* ground truth, in the place of"),
        ("gt.json", "run/a.txt", "a.txt: is one image's YOLO text file. Give its folder"),
        ("dt.csv", "dt.json", "dt.csv: is a table of detections"),
        ("bdd_dt.json", "dt.json", "bdd_dt.json: is a file of BDD100K .* predictions"),
        ("polygons", "dt.json", "polygons: is a folder of YOLO predictions"),
        ("voc/a.xml", "dt.json", "a.xml: is one image's Pascal VOC labels. Give the folder"),
        ("cvat.xml", "dt.json", "cvat.xml: is CVAT's own XML. Export"),
        ("studio.json", "dt.json", "studio.json: is Label Studio's own JSON. Export"),
        ("images", "dt.json", "images: is a folder, and its files do not show a format"),
    ],
)
def test_a_known_format_in_the_wrong_place_is_named(samples, truth, found, message):
    with pytest.raises(InputError, match=message):
        evaluate(samples / truth, samples / found, iou_type="bbox")


ROUNDS = int(os.environ.get("GRIDRANK_FUZZ_ROUNDS", 120))
PATCHES = [*'{}[]<>/,:;"\\ \n-.e019&\0é', "", "null", "nan", "1e999", "9" * 400, "[[]]", "~", "../"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "truth", "found", "iou_type"),
    [
        ("dt.json", "gt.json", "dt.json", "bbox"),
        ("dt.csv", "gt.json", "dt.csv", "bbox"),
        ("bdd.json", "bdd.json", "bdd_dt.json", "bbox"),
        ("bdd_dt.json", "bdd.json", "bdd_dt.json", "bbox"),
        ("voc/a.xml", "voc", "polygons", "bbox"),
        ("data.yaml", "data.yaml", "run", "keypoints"),
        ("labels/a.txt", "data.yaml", "run", "keypoints"),
        ("run/a.txt", "data.yaml", "run", "keypoints"),
        ("polygons/a.txt", "voc", "polygons", "bbox"),
    ],
)
def test_damaged_files_give_a_score_or_a_refusal(samples, name, truth, found, iou_type):
    rng, text, refused = np.random.default_rng(0), SAMPLES[name], 0
    for _ in range(ROUNDS):
        at = rng.integers(len(text))
        damaged = (
            text[:at] + PATCHES[rng.integers(len(PATCHES))] + text[at + rng.choice([0, 1, 3]) :]
        )
        write(samples, {name: damaged})
        identify(samples / name)
        try:
            ap = evaluate(samples / truth, samples / found, iou_type=iou_type).stats[0]
        except InputError:
            refused += 1
        else:
            assert ap == -1 or 0 <= ap <= 1
    assert 0 < refused < ROUNDS


def test_another_scalabel_set_gets_none_of_bdd100ks_merges(tmp_path):
    names = ["car", "van", "trailer"]
    frames = [{"name": f"cam_{n}.jpg", "labels": [label(name, 0)]} for n, name in enumerate(names)]
    found = [frames[n] | {"labels": [label("car", 0) | {"score": 0.9 - n / 9}]} for n in (0, 1)]
    files = save(tmp_path, "gt.json", frames), save(tmp_path, "dt.json", found)

    def ap(**options):
        return evaluate(*files, iou_type="bbox", **options).metrics["ap"]

    assert ap() == pytest.approx(1 / 3)  # only the car is found
    assert open_task("bbox", files[0], {"classes": ["BACKGROUND", "car"]}).classes == {"1": "car"}
    assert len(open_task("bbox", files[0], {"classes": ["car"]}).truth.boxes) == 1
    ten = open_task("bbox", save(tmp_path, "bdd.json", FRAMES)).classes.values()
    assert ap(classes=list(ten)) == ONE

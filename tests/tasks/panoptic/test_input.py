"""Files and outputs as people make them give the clean score, or a message that names the cause."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from gridrank import InputError, PredictionWriter
from gridrank.bundles.validator import validate_bundle
from gridrank.samples.finder import locate
from gridrank.tasks.registry import open_task, with_classes_read
from panoptic_support import (
    CAR,
    PERSON,
    ROAD,
    SKY,
    colours,
    edit,
    save_ids,
    save_set,
    save_truth,
    scores,
)

IDS = np.array([[1, 1, 2, 2], [1, 2, 2, 2]])
TRUTH, MODEL, PNG = Path("truth.json"), Path("model.json"), Path("model/2.png")
CLEAN = pytest.approx((3 / 4 + 4 / 5) / 2)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_truth(Path(), [([[300, 300, 70000, 70000]] * 2, {300: CAR, 70000: ROAD})] * 2)
    save_set(MODEL, [(IDS, {1: CAR, 2: ROAD})] * 2)


def pq_of(model=MODEL, **options):
    return scores(TRUTH, model, **options)["pq"]


def annotation(path=MODEL, **fields):
    edit(path, lambda d: d["annotations"][1].update(fields))


def segment(path=MODEL, **fields):
    edit(path, lambda d: d["annotations"][1]["segments_info"][0].update(fields))


def with_palette(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    image.save(PNG)


def as_text(path):
    document = json.loads(path.read_text(), parse_int=str)
    path.write_text(json.dumps(document), encoding="utf-8-sig")


def flip_a_bit():
    data = bytearray(PNG.read_bytes())
    data[data.index(b"IDAT") + 8] ^= 1
    PNG.write_bytes(data)


HARMLESS = {
    "RGBA": lambda: Image.fromarray(np.dstack([colours(IDS), IDS.astype(np.uint8)])).save(PNG),
    "a palette of the colours": lambda: with_palette(3 - IDS, [0, 0, 0, 2, 0, 0, 1, 0, 0]),
    "a palette for show": lambda: with_palette(IDS, [0, 0, 0, 200, 0, 0, 0, 200, 0]),
    "grey": lambda: Image.fromarray(IDS.astype(np.uint8)).save(PNG),
    "16-bit grey": lambda: Image.fromarray(IDS.astype(np.uint16)).save(PNG),
    "a BOM and numbers as text": lambda: [as_text(path) for path in (TRUTH, MODEL)],
    "a bare list": lambda: MODEL.write_text(
        json.dumps(json.loads(MODEL.read_text())["annotations"][::-1])
    ),
    "a file's name as the id": lambda: annotation(image_id="2.jpg"),
    "the photo's name": lambda: annotation(file_name="2.jpg"),
    "a path on another machine": lambda: annotation(file_name="C:\\runs\\2.png"),
    "a path out of the folder": lambda: annotation(file_name="../truth/2.png"),
    "no areas or crowds": lambda: segment(TRUTH, area=None, iscrowd=None),
    "no images": lambda: edit(TRUTH, lambda d: d.pop("images")),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_other_ways_to_save_give_the_same_score(change):
    HARMLESS[change]()
    assert pq_of() == CLEAN


FAULTS = {
    "2.png, predicted for scene_id '2', has pixels with the id 9, which": lambda: save_ids(
        PNG, np.where(np.eye(2, 4), 9, IDS)
    ),
    "2.png, .* has no pixel with the id 1, which": lambda: save_ids(PNG, IDS * 0 + 2),
    "2.png, .* red and blue swapped": lambda: save_ids(PNG, IDS << 16),
    "2.png, .* is a damaged PNG .a checksum": flip_a_bit,
    "2.png, .* cut short": lambda: PNG.write_bytes(PNG.read_bytes()[:-20]),
    "'2': model/2.png is empty": lambda: PNG.write_bytes(b""),
    "model/2.png is a JPEG": lambda: Image.fromarray(colours(IDS)).save(PNG, "JPEG"),
    "model/2.png is 2x4, and truth/2.png is 4x2": lambda: save_ids(PNG, IDS.T),
    "model.json, image_id '2': model/2.png: No such file": PNG.unlink,
    "Put every PNG in the folder model,": lambda: shutil.rmtree("model"),
    "model.json, image_id '2': .* category_id 0, .* 3 to 20": lambda: segment(category_id=0),
    "model.json, image_id '2': .* the id 2 more than once": lambda: segment(id=2),
    "the id 0 in segments_info, and 0 is void": lambda: segment(id=0),
    "ids from 2 to 16777216": lambda: segment(id=1 << 24),
    r"annotations\[1\].segments_info\[0\].id: .* Found 1.5": lambda: segment(id=1.5),
    "model.json: has no annotation for image_id '2'": lambda: edit(
        MODEL, lambda d: d["annotations"].pop()
    ),
    "model.json: unknown image_id 77": lambda: annotation(image_id=77),
    r"annotations\[0\] and annotations\[1\] are both": lambda: annotation(image_id=1),
    "several annotations have the file_name '1.png'": lambda: annotation(file_name="1.png"),
    "'1.png', which in truth.json is that of image_id '1'": lambda: edit(
        MODEL, lambda d: [a.update(image_id=3 - a["image_id"]) for a in d["annotations"]][::-1]
    ),
    "use `task: segm`": lambda: MODEL.write_text('[{"image_id": 1, "segmentation": {}}]'),
    "truth.json: truth has no PNG '2.png', for image_id '2'": Path("truth/2.png").unlink,
    "truth.json, image_id '2': truth/2.png has pixels with the id 300,": lambda: segment(
        TRUTH, id=4
    ),
    "4 pixels with the id 300, .* the area 16.*trust_seg": lambda: segment(TRUTH, area=16),
    "truth.json: .* image_id 2 has the category_id 4": lambda: segment(TRUTH, category_id=4),
    r"truth.json, annotations\[1\]: .* 1 is repeated": lambda: annotation(TRUTH, image_id=1),
    "the category 3 has no isthing": lambda: edit(
        TRUTH, lambda d: d["categories"][0].pop("isthing")
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    FAULTS[message]()
    with pytest.raises(InputError, match=message):
        pq_of()


def test_a_folder_is_no_model():
    with pytest.raises(InputError, match=r"Name the JSON file .* model\.json"):
        pq_of(Path("model"))


def test_pngs_may_lie_beside_the_only_json_file():
    shutil.move(MODEL, "model/found.json")
    assert pq_of(Path("model/found.json")) == CLEAN
    shutil.copy("model/found.json", "model/other.json")
    with pytest.raises(InputError, match="in the folder model/found,"):
        pq_of(Path("model/found.json"))


def test_the_true_pngs_may_be_elsewhere():
    shutil.move("truth", "masks")
    with pytest.raises(InputError, match="png_folder"):
        pq_of()
    assert pq_of(png_folder="masks") == CLEAN


def test_acdcs_pngs_are_found_in_their_sequences():
    def rename(document):
        for listed in document["annotations"]:
            name = f"GOPR_frame_00000{listed['image_id']}_gt_panoptic.png"
            shutil.move(f"truth/{listed['file_name']}", f"fog/val/GOPR/{name}")
            listed["file_name"] = name if listed["image_id"] == 1 else f"fog/val/GOPR/{name}"

    Path("fog/val/GOPR").mkdir(parents=True)
    edit(TRUTH, rename)
    Path("truth").rmdir()
    assert pq_of() == CLEAN


def test_cityscapes_images_are_found_under_their_real_names():
    frames = [f"ulm_000000_00000{number}" for number in (1, 2)]

    def rename(document):
        for frame, listed in zip(frames, document["annotations"], strict=True):
            listed["image_id"] = frame
        document["images"] = [{"id": f, "file_name": f"{f}_gtFine_leftImg8bit.png"} for f in frames]

    edit(TRUTH, rename)
    photos = [Path(f"val/ulm/{frame}_leftImg8bit.png") for frame in frames]
    for photo in photos:
        save_ids(photo, IDS)
    task = open_task("panoptic", TRUTH)
    found = locate(Path("val"), dict(enumerate(task.file_names)), task)
    assert list(found.values()) == photos
    assert task.index.find_id_or_file(photos[1].name) == 1


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ((0, 2), {"category_map": "zero-based"}),
        ((1, 3), {"category_map": "one-based"}),
        ((0, ROAD), {"category_map": {0: CAR}}),
        ((1, 0), {"predicted_classes": ["Road", "car"]}),
        ((1, 0), {"predicted_classes": "names.txt"}),
    ],
)
def test_a_models_own_numbering(labels, options):
    Path("names.txt").write_text("road\ncar\n")
    save_set(MODEL, [(IDS, dict(enumerate(labels, 1)))] * 2)
    assert pq_of(**with_classes_read("panoptic", options, Path())) == CLEAN
    assert open_task("panoptic", TRUTH).layout() != (
        open_task("panoptic", TRUTH, with_classes_read("panoptic", options, Path())).layout()
    )


def test_a_files_own_categories_decide_and_a_foreign_class_becomes_void(caplog):
    named = [{"id": ROAD, "name": "car"}, {"id": CAR, "name": "lake"}]
    save_set(MODEL, [(IDS, {1: ROAD, 2: CAR})] * 2, categories=named)
    assert pq_of() == pytest.approx((3 / 4 + 0) / 2)
    assert "joined by name" in caplog.text
    assert "'lake' become void" in caplog.text


def test_classes_in_another_order_are_noticed(caplog):
    save_truth(Path(), [(IDS, {1: CAR, 2: ROAD})] * 4)
    save_set(MODEL, [(IDS, {1: PERSON, 2: SKY})] * 4)
    assert pq_of() == 0
    assert "'person on car', 'sky on road'" in caplog.text


def written(options=None, **output):
    listed = [{"id": 1, "category_id": CAR}, {"id": 2, "category_id": ROAD}]
    output = {"segmentation": IDS, "segments_info": listed} | output
    with PredictionWriter("model.parquet", "panoptic", TRUTH, options=options) as writer:
        writer.write_outputs([1, 2], [output] * 2)
    return Path("model.parquet")


def test_outputs_as_frameworks_give_them():
    listed = [{"id": np.int64(1), "category_id": np.array(CAR)}, {"id": 2.0, "category_id": "8"}]
    assert pq_of(written(segmentation=IDS[None].astype(np.float32), segments_info=listed)) == CLEAN
    assert pq_of(written(segmentation=np.full((2, 4), -1.0), segments_info=[])) == 0
    fused = [{"id": 1, "label_id": 0}, *[{"id": 2, "label_id": 2, "was_fused": True}] * 2]
    assert pq_of(written({"category_map": "zero-based"}, segments_info=fused)) == CLEAN


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"segments_info": None}, "Return segmentation"),
        ({"segments_info": [{"id": 1, "label_id": CAR}]}, "label_id, .* predicted_classes"),
        ({"segments_info": [{"id": 1}]}, "only 'id'. Give its category_id"),
        ({"segments_info": [{"id": 1, "category_id": CAR}]}, "pixels with the id 2"),
        ({"segmentation": IDS * 0 + 1}, "no pixel with the id 2"),
        ({"segmentation": IDS / 2}, "from 0.5 to 1"),
        ({"segmentation": IDS + (1 << 24)}, "below 16,777,216"),
        ({"segmentation": colours(IDS)}, r"shape \(2, 4, 3\)"),
        ({"segmentation": IDS.T}, "is 2x4, and truth/1.png is 4x2"),
    ],
)
def test_a_faulty_output_is_named(output, message):
    with pytest.raises(InputError, match=f"scene_id '1': the prediction .*{message}"):
        written(**output)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("segment_ids", [1, 3], "pixels with the id 2"),
        ("category_ids", [CAR], "2 segment_ids and 1 category_ids"),
        ("category_ids", [CAR, 4], "category_id 4"),
    ],
)
def test_validation_looks_into_a_bundle(column, values, message):
    table = pq.read_table(path := written())
    place = table.column_names.index(column)
    pq.write_table(table.set_column(place, column, pa.array([values] * 2)), path)
    with pytest.raises(InputError, match=message):
        validate_bundle(path, open_task("panoptic", TRUTH), np.arange(2))

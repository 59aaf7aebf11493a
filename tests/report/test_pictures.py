"""Galleries draw each thing where it is, in the colour of its verdict, on what the model saw."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

from gridrank.explanations.images import SuiteImages
from gridrank.explanations.lookup import find_rows
from gridrank.explanations.row import StoredRow
from gridrank.report.explanation_page import as_html
from gridrank.report.pictures import Shown, Wanted, gallery
from gridrank.report.pictures.canvas import Canvas
from gridrank.report.writeup import FigureTable, Gallery, Picture, Writeup
from gridrank.store.folder import Store
from image_support import save
from report_support import HOSTILE
from support import gridrank, need

ZOOM = 4
"""The images are 120 by 90."""
COLOURS = {
    "orange": (235, 110, 20),
    "blue": (86, 180, 233),
    "yellow": (240, 228, 66),
    "white": (255, 255, 255),
    "grey": (170, 170, 170),
}
FOUND, LOST, CROWD = [10, 10, 30, 20], [70, 10, 30, 20], [10, 65, 20, 20]
HIT, GHOST, FAINT = [10, 10, 30, 23], [70, 50, 30, 20], [40, 65, 20, 20]
SPY = """\
import numpy as np


class Spy:
    def __init__(self, checkpoint, device): pass

    def __call__(self, samples):
        for sample in samples:
            np.save(f"{__file__}.{sample.id}.{int(sample.image.std())}.npy", sample.image)
        return [{"boxes": [], "scores": [], "labels": []} for _ in samples]
"""


def thing(box, **more):
    """As a box, as the triangle that is its lower left half, and as that triangle's corners."""
    x, y, w, h = box
    return {
        "image_id": 1,
        "category_id": 1,
        "bbox": box,
        "area": w * h,
        "iscrowd": 0,
        "segmentation": [[x, y, x + w, y + h, x, y + h]],
        "keypoints": [x, y, 2, x + w, y + h, 2, x, y + h, 2],
    } | more


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def write_detections(folder):
    things = [thing(FOUND), thing(LOST, category_id=2), thing(CROWD, iscrowd=1)]
    truth = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 90, "width": 120} for n in (1, 2)],
        "annotations": [each | {"id": n} for n, each in enumerate(things, 1)],
        "categories": [{"id": 1, "name": "vélo"}, {"id": 2, "name": "汽车"}],
    }
    results = [thing(FAINT, score=0.2), thing(HIT, score=0.9), thing(GHOST, score=0.5)]
    write(folder / "truth.json", truth)
    write(folder / "found/a.json", results)
    write(folder / "found/b.json", [thing(LOST, category_id=2, score=0.8)])
    write(folder / "by/day.json", truth | {"annotations": [thing(GHOST, id=1)]})
    write(folder / "by/night.json", truth)
    write(folder / "sizeless.json", truth | {"images": [{"id": 1}]})
    for condition in ("day", "night"):
        write(folder / f"each/a/{condition}.json", results)


def write_maps(folder):
    """Road on the left and sky on the right, over an ignored strip. 30 columns of sky are lost."""
    truth, predicted = np.ones((2, 90, 120), np.uint8)
    truth[:, :60], truth[80:], predicted[:, :90] = 0, 255, 0
    save(folder / "labels/1.png", truth)
    save(folder / "maps/a/1.png", predicted)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need("imagecorruptions")
    folder = tmp_path_factory.mktemp("pictures")
    write_detections(folder)
    write_maps(folder)
    save(folder / "images/1.png", np.full((90, 120, 3), (0, 60, 0), np.uint8))
    save(folder / "images/2.png", np.tile(np.arange(0, 240, 2, np.uint8), (90, 1)))
    (folder / "spy.py").write_text(SPY)
    (folder / "truth.csv").write_text("scene_id,label\n1,x\n2,y\n")
    (folder / "a.csv").write_text("scene_id,prediction\n1,x\n2,x\n")
    images, files = {"images": "images"}, {"predictions": "found/*.json"}
    boxes = {"task": "bbox", "ground_truth": "truth.json"}
    table = {"task": "classification", "ground_truth": "truth.csv", "predictions": "a.csv"}
    maps = {"task": "semantic", "ground_truth": "labels", "predictions": "maps/*"}
    suites = {
        "bbox": boxes | files | images,
        "segm": boxes | files | images | {"task": "segm"},
        "poses": boxes | files | images | {"task": "keypoints", "options": {"sigmas": [0.2] * 3}},
        "blank": boxes | files,
        "sizeless": boxes | files | {"ground_truth": "sizeless.json"},
        "many-classes": maps | {"options": {"classes": 150, "ignore_label": 255}},
        "by": boxes
        | {"ground_truth": "by/{condition}.json", "predictions": "each/{model}/{condition}.json"},
        "maps": maps | images | {"options": {"classes": ["road", "sky"], "ignore_label": 255}},
        "bare-maps": maps | {"options": {"classes": ["road", "sky"], "ignore_label": 255}},
        "table": table | images,
        "bare-table": table,
        "corrupted": boxes | images | {"corruptions": ["contrast"], "severities": [1]},
    }
    spy = {"checkpoints": {"a": "a.csv"}, "predictor": {"_target_": "spy.Spy"}}
    grid = {"resamples": 0, "models": {"spy": spy | {"suites": ["corrupted"]}}, "suites": suites}
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
    gridrank("run", folder / "grid.yaml", "executor.workers=1")
    return folder


@pytest.fixture
def texts(monkeypatch):
    """What is written on each panel, by its label."""
    written, panel = {}, Canvas.panel

    def noting(canvas, label):
        written[label] = sorted(tag.text for tag in canvas._tags.values())
        return panel(canvas, label)

    monkeypatch.setattr(Canvas, "panel", noting)
    return written


def drawn(folder, suite, samples=(0,), models="a", views=("clean",), threshold=0.5):
    rows = find_rows(Store(folder / "results"), list(models), suite)
    sides = [Shown(f"{r.entry.label} {view}", r, view, threshold) for r in rows for view in views]
    wanted = [Wanted(f"sample {sample}", sample, sides) for sample in samples]
    return gallery("Worst", wanted, SuiteImages(rows[0]))


def pixels_of(panel):
    image = Image.open(io.BytesIO(base64.b64decode(panel.image.partition(",")[2])))
    assert image.size == (panel.width, panel.height)
    return np.asarray(image).astype(int)


def colours_near(panel, x, y, across=3):
    """At a point in the image's own pixels."""
    x, y = round(x * ZOOM), round(y * ZOOM)
    patch = pixels_of(panel)[y - 2 : y + 3, x - across : x + across + 1]
    distances = {name: abs(patch - colour).max(axis=2).min() for name, colour in COLOURS.items()}
    return {name for name, distance in distances.items() if distance < 30}


def lower_edge(panel, box):
    x, y, w, h = box
    return colours_near(panel, x + w / 2, y + h, across=8)


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bbox", "segm", "blank"])
def test_each_shape_is_where_it_belongs_in_the_colour_of_its_verdict(project, suite, texts):
    [picture] = drawn(project, suite).pictures
    [panel] = picture.panels
    assert (picture.caption, panel.width, panel.height) == ("sample 0", 480, 360)
    expected = {"white": FOUND, "blue": HIT, "yellow": LOST, "orange": GHOST, "grey": CROWD}
    for colour, box in expected.items():
        assert colour in lower_edge(panel, box)
    assert not lower_edge(panel, FAINT)
    assert texts[panel.label] == ["#2 not found", "velo 0.50 background", "velo 0.90"]
    # A triangle has a diagonal where a box has its right side.
    assert ("orange" in colours_near(panel, 85, 60)) == (suite == "segm")
    assert ("orange" in colours_near(panel, 100, 55)) == (suite != "segm")


def test_the_note_explains_the_threshold_the_colours_and_numbered_classes(project):
    note = drawn(project, "bbox").note
    assert all(word in note for word in ("score of 0.5", "#2 is 汽车", *COLOURS))
    assert "--store" not in note
    assert "give the suite `images`" in drawn(project, "blank").note


def test_at_a_threshold_of_0_every_detection_is_drawn(project):
    [panel] = drawn(project, "bbox", threshold=0).pictures[0].panels
    assert "orange" in lower_edge(panel, FAINT)


def test_without_an_image_or_its_size_the_canvas_holds_all_that_is_drawn(project):
    [panel] = drawn(project, "sizeless").pictures[0].panels
    rows, columns = np.nonzero(pixels_of(panel).max(axis=2) > 150)
    assert 0.9 < rows.max() / panel.height < 0.99
    assert 0.9 < columns.max() / panel.width < 0.99


def test_a_class_keeps_its_colour_within_a_picture_however_many_there_are(project):
    truth, predicted, _ = map(pixels_of, drawn(project, "many-classes").pictures[0].panels)
    assert truth[8, 8].tolist() == predicted[8, 8].tolist() != truth[8, -8].tolist()
    assert truth[8, -8].tolist() == predicted[8, -8].tolist()


def test_poses_are_points(project):
    [panel] = drawn(project, "poses").pictures[0].panels
    assert "blue" in colours_near(panel, 40, 33)
    assert "white" in colours_near(panel, 40, 30)
    assert not lower_edge(panel, HIT)
    assert "yellow" in colours_near(panel, 100, 30)


def test_two_models_are_side_by_side_and_each_bundle_is_read_once(project, monkeypatch):
    reads, batches = [], StoredRow.batches
    monkeypatch.setattr(StoredRow, "batches", lambda *a: reads.append(a) or batches(*a))
    both = drawn(project, "bbox", samples=(1, 0), models="ab")
    assert len(reads) == 2
    assert not lower_edge(both.pictures[0].panels[0], HIT)
    a, b = both.pictures[1].panels
    assert (a.label, b.label) == ("a clean", "b clean")
    assert ["yellow" in lower_edge(panel, LOST) for panel in (a, b)] == [True, False]
    assert ["yellow" in lower_edge(panel, FOUND) for panel in (a, b)] == [False, True]
    assert both == drawn(project, "bbox", samples=(1, 0), models="ab")


def test_each_condition_is_drawn_with_its_own_ground_truth(project):
    [day] = drawn(project, "by", [0], views=["day"]).pictures[0].panels
    [night] = drawn(project, "by", [2], views=["night"]).pictures[0].panels
    assert ["blue" in lower_edge(panel, GHOST) for panel in (day, night)] == [True, False]
    assert ["blue" in lower_edge(panel, HIT) for panel in (day, night)] == [False, True]


def test_the_corrupted_panel_is_what_the_predictor_was_given(project):
    [picture] = drawn(project, "corrupted", [1], views=["clean", "contrast-1"]).pictures
    given = sorted(map(np.load, project.glob("spy.py.2.*.npy")), key=np.std, reverse=True)
    for panel, pixels in zip(picture.panels, given, strict=True):
        assert np.array_equal(pixels_of(panel), pixels.repeat(ZOOM, 0).repeat(ZOOM, 1))


def test_label_maps_show_the_truth_the_prediction_and_where_they_differ(project, texts):
    panels = drawn(project, "maps").pictures[0].panels
    labels = ["a clean", "truth", "a clean: predicted", "a clean: 25.0% of pixels wrong"]
    assert [panel.label for panel in panels] == labels
    assert [texts[label] for label in labels[1:]] == [["road", "sky"]] * 2 + [["sky as road"]]
    image, truth, predicted, errors = map(pixels_of, panels)
    road, lost, sky = ((8, column * ZOOM) for column in (30, 75, 105))
    assert image[road].tolist() == [0, 60, 0]
    assert truth[road].tolist() == predicted[road].tolist() == predicted[lost].tolist()
    assert truth[sky].tolist() == truth[lost].tolist() == predicted[sky].tolist()
    assert truth[road].tolist() != truth[sky].tolist()
    rows, columns = np.nonzero(errors[..., 0] - errors[..., 2] > 100)
    assert (rows.min(), rows.max() + 1, columns.min(), columns.max() + 1) == (0, 320, 240, 360)
    for striped in (truth, errors):
        assert len(np.unique(striped[320:].reshape(-1, 3), axis=0)) == 2
    bare = drawn(project, "bare-maps")
    assert [panel.label for panel in bare.pictures[0].panels] == labels[1:]
    assert "give the suite `images`" in bare.note


def test_other_families_show_the_image_alone_or_nothing(project):
    [panel] = drawn(project, "table").pictures[0].panels
    assert (pixels_of(panel) == (0, 60, 0)).all()
    assert drawn(project, "bare-table") == Gallery("Worst", [])


def test_an_image_that_is_lost_damaged_or_changed_is_said_to_be(project, tmp_path):
    folder = shutil.copytree(project, tmp_path / "copy")
    (folder / "images/1.png").unlink()
    (folder / "images/2.png").write_text("no image")
    lost = drawn(folder, "bbox", samples=(0, 1))
    assert [p.panels[0].label for p in lost.pictures] == ["a clean (image missing)"] * 2
    assert "orange" in lower_edge(lost.pictures[0].panels[0], GHOST)
    assert "has no image for '1'" in lost.note
    assert "not a readable image" in lost.note
    shutil.copy(project / "images/2.png", folder / "images/1.png")
    changed = drawn(folder, "corrupted")
    assert changed.pictures[0].panels[0].label == "a clean (changed since)"
    assert "1.png (sample '1') has changed since" in changed.note


@pytest.mark.long
def test_the_page_keeps_text_as_text_and_fits_a_phone(project, browser, tmp_path):
    [picture] = drawn(project, "maps").pictures
    names = [name for name in HOSTILE if name.isprintable()]
    pictures = [Picture(name, picture.panels) for name in names]
    table = FigureTable("Classes", names, [names], names[0])
    writeup = Writeup(names[0], names, [table], [Gallery("None", []), Gallery("Worst", pictures)])
    (path := tmp_path / "page.html").write_text(as_html(writeup), encoding="utf-8")
    page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    page.goto(path.as_uri())
    for selector in (".lead p", "figcaption", "th", "td"):
        assert page.locator(selector).all_text_contents() == names
    assert page.locator("h2").all_text_contents() == ["Worst", "Classes"]
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth)") == [480] * 4 * len(
        names
    )
    assert page.evaluate("[document.scripts.length, document.documentElement.scrollWidth]") == [
        0,
        360,
    ]
    assert problems == []

"""Label maps as people save them: masks, shifted ids, palettes, colours and TIFF."""

import io
import re

import numpy as np
import pytest
import yaml
from PIL import Image

from family_cases import near, scores
from gridrank.bundles.writer import PredictionWriter
from gridrank.digests import digest_file, digest_value
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.readers.label_maps import LabelMapError, decode
from gridrank.tasks.registry import open_task
from label_map_cases import (
    expected_miou,
    miou,
    reading_key,
    save_maps,
    scenes,
    score_frame,
    with_palette,
)
from support import need

COLOURS = np.array([[0, 0, 0], [250, 50, 83], [61, 245, 61], [9, 9, 200]], np.uint8)
TABLE = {"0,0,0": 0, "250,50,83": 1, "61,245,61": 2, "9,9,200": 3}


def advised(folder, **options):
    """The first option that the refusal recommends."""
    with pytest.raises(InputError) as refusal:
        miou(folder, **options)
    return yaml.safe_load(re.search("`(.+?)`", str(refusal.value))[1])


def save(folder, truths, predictions):
    save_maps(folder / "truth", truths)
    save_maps(folder / "model", predictions)


def optimised(rgb):
    """With a palette of just its own colours, in an order of its own."""
    colours, first, indices = np.unique(rgb.reshape(-1, 3), True, True, axis=0)
    order = np.argsort(first)
    return with_palette(np.argsort(order)[indices].reshape(rgb.shape[:2]), colours[order])


@pytest.mark.parametrize("white", [1, 255])
def test_the_advice_for_masks_of_0_and_255_gives_the_right_score(tmp_path, white):
    truths, predictions = scenes(2)
    save(tmp_path, truths * 255, predictions * white)
    fix = advised(tmp_path, classes=2)
    assert fix == {"label_map": {255: 1}}
    assert miou(tmp_path, classes=2, **fix) == near(expected_miou(truths, predictions))


def test_ignoring_the_white_of_a_mask_is_warned_of_whenever_the_labels_are_opened(tmp_path, caplog):
    truths, _ = scenes(2)
    save_maps(tmp_path, truths * 255)
    open_task("semantic", tmp_path, {"classes": ["skin", "mole"], "ignore_label": 255})
    assert re.search(r"labelled as the class 'mole'.*`label_map: \{255: 1\}`", caplog.text)


@pytest.mark.parametrize("options", [{}, {"ignore_label": 255}])
def test_predicted_masks_of_0_and_255_are_read_as_two_classes(tmp_path, options):
    truths, predictions = scenes(2)
    predictions[0] = 0
    save(tmp_path, truths, predictions * 255)
    assert miou(tmp_path, classes=2, **options) == near(expected_miou(truths, predictions))
    assert reading_key(tmp_path, classes=2, **options)


def test_a_predicted_255_is_a_miss_if_any_file_has_a_1(tmp_path):
    truths, predictions = scenes(2, frames=9)
    predictions[:8] *= 255
    predictions[8] = 1
    save(tmp_path, truths, predictions)
    options = {"classes": 2, "ignore_label": 255, "prediction_map": "class-ids"}
    assert miou(tmp_path, **options) == near(expected_miou(truths, predictions))
    with pytest.raises(PredictionSchemaError, match="prediction_map: class-ids"):
        miou(tmp_path, classes=2, ignore_label=255)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("side", ["truth", "model"])
def test_masks_with_grey_edges_are_cut_as_the_message_says(tmp_path, side, suffix):
    maps = dict(zip(["truth", "model"], scenes(2), strict=True))
    for name, masks in maps.items():
        if name != side:
            save_maps(tmp_path / name, masks)
    save_maps(tmp_path / "jpeg", maps[side] * 255, "{}.jpg", quality=85)
    blurred = [Image.open(tmp_path / "jpeg" / f"{n}.jpg").convert("RGB") for n in range(3)]
    save_maps(tmp_path / side, blurred, f"{{}}.{suffix}", quality=100)
    fix = advised(tmp_path, classes=2)
    assert miou(tmp_path, classes=2, **fix) == near(expected_miou(*maps.values()))


@pytest.mark.parametrize(
    ("classes", "true_from", "predicted_from", "fix"),
    [
        (4, 0, 1, "minus-one"),
        (5, 0, 1, "minus-one"),
        (5, 1, 0, "plus-one"),
        ({1: "a", 2: "b", 3: "c", 4: "d"}, 1, 0, "plus-one"),
    ],
)
def test_shifted_predictions_are_refused_with_their_fix(
    tmp_path, classes, true_from, predicted_from, fix
):
    truths, predictions = scenes(4)
    save(tmp_path, truths + true_from, predictions + predicted_from)
    assert advised(tmp_path, classes=classes) == {"prediction_map": fix}
    found = miou(tmp_path, classes=classes, prediction_map=fix)
    assert found == near(expected_miou(truths, predictions))
    assert reading_key(tmp_path, classes=classes), "a score that is stored must not stand"


def test_predictions_that_only_look_shifted_can_be_scored_as_they_are(tmp_path):
    truths, predictions = scenes(4)
    save(tmp_path, truths + 1, predictions)
    found = miou(tmp_path, classes=5, prediction_map="class-ids")
    assert found == near(expected_miou(truths + 1, predictions))


def test_a_predictors_shifted_labels_are_refused_or_mapped(tmp_path):
    truths, predictions = scenes(4)
    save_maps(tmp_path / "truth", truths + 1)

    def score(**options):
        path, options = tmp_path / "b.parquet", {"classes": 5, **options}
        with PredictionWriter(path, "semantic", tmp_path / "truth", options=options) as writer:
            writer.write_outputs("012", [{"labels": each} for each in predictions])
        return scores(open_task("semantic", tmp_path / "truth", options), path)["mIoU"]

    with pytest.raises(PredictionSchemaError, match=r"their 0 covers the class 1.*plus-one"):
        score()
    assert score(prediction_map="plus-one") == near(expected_miou(truths, predictions))


def test_labels_that_count_from_one_get_advice_that_works(tmp_path):
    truths, predictions = scenes(4)
    truths[:, 0] = 255
    save(tmp_path, truths + 1, predictions)  # 255 wraps to 0
    fix = advised(tmp_path, classes=4)
    assert fix == {"reduce_zero_label": True}
    assert miou(tmp_path, classes=4, **fix) == near(expected_miou(truths, predictions))


def test_classes_that_changed_places_are_warned_of_with_their_map(tmp_path, caplog):
    truths, predictions = scenes(6)
    save(tmp_path, truths, np.array([0, 4, 2, 3, 1, 5], np.uint8)[predictions])
    miou(tmp_path, classes=6)
    fix = yaml.safe_load(re.search("`(.+?)`", caplog.text)[1])
    caplog.clear()
    assert miou(tmp_path, classes=6, **fix) == near(expected_miou(truths, predictions))
    assert not caplog.text


def test_sound_files_keep_their_keys_and_bring_no_warning(tmp_path, caplog):
    truths, predictions = scenes(4)
    own_colours = [with_palette(each, 255 - COLOURS) for each in predictions]
    save(tmp_path, [with_palette(each, COLOURS[: each.max() + 1]) for each in truths], own_colours)
    assert miou(tmp_path, classes=4) == near(expected_miou(truths, predictions))
    assert reading_key(tmp_path, classes=4) is None
    task = open_task("semantic", tmp_path / "truth", {"classes": 4})
    digests = list(map(digest_file, task.label_files))
    assert task.labels_digest(lambda _: digests) == digest_value(task.ids, digests)
    assert [*task.settings()] == ["classes", "label_map", "ignore_label", "background"]
    assert not caplog.text


@pytest.mark.parametrize(
    "saved",
    [
        lambda values: optimised(COLOURS[values]),
        lambda values: with_palette(3 - values, COLOURS[::-1]),
        lambda values: with_palette(values * 50 + 7, np.roll(COLOURS.repeat(50, 0), 7, 0)),
        lambda values: COLOURS[values],
    ],
    ids=["a palette each", "another order", "far apart", "rgb"],
)
def test_predictions_in_the_labels_colours_go_by_colour(tmp_path, saved):
    truths, predictions = scenes(4)
    save(tmp_path, [with_palette(each, COLOURS) for each in truths], map(saved, predictions))
    assert miou(tmp_path, classes=4) == near(expected_miou(truths, predictions))
    assert reading_key(tmp_path, classes=4)


def test_right_indices_stand_though_their_palette_has_the_colours_in_another_order(tmp_path):
    truths, predictions = scenes(4)
    shown = [with_palette(each, COLOURS[::-1]) for each in predictions]
    save(tmp_path, [with_palette(each, COLOURS) for each in truths], shown)
    assert miou(tmp_path, classes=4) == near(expected_miou(truths, predictions))
    assert reading_key(tmp_path, classes=4) is None


@pytest.mark.parametrize("saved", [optimised, np.asarray], ids=["a palette each", "rgb"])
@pytest.mark.parametrize("side", ["truth", "model"])
def test_colours_are_listed_as_an_option_that_works(tmp_path, side, saved):
    maps = dict(zip(["truth", "model"], scenes(4), strict=True))
    for name, values in maps.items():
        save_maps(tmp_path / name, map(saved, COLOURS[values]) if name == side else values)
    fix = advised(tmp_path, classes=4)
    assert fix == {"colors": dict.fromkeys(TABLE, "CLASS")}
    with pytest.raises(InputError, match="colors names the class 'CLASS'"):
        miou(tmp_path, classes=4, **fix)
    assert miou(tmp_path, classes=4, colors=TABLE) == near(expected_miou(*maps.values()))


@pytest.mark.parametrize(
    "colors",
    [
        {"#000000": None, "#FA3253": "a", "(61, 245, 61)": 1, "9 9 200": "b"},
        {"a": [250, 50, 83], "b": "61,245,61", 1: "#0909c8", 255: [0, 0, 0]},
    ],
)
def test_colours_may_be_ignored_or_merged(tmp_path, colors):
    truths, predictions = scenes(4)
    merged = np.array([255, 0, 1, 1], np.uint8)
    save(tmp_path, COLOURS[truths], COLOURS[predictions])
    found = miou(tmp_path, classes=["a", "b"], ignore_label=255, colors=colors)
    assert found == near(expected_miou(merged[truths], merged[predictions]))


def test_a_list_of_colours_is_in_the_order_of_the_classes_and_must_be_whole(tmp_path):
    truths, predictions = scenes(4)
    save(tmp_path, COLOURS[truths], predictions)
    found = miou(tmp_path, classes=4, colors=COLOURS.tolist())
    assert found == near(expected_miou(truths, predictions))
    with pytest.raises(InputError, match=r'0\.png has colours .* Add `"9,9,200": CLASS`'):
        miou(tmp_path, classes=3, colors=COLOURS[:3].tolist())


def test_a_jpeg_in_colour_is_refused_as_a_prediction(tmp_path):
    truths, predictions = scenes(4)
    save_maps(tmp_path / "truth", truths)
    save_maps(tmp_path / "model", COLOURS[predictions], "{}.jpg")
    reading_key(tmp_path, classes=4, colors=TABLE)
    with pytest.raises(PredictionSchemaError, match=r"0\.jpg is a JPEG"):
        miou(tmp_path, classes=4, colors=TABLE)


def test_labels_whose_palettes_mean_nothing_can_say_so(tmp_path):
    truths, predictions = scenes(4)
    save(
        tmp_path, [with_palette(t, np.roll(COLOURS, n)) for n, t in enumerate(truths)], predictions
    )
    with pytest.raises(InputError, match=r"palette index \d is .* `colors: ignore`"):
        miou(tmp_path, classes=4)
    assert miou(tmp_path, classes=4, colors="ignore") == near(expected_miou(truths, predictions))


def test_a_grey_map_that_was_given_a_palette_is_read_by_its_levels(tmp_path):
    truths, predictions = scenes(4)
    truths[:, -1] = 255
    save(tmp_path, *([optimised(np.dstack([m] * 3)) for m in ms] for ms in (truths, predictions)))
    options = {"classes": 4, "ignore_label": 255}
    assert miou(tmp_path, **options) == near(expected_miou(truths, predictions))
    task = open_task("semantic", tmp_path / "truth", options)
    assert task.labels_digest(lambda _: []) != digest_value(task.ids, [])
    assert reading_key(tmp_path, **options)


def test_black_and_white_palettes_are_masks_in_either_order(tmp_path):
    truths, predictions = scenes(2)
    predictions[:, 0, 0] = [0, 1, 0]
    shown = [with_palette(each, [[0] * 3, [255] * 3]) for each in truths]
    save(tmp_path, shown, [optimised(np.dstack([each * 255] * 3)) for each in predictions])
    assert miou(tmp_path, classes=2, ignore_label=255) == near(expected_miou(truths, predictions))


def tiff(values, **how):
    need("tifffile")
    import tifffile

    tifffile.imwrite(file := io.BytesIO(), values, **how)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "f4"])
def test_a_tiff_gives_the_values_that_were_written(kind):
    top = {"bool": 2, "u1": 256, "i1": 128}.get(kind, 30_000)
    values = np.random.default_rng(0).integers(0, top, (20, 35))
    ways = [{}, {"compression": "zlib"}, {"tile": (16, 16)}, *[{"byteorder": ">"}] * (kind != "u4")]
    for how in ways:
        assert decode(tiff(values.astype(kind), **how)).values().tolist() == values.tolist()


def test_a_tiff_that_pillow_would_misread_is_refused():
    values = np.array([[-1, 300]], np.int16)
    assert decode(tiff(values)).values().tolist() == [[65535, 300]]
    with pytest.raises(LabelMapError, match="big-endian"):
        decode(tiff(values, byteorder=">", compression="zlib"))


@pytest.mark.parametrize("suffix", ["tif", "TIFF", "bmp", "gif"])
def test_other_lossless_files_are_labels_and_predictions_too(tmp_path, suffix):
    truths, predictions = scenes(4)
    save_maps(tmp_path / "truth", truths, f"{{}}.{suffix}")
    save_maps(tmp_path / "model", predictions, f"{{}}.{suffix}")
    assert miou(tmp_path, classes=4) == near(expected_miou(truths, predictions))
    assert open_task("semantic", tmp_path / "truth", {"classes": 4}).declared_size(0) == (16, 16)


@pytest.mark.parametrize(
    ("image", "how", "message"),
    [
        (np.full((2, 2), 0.5, np.float32), {}, "whole numbers"),
        (np.full((2, 2), 70_000, np.int32), {}, "up to 65535"),
        (
            np.eye(2, dtype="u1"),
            {"save_all": True, "append_images": [Image.new("L", (2, 2))]},
            "pages",
        ),
        (np.dstack([np.zeros((2, 2, 3), "u1"), np.eye(2, dtype="u1")]), {}, "alpha channel"),
    ],
)
def test_a_tiff_that_is_no_label_map_is_refused(tmp_path, image, how, message):
    save_maps(tmp_path / "truth", [image], "{}.tif", **how)
    with pytest.raises(InputError, match=rf"0\.tif .*{message}"):
        open_task("semantic", tmp_path / "truth", {"classes": 2}).check_labels(np.arange(1))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_are_refused_or_read_and_never_crash():
    rng = np.random.default_rng(0)
    values = next(scenes(4))[0]
    for image in (Image.fromarray(values), with_palette(values, COLOURS)):
        for kind in ("PNG", "TIFF", "BMP", "GIF"):
            image.save(file := io.BytesIO(), kind)
            for _ in range(60):
                data = np.frombuffer(file.getvalue(), np.uint8).copy()
                data[rng.integers(0, min(len(data), 150), 2)] = rng.choice([0, 1, 2, 3, 8, 16], 2)
                try:
                    assert decode(data.tobytes()).pixels.ndim == 2
                except LabelMapError as error:
                    refusal = str(error)
                    assert refusal.endswith(".")


@pytest.mark.parametrize(
    ("label_map", "truth"),
    [
        ({3: 2}, [0, 1, 2, 3]),
        ({1: 2, 2: 1, 9: 2}, [0, 2, 1, 9]),
        ({7: 1, 8: 2}, [0, 7, 2, 8]),
    ],
)
def test_a_label_map_need_only_name_what_it_changes(tmp_path, label_map, truth):
    found = score_frame(tmp_path, [truth], [[0, 1, 2, 2]], classes=3, label_map=label_map)
    assert found["mIoU"] == 1


def test_a_value_that_a_whole_new_numbering_forgot_is_not_taken_for_a_class(tmp_path):
    renumbered = {3: 0, 5: 1, 6: 2}
    with pytest.raises(InputError, match=r"holds the value 1, .*Add it to label_map"):
        score_frame(tmp_path, [[3, 5, 6, 1]], [[0, 1, 2, 2]], classes=4, label_map=renumbered)


def test_a_class_without_a_labelled_pixel_is_named_once(tmp_path, caplog, monkeypatch):
    truths, predictions = scenes(2)
    save(tmp_path, truths, predictions)
    for pixels_scanned in (10**6, 0):  # when the labels are opened, or else when they are scored
        monkeypatch.setattr("gridrank.tasks.semantic.labels._PIXELS_SCANNED", pixels_scanned)
        caplog.clear()
        miou(tmp_path, classes=["road", "car", "tram"])
        assert caplog.text.count("no pixel of 3 frames is labelled as the class 'tram'.") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 3, "threshold": 128}, "threshold is for two classes"),
        ({"classes": 2, "threshold": 128, "label_map": {255: 1}}, "Remove label_map"),
        ({"classes": 3, "prediction_map": "mask"}, "needs two classes"),
        ({"classes": 3, "prediction_map": "label-ids"}, "needs the `format`"),
        ({"classes": 2, "colors": ["#000000"]}, "1 colours? for 2 classes"),
        ({"classes": 2, "colors": {"300,0,0": 1}}, "Pair a class with a colour"),
        ({"classes": 2, "colors": {"#000000": 0, "0,0,0": 1}}, "twice"),
        ({"classes": 2, "colors": {"0,0,0": 0}, "label_map": {1: 0}}, "Remove label_map"),
        ({"format": "cityscape"}, "Did you mean 'cityscapes'"),
    ],
)
def test_options_that_cannot_work_are_named(tmp_path, options, message):
    save_maps(tmp_path, [np.zeros((1, 1), np.uint8)])
    with pytest.raises(InputError, match=message):
        open_task("semantic", tmp_path, options)

"""A predictor is given the pixels that were labelled."""

import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from gridrank import InputError
from gridrank.readers.pixels import decode_image, inspect_image
from gridrank.samples.loader import Loader
from gridrank.samples.views import View
from image_support import colour, entries, plan, run, save, save_coco, scene

PHOTOS = {"task": "bbox", "ground_truth": "gt.json", "images": "images"}
CLASSES = {"task": "classification", "ground_truth": "data"}
UNDO = {3: lambda pixels: pixels[::-1, ::-1], 6: np.rot90, 1: np.asarray}


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def save_photos(folder, orientations, labelled_upright=True):
    names = [f"{number}.png" for number in range(len(orientations))]
    for shade, (name, orientation) in enumerate(zip(names, orientations, strict=True)):
        pixels = UNDO[orientation if labelled_upright else 1](scene(shade=shade))
        save(folder / "images" / name, pixels, exif=tagged(orientation))
    save_coco(folder / "gt.json", names)


def given(suite):
    return list(Loader(1).load([(file, {}) for file in suite.files.values()], View(), ahead=0))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_pillow_turns_it(kind, orientation):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
    Image.fromarray(pixels).save(stream := io.BytesIO(), kind, exif=tagged(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(stream)))
    facts = inspect_image(stream, "photo")
    assert facts.turned_size == expected.shape[:2]
    assert np.array_equal(decode_image(stream.getvalue(), "photo", facts.orientation), expected)


@pytest.mark.parametrize("labelled_upright", [True, False])
def test_sizes_settle_which_way_up_and_a_half_turn_follows(tmp_path, caplog, labelled_upright):
    save_photos(tmp_path, [1, 6, 3], labelled_upright)
    for shade, sample in enumerate(given(plan(tmp_path, PHOTOS))):
        assert np.array_equal(sample.image, scene(shade=shade))
    assert not caplog.messages


def test_where_nothing_settles_it_the_option_does(tmp_path, caplog):
    save_photos(tmp_path, [3])
    assert np.array_equal(given(plan(tmp_path, PHOTOS))[0].image, scene()[::-1, ::-1])
    assert "0.png" in caplog.text
    assert "`orientation: exif`" in caplog.text
    caplog.clear()
    assert np.array_equal(given(plan(tmp_path, PHOTOS | {"orientation": "exif"}))[0].image, scene())
    assert plan(tmp_path, PHOTOS | {"orientation": "stored"}).files[0].decoding is None
    assert not caplog.messages
    with pytest.raises(InputError, match="Give exif or stored"):
        plan(tmp_path, PHOTOS | {"orientation": "up"})


@pytest.mark.long
def test_turning_replaces_the_stored_score(tmp_path):
    save_photos(tmp_path, [1, 6, 6, 1])
    said = run(tmp_path, {"s": PHOTOS | {"orientation": "stored"}}).stderr
    assert "decodes as 24x16, and the ground truth says 16x24" in said
    assert entries(tmp_path, "s")[0]["conditions"]["all"] < 0.6
    assert "warning" not in run(tmp_path, {"s": PHOTOS}).stderr
    assert [entry["conditions"] for entry in entries(tmp_path, "s")] == [{"all": pytest.approx(1)}]


def test_a_resized_copy_is_named_unless_the_boxes_are_normalized(tmp_path, caplog):
    save_photos(tmp_path, [1])
    save(tmp_path / "images/0.png", scene()[::2, ::2])
    plan(tmp_path, PHOTOS | {"options": {"box_units": "normalized"}})
    assert not caplog.messages
    plan(tmp_path, PHOTOS)
    assert "decodes as 8x12, and the ground truth says 16x24" in caplog.text


def deep_colour_png(values):
    """Pillow cannot write one."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


LEVELS = np.array([[0, 1, 100, 255]])


def netpbm(kind, white, values):
    body = (
        " ".join(map(str, values.ravel())).encode()
        if kind == "P2"
        else values.astype(">u2").tobytes()
    )
    return f"{kind}\n4 1\n{white}\n".encode() + body


DEEP = {
    "16 bits.png": ((LEVELS * 257).astype(np.uint16), None),
    "16 bits.tif": ((LEVELS * 257).astype(np.uint16), None),
    "16 bits.pgm": (netpbm("P5", 65535, LEVELS * 257), None),
    "plain.pgm": (netpbm("P2", 65535, LEVELS * 257), None),
    "stated 12 bits.pgm": (netpbm("P5", 4095, LEVELS * 16), None),
    "unit.tif": ((LEVELS / 255).astype(np.float32), None),
    "bytes as floats.tif": (LEVELS.astype(np.float32), None),
    "32 bits.tif": ((LEVELS * 257).astype(np.int32), None),
    "16 bits colour.png": (deep_colour_png(np.dstack([LEVELS * 257] * 3)), None),
    "12 bits.png": ((LEVELS * 16 + 9).astype(np.uint16), [0, 4095]),
    "8 bits in 16.png": (LEVELS.astype(np.uint16), [0, 255]),
    "12 bits.pgm": (netpbm("P5", 65535, LEVELS * 16), [0, 4095]),
    "12 bits.ppm": (netpbm("P6", 65535, np.dstack([LEVELS * 16] * 3)), [0, 4095]),
    "10 bits colour.png": (deep_colour_png(np.dstack([LEVELS * 4 + 3] * 3)), [0, 1023]),
    "signed.tif": ((LEVELS * 2 - 255).astype(np.float32), [-255, 255]),
}


@pytest.mark.long
@pytest.mark.parametrize("name", DEEP)
def test_more_than_8_bits_give_the_same_levels_at_once_or_after_the_named_fix(tmp_path, name):
    content, pixel_range = DEEP[name]
    path = tmp_path / "data/a" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(content) if isinstance(content, bytes) else save(path, content)
    save(tmp_path / "data/b/plain.png", colour(True))
    if pixel_range:
        sample = given(plan(tmp_path, CLASSES))[0]
        assert sample.path == path  # a predictor that opens the file is not refused
        with pytest.raises(InputError) as error:
            _ = sample.image
        assert f"`pixel_range: {pixel_range}`" in str(error.value)
    deep, plain = given(plan(tmp_path, CLASSES | {"pixel_range": pixel_range}))
    assert deep.image.tolist() == np.dstack([LEVELS] * 3).tolist()
    assert np.array_equal(plain.image, colour(True))


def test_images_that_were_decoded_rightly_keep_their_keys(tmp_path):
    save(tmp_path / "data/a/1.png", (LEVELS * 257).astype(np.uint16))
    save(tmp_path / "data/b/1.tif", LEVELS.astype(np.float32))
    save(tmp_path / "data/b/2.jpg", colour(True), exif=tagged(6))
    assert all(file.content_key == file.sha256 for file in plan(tmp_path, CLASSES).files.values())


def test_12_bits_among_16_are_named(tmp_path, caplog):
    save(tmp_path / "data/a/1.png", (LEVELS * 257).astype(np.uint16))
    save(tmp_path / "data/b/1.png", (LEVELS * 16).astype(np.uint16))
    plan(tmp_path, CLASSES)
    assert "nearly black" in caplog.text
    assert "b/1.png" in caplog.text


@pytest.mark.long
def test_damaged_images_are_decoded_or_refused_by_name(tmp_path):
    rng, originals = np.random.default_rng(0), []
    for name, (content, _) in DEEP.items():
        is_array = not isinstance(content, bytes)
        originals.append(save(tmp_path / name, content).read_bytes() if is_array else content)
    originals.append(save(tmp_path / "photo.jpg", scene(), exif=tagged(6)).read_bytes())
    outcomes = set()
    for original in originals * 100:
        data = bytearray(
            original[: rng.integers(len(original))] if rng.random() < 0.2 else original
        )
        for place in rng.integers(min(len(data), 200) or 1, size=2 * bool(data)):
            data[place] = rng.choice([0, 255, 48 + rng.integers(10), rng.integers(256)])
        try:
            with warnings.catch_warnings(action="ignore"):
                facts = inspect_image(io.BytesIO(data), "it")
                if max(facts.size) < 1000:
                    image = decode_image(
                        bytes(data), "it", facts.orientation, facts.depth and (0, 9)
                    )
                    assert (image.shape, image.dtype) == ((*facts.turned_size, 3), np.uint8)
            outcomes.add("read")
        except InputError as error:
            outcomes.add(str(error).partition(" (")[0])
    assert outcomes == {"read", "it: not a readable image"}

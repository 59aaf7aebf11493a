"""The compiled way through a PNG gives the pixels that Pillow does."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from gridrank.readers import id_maps
from gridrank.readers.label_maps import LabelMapError


def png_of(rows, width, channels, kinds):
    """Any bytes are valid filtered rows, so no encoder is needed."""
    header = struct.pack(">IIBBBBB", width, len(rows), 8, {3: 2, 4: 6}[channels], 0, 0, 0)
    packed = zlib.compress(np.c_[kinds, rows].astype(np.uint8).tobytes())
    chunks = [b"IHDR" + header, b"IDAT" + packed[:9], b"IDAT" + packed[9:], b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("density", [0.005, 0.05, 1])
def test_every_row_filter(channels, density):
    rng = np.random.default_rng(0)
    for height, width in rng.integers((1, 2), (12, 70), (60, 2)).tolist():
        shape = height, width * channels
        rows = rng.integers(256, size=shape) * (rng.random(shape) < density)
        rows[0, [0, channels]] = 0, 1  # a single colour with shapes in its alpha is refused
        png = png_of(rows, width, channels, rng.integers(5, size=height))
        expected = np.asarray(Image.open(io.BytesIO(png)))[..., :3] @ [1, 256, 65536]
        for compiled in (True, False):
            (runs,) = id_maps.readings(png, compiled=compiled)
            assert np.array_equal(runs.pixels((height, width)), expected)


@pytest.mark.parametrize(("width", "kind"), [(4, 9), (5, 0)], ids=["filter", "too few bytes"])
def test_wrong_rows_under_a_right_checksum_are_refused(width, kind):
    with pytest.raises(LabelMapError, match="damaged PNG"):
        next(id_maps.readings(png_of(np.zeros((2, 12)), width, 3, [0, kind]), compiled=True))

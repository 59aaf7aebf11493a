"""A PNG with a flipped bit is refused, although Pillow decodes many such files."""

import numpy as np
import pytest

from gridrank.readers.label_maps import LabelMapError, decode, decode_png, encode_png


@pytest.mark.parametrize("read", [decode, decode_png])
def test_no_flipped_bit_of_the_pixels_goes_unnoticed(read):
    rng = np.random.default_rng(0)
    png = encode_png(rng.integers(0, 60_000, (20, 30)))
    for place in rng.integers(png.index(b"IDAT") + 4, len(png) - 16, 50):
        damaged = bytearray(png)
        damaged[place] ^= 1 << rng.integers(8)
        with pytest.raises(LabelMapError, match="a checksum is wrong"):
            read(bytes(damaged))

"""The compressed rows of a PNG. Pillow decodes them without a look at their checksums."""

import struct
from typing import NamedTuple

from zlib_ng import zlib_ng


class ImageData(NamedTuple):
    parts: list[memoryview]
    is_intact: bool
    """Whether each part has the right checksum."""
    has_end: bool


def image_data(png: bytes) -> ImageData:
    view, parts, start = memoryview(png), list[memoryview](), 8
    while start + 12 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        if kind == b"IEND":
            return ImageData(parts, True, True)
        if kind == b"IDAT" and end + 4 <= len(png):
            if zlib_ng.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
                return ImageData(parts, False, False)
            parts.append(view[start + 8 : end])
        start = end + 4
    return ImageData(parts, True, False)

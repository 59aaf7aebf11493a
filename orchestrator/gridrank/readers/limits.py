"""How large input may be. Each limit is well above real use; the manual lists them."""

MIB = 1 << 20

# A JSON file of 80,000 images with 300 masks each is about 8 GB.
FILE_BYTES = 16_384 * MIB
TABLE_BYTES = 2_048 * MIB
CONFIG_BYTES = 16 * MIB

# Real results shrink about 10 times under gzip, and a bomb about 1,000 times.
UNPACK_RATIO = 100
UNPACK_FREELY_BYTES = 64 * MIB

NESTING = 64
CONFIG_NODES = 1_000_000
TABLE_ROWS = 20_000_000
TABLE_CELLS = 200_000_000
CLASSES = 65_536
TEXT_CHARACTERS = 1_000_000
IMAGE_PIXELS = 1 << 28
CONDITIONS = 256
SLICES = 256


def unpack_limit(packed_bytes: int) -> int:
    """The most that a compressed file of this size may unpack to."""
    return max(UNPACK_FREELY_BYTES, packed_bytes * UNPACK_RATIO)

"""A metric's definition: its key, direction, range and unit."""

from typing import Literal

import msgspec

Direction = Literal["max", "min"]


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    """`optional` marks one that needs a column which a bundle may lack."""

    key: str
    direction: Direction
    range: tuple[float, float] | None = None
    unit: str | None = None
    optional: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes higher better."""
        return 1 if self.direction == "max" else -1

"""What an evaluation keeps of its resampling, so that ranking never opens a bundle."""

import msgspec

SCHEME = 1
"""Raised when the draws change. Spreads of different schemes cannot be paired."""
MIN_RESAMPLES = 20
"""With fewer, no shuffle test can reach a p of 0.05."""
MIN_UNITS = 5
"""A score of fewer samples, or groups, gets no interval."""


class Hardest(msgspec.Struct, frozen=True):
    """The weakest condition once sizes are matched. A positive `deficit` is a loss."""

    condition: str
    deficit: float
    p: float


class Noise(msgspec.Struct, frozen=True, gc=False):
    """How one score varies with the choice of samples."""

    error: float
    """The standard error."""
    freedom: float
    """Its degrees of freedom, before allowing for the number of draws."""
    units: float
    """How many independent samples the score is worth."""
    grain: float
    """How far one telling sample moves the score."""
    scale: float
    draws: bytes
    """Each half-sample's distance from their mean, in steps of `scale`: little-endian int16."""

    @property
    def resamples(self) -> int:
        return len(self.draws) // 2


class Spread(msgspec.Struct, frozen=True):
    """A score whose noise cannot be measured is None, or absent from `conditions`."""

    overall: Noise | None
    conditions: dict[str, Noise]
    hardest: Hardest | None

    def of(self, condition: str | None) -> Noise | None:
        """The noise of a condition, or with None of the overall score."""
        return self.overall if condition is None else self.conditions.get(condition)

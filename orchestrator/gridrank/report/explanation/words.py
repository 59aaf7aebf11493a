"""The names and numbers that an explanation's sentences, tables and pictures share."""

import math
from typing import Any

from gridrank.explanations.explanation import LOOSE, Change, Explanation, Focus
from gridrank.suites.format import OVERALL

CAUSES = {
    "classification": "objects given the wrong class",
    "localization": "misplaced boxes",
    "both": "boxes of the wrong class and place",
    "duplicate": "duplicate detections",
    "background": "detections on the background",
    "missed": "missed objects",
    LOOSE: "loosely fitting boxes",
}
_SHAPES = {"segm": "masks", "boundary": "masks", "keypoints": "poses"}
_LONGEST_TEXT = 60


class Words:
    def __init__(self, explanation: Explanation) -> None:
        e, self._shapes = explanation, _SHAPES.get(explanation.task, "boxes")
        self._cause = e.detection and e.detection.cause
        self.is_versus = e.versus is not None
        self.ours, self.theirs = (e.versus, e.model) if e.versus else (e.condition, e.against)
        """What each side is called. `theirs` is None if there is only one."""
        self.place = "over all conditions" if e.condition == OVERALL else f"in {e.condition}"
        self.here = f"for {e.versus}" if e.versus else self.place
        self.there = f"for {e.model}" if e.versus else f"in {e.against}"
        if e.versus:
            self.title = f"{e.versus} against {e.model} on {e.suite}, {self.place}"
        else:
            self.title = f"{e.model} on {e.suite}: {e.condition}"
            self.title += f" against {e.against}" if e.against else ""

    def cause(self, name: str) -> str:
        return CAUSES[name].replace("boxes", self._shapes)

    def focus(self, focus: Focus) -> str:
        things = "those" if self._cause == "background" else "objects"
        sized = f"{focus.size} {things}" if focus.size else things
        return f"{sized} of the class {focus.name}" if focus.name else sized


def class_word(name: str) -> str:
    """In a sentence, a class that is only a number would read as a count."""
    return f"class {name}" if name.isdecimal() else name


def number(value: float | None, decimals: int = 3) -> str:
    """With more decimals where it would otherwise look like 0."""
    if value is None:
        return "-"
    if 0 < abs(value) < 10.0 ** (1 - decimals):
        decimals = min(9, 1 - math.floor(math.log10(abs(value))))
    return f"{value:.{2 if abs(value) >= 10 else decimals}f}"


def share(value: float | None) -> str:
    """For what runs from 0 to 1, and lines up with its like."""
    return "-" if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    if value is None:
        return "-"
    # Nearly none and nearly all are not none and all.
    return f"{value:.1%}" if 0 < value < 0.095 or 0.995 <= value < 1 else f"{value:.0%}"


def per_hundred(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.1f}"


def noise(change: Change) -> str:
    """What a table says of a difference."""
    if change.against is None or change.value is None or change.value == change.against:
        return ""
    return {True: "real", False: "may be noise", None: "not tested"}[change.beyond_noise]


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or isinstance(value, float):
        return number(value)
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."

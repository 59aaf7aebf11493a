"""The paper on which panels are stacked. Lengths are in inches, from its top left corner."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from gridrank.errors import log, printable

WIDTH = 6.75
"""The text of a two-column paper."""
SIZE, SMALL = 8, 7
"""Of type, in points."""
INK, MUTED, FAINT = "#1a1a1a", "#595959", "#e3e3e3"

_STYLE = {
    "font.size": SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # so that text is as wide in PNG as it was measured
    "axes.facecolor": "none",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "gridrank",
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_PNG_DPI = 300
_MOST_PNG_INCHES = 60
"""A taller sheet gets fewer dots to the inch, to bound its memory."""


class Pen(NamedTuple):
    """Each colour has its own marker, so that a grey print can be read too."""

    colour: str
    marker: str


# Okabe and Ito's colours for colour-blind readers, without the yellow, which is faint on white.
PENS = [
    Pen("#0072b2", "o"),
    Pen("#d55e00", "s"),
    Pen("#009e73", "D"),
    Pen("#cc79a7", "^"),
    Pen("#e69f00", "v"),
    Pen("#56b4e9", "P"),
    Pen("#000000", "X"),
]


class Sheet:
    """`top` is where the next thing goes."""

    def __init__(self, groups: Iterable[str]) -> None:
        # One inch square, so that its units are inches. Saving takes in all that lies outside it.
        self._figure = Figure(figsize=(1, 1))
        self.top = 0.0
        labels = sorted(set(groups))
        self.group_pens = dict(zip(labels, PENS, strict=False)) if len(labels) <= len(PENS) else {}
        """A group looks the same in every panel, if there are pens for all."""

    @property
    def is_blank(self) -> bool:
        return not self.top

    def text(self, left: float, top: float, text: str, **style: Any) -> None:
        style.setdefault("va", "center_baseline")
        self._figure.text(left, -top, text, **style)

    def start_panel(self, title: str, subtitle: str) -> None:
        self.top += 0 if self.is_blank else 0.25
        title = fitted(title, WIDTH * 0.8, SIZE + 1)
        self.text(0, self.top + 0.08, title, size=SIZE + 1, weight="bold")
        self.top += 0.18
        self.paragraph([subtitle], SIZE)
        self.top += 0.06

    def axes(self, left: float, width: float, height: float) -> Any:
        self.top += height
        return self._figure.add_axes((left, -self.top, width, height))

    def legend(self, keys: Sequence[tuple[str, dict[str, Any]]]) -> None:
        """Each key is a label and the style of its line. They flow from left to right."""
        left = 0.0
        labels = fitted_apart([label for label, _ in keys], WIDTH / 2, SMALL)
        for label, (_, style) in zip(labels, keys, strict=True):
            width = 0.28 + width_of(label, SMALL)
            if left and left + width > WIDTH:
                left, self.top = 0.0, self.top + 0.16
            ends, level = [left + 0.02, left + 0.12, left + 0.22], [-self.top - 0.08] * 3
            self._figure.add_artist(Line2D(ends, level, markevery=[1], **style))
            self.text(left + 0.28, self.top + 0.08, label, size=SMALL)
            left += width + 0.16
        self.top += 0.2

    def paragraph(self, sentences: Iterable[str], size: float = SMALL) -> None:
        text = one_line(" ".join(filter(None, sentences)))
        letters = int(len(text) * 0.96 * WIDTH / max(width_of(text, size), 0.01))
        for line in textwrap.wrap(text, max(letters, 20), break_on_hyphens=False):
            self.text(0, self.top + size / 110, line, size=size, color=MUTED)
            self.top += size / 55

    def stripe(self, right: float, top: float, height: float) -> None:
        """A faint band behind a row, which leads the eye from its name to its numbers."""
        corner = -0.03, -top - height
        self._figure.add_artist(Rectangle(corner, right + 0.06, height, fc="#f4f4f4", zorder=-1))

    def saved(self, format: str) -> bytes:
        buffer = io.BytesIO()
        self._figure.savefig(
            buffer,
            format=format,
            dpi=int(_PNG_DPI * min(1, _MOST_PNG_INCHES / self.top)),
            metadata=_UNDATED[format],
            bbox_inches="tight",
            pad_inches=0.04,
        )
        drawn = (text.get_text().replace("\n", "") for text in self._figure.texts)
        if format != "svg" and (lacking := _not_in_font("".join(drawn))):
            log.warning(f"The figure's font lacks {lacking[:10]!r}. SVG uses the reader's fonts.")
        return buffer.getvalue()


@contextmanager
def blank(groups: Iterable[str]) -> Iterator[Sheet]:
    """The user's own matplotlib settings neither apply inside, nor change."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Sheet(groups)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def width_of(text: str, size: float = SIZE) -> float:
    points = text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]
    return float(points) / 72


def fitted(text: str, width: float, size: float = SIZE) -> str:
    """The text without as much of its middle as must go. Names tend to differ at their ends."""
    shown = text = one_line(text)
    kept = len(text)
    while kept > 2 and (found := width_of(shown[:400], size)) > width:
        kept = max(2, min(kept - 1, int(min(kept, 400) * width / found)))
        shown = f"{text[: kept // 2]}…{text[kept // 2 - kept :]}"
    return shown


def fitted_apart(texts: Sequence[str], width: float, size: float = SIZE) -> list[str]:
    """With more room, up to the sheet's width, where two names would be cut to the same."""
    while True:
        shown = [fitted(text, width, size) for text in texts]
        if len(set(shown)) == len(set(texts)) or width >= WIDTH:
            return shown
        width = min(WIDTH, width * 1.3)


def _not_in_font(text: str) -> str:
    known = get_font(findfont(FontProperties())).get_charmap()
    return "".join(sorted(letter for letter in set(text) if ord(letter) not in known))

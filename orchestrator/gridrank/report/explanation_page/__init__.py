"""An explanation as one self-contained page, without a script."""

import base64
import hashlib
import re
from pathlib import Path

from gridrank.errors import printable
from gridrank.report.writeup import Picture, Writeup

_FOLDER = Path(__file__).parent
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def as_html(writeup: Writeup) -> str:
    from jinja2 import Template

    style = (_FOLDER / "page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    source = (_FOLDER / "page.html.j2").read_text(encoding="utf-8")
    page = Template(source, autoescape=True, trim_blocks=True).render(
        writeup=writeup, style=style, digest=digest, columns=_columns
    )
    return _CONTROL.sub(lambda found: printable(found[0]), page)


def _columns(picture: Picture) -> int:
    """A side with several panels gets a row of its own."""
    return next(n for n in (4, 3, 2, 1) if len(picture.panels) % n == 0)

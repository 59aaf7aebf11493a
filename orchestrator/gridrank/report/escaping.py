"""Keep users' text as text in CSV, Markdown and LaTeX."""

import re
from typing import Any

from gridrank.errors import printable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}


def not_a_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(value, str):
        return f"'{printable(value)}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else printable(value)
    return value


def markdown_text(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # TeX would join `--` into a dash


def latex_with_signs(text: str) -> str:
    """Also spells our own signs, which a journal's template may not read as UTF-8."""
    return latex_text(text).replace("±", r"$\pm$").replace("†", r"$^\dagger$")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())

"""LaTeX's table environments, around lines that are escaped already."""

from collections.abc import Sequence

Lines = list[str]
ROWS_IN_A_BOX = 30
"""A box cannot break across pages, and shares its page with a caption."""
_PACKAGES = {"graphicx": r"\resizebox{", "longtable": r"\begin{longtable}"}


def line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def tabular(alignment: str, head: Sequence[str], body: Sequence[str]) -> Lines:
    lines = [r"\toprule", *head, r"\midrule", *body, r"\bottomrule"]
    return [rf"\begin{{tabular}}{{{alignment}}}", *lines, r"\end{tabular}"]


def tabulars(
    alignment: str, head: Sequence[str], body: Sequence[str], most: int = ROWS_IN_A_BOX
) -> list[Lines]:
    starts = range(0, len(body) or 1, most)
    return [tabular(alignment, head, body[start : start + most]) for start in starts]


def fitted(caption: str, parts: Sequence[Lines], one_page: bool) -> str:
    """One table of these tabulars, each below the last, and none wider than the text."""
    narrow, gap = r"\setlength{\tabcolsep}{4pt}", r"\\ \addlinespace[1em]"
    if one_page:
        lines = list(parts[0])
        if len(parts) > 1:  # in one box, so that all shrink alike
            lines += [line for part in parts[1:] for line in (gap, *part)]
            lines = [r"\begin{tabular}{@{}l@{}}", *lines, r"\end{tabular}"]
        return floating(caption, [rf"\smallskip{narrow}", *_shrunk(lines)])
    top = [rf"\begingroup\small{narrow}\setlength{{\LTcapwidth}}{{\linewidth}}"]
    top += [r"\begin{longtable}{@{}c@{}}", rf"\caption{{{caption}}} \\*"]
    lines = [line for part in parts for line in (*_shrunk(part), gap)]
    return "\n".join([*top, *lines[:-1], r"\end{longtable}", r"\endgroup"])


def _shrunk(lines: Sequence[str]) -> Lines:
    width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
    return [rf"\resizebox{{{width}}}{{!}}{{%", *lines[:-1], lines[-1] + "}"]


def floating(caption: str, lines: Sequence[str]) -> str:
    top = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}"]
    return "\n".join([*top, *lines, r"\end{table}"])


def longtable(caption: str, alignment: str, head: Sequence[str], body: Sequence[str]) -> str:
    top = [r"\toprule", *head, r"\midrule"]
    lines = [rf"\begin{{longtable}}{{{alignment}}}", rf"\caption{{{caption}}} \\", *top]
    lines += [r"\endfirsthead", *top, r"\endhead", *body, r"\bottomrule", r"\end{longtable}"]
    return "\n".join(lines)


def with_packages(blocks: Sequence[str]) -> str:
    """The blocks, under a comment that names the packages they need."""
    needed = [name for name, use in _PACKAGES.items() if any(use in block for block in blocks)]
    return (
        "\n\n".join([rf"% Needs \usepackage{{{','.join(['booktabs', *needed])}}}", *blocks]) + "\n"
    )

"""The formats that commands write. Kept apart, so that `--help` need not load their writers."""

PAPER_FORMATS = ("text", "md", "latex", "csv")
FIGURE_FORMATS = ("svg", "pdf", "png")
FORMATS = ("text", "json", "csv", "md", "html", "latex", "parquet", *FIGURE_FORMATS)
FIGURES = ("all", "board", "heat", "curves")
EXPLANATION_FORMATS = ("text", "json", "html")
TABLE_FORMATS = ("csv", "parquet", "arrow")
PREDICTION_FORMATS = ("text", *TABLE_FORMATS, "coco", "maps")


def formats_taking(option: str, paper: bool) -> tuple[str, ...]:
    """The formats that an option of `Leaderboard.render` bears on."""
    if option == "paths":  # a row of the paper's table has no one path
        return ("parquet",) if paper else ("csv", "parquet")
    if option == "classes":
        return ("json", "parquet") if paper else ("json", "csv", "parquet")
    if option in ("explain", "pictures"):
        return ("html",)
    return FIGURE_FORMATS if option == "figure" else PAPER_FORMATS

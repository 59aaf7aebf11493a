"""The formats of a leaderboard. Kept apart, so that `--help` need not load their writers."""

FORMATS = ("text", "json", "csv", "md", "html", "latex", "parquet")

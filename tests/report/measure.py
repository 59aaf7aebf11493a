"""Print the time and size of the report for the table in docs/html-report.md."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from gridrank.report.html import as_html
from report_support import large_board

as_html([large_board(1)])
for models, suites, conditions, classes in [
    (20, 1, 5, 80),
    (500, 1, 5, 80),
    (500, 1, 20, 1203),
    (2000, 5, 5, 80),
]:
    boards = [large_board(models, conditions, classes, f"suite-{n}") for n in range(suites)]
    started = time.process_time()
    size = len(as_html(boards).encode())
    spent = time.process_time() - started
    shape = f"{models:,} models x {conditions} conditions x {classes:,} classes"
    shape += f", on {suites} suites" if suites > 1 else ""
    print(f"| {shape} | {1000 * spent:.0f} ms | {size / 1e6:.2f} MB |")

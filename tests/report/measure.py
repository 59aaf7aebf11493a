"""Print the time and size of the report for the table in docs/benchmarks.md."""

import sys
import time
from pathlib import Path

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1]))

from gridrank.report.html import as_html
from gridrank.statistics.spread import Noise, Spread
from report_support import large_board


def with_draws(board):
    """As many as a run keeps by default. The page needs them to compare two models."""
    noise = Noise(
        error=0.01, freedom=200, units=200, grain=1 / 700, scale=1 / 7e4, draws=bytes(200)
    )
    spread = Spread(noise, dict.fromkeys(board.roles, noise), None)
    for entry in board.entries:
        entry.evaluation = replace(entry.evaluation, spread=spread)
    return board


as_html([with_draws(large_board(1))])
for models, suites, conditions, classes in [
    (20, 1, 5, 80),
    (500, 1, 5, 80),
    (500, 1, 20, 1203),
    (2000, 5, 5, 80),
]:
    boards = [large_board(models, conditions, classes, f"suite-{n}") for n in range(suites)]
    boards, times = list(map(with_draws, boards)), []
    for _ in range(5):
        started = time.process_time()
        size = len(as_html(boards).encode())
        times.append(time.process_time() - started)
    shape = f"{models:,} models x {conditions} conditions x {classes:,} classes"
    shape += f", on {suites} suites" if suites > 1 else ""
    print(f"| {shape} | {1000 * min(times):.0f} ms | {size / 1e6:.2f} MB |")

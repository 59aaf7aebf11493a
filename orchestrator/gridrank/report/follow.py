"""Progress on stderr for `status --follow`: in place on a terminal, and as lines elsewhere."""

import sys
import time
from collections.abc import Iterable

from rich.console import Console, Group
from rich.live import Live

from gridrank.errors import log, printable
from gridrank.report.status import Status, summary_lines
from gridrank.report.terminal import text

_LINE_SECONDS = 10.0


def show_until_last(statuses: Iterable[Status]) -> Status:
    """Show each status that may yet change, and return the last."""
    said = -_LINE_SECONDS
    on_terminal = sys.stderr.isatty()
    console = Console(stderr=True, quiet=not on_terminal)
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for status in statuses:
            lines = [*summary_lines(status), *status.unanswered] if status.may_change else []
            if on_terminal:
                live.update(Group(*map(text, lines)), refresh=True)
            elif lines and time.monotonic() - said >= _LINE_SECONDS:
                said = time.monotonic()
                log.info(printable("\n".join(lines)))
    return status

"""Settings for the processes that are ours alone: the command and its workers."""

import gc


def collect_rarely() -> None:
    """Imports and parsing make many objects and no garbage, and each collection walks them all."""
    gc.set_threshold(200_000, 20, 20)

"""Delete the plans of runs that were killed or cancelled, since a plan may hold a secret."""

import glob
import os
from collections import defaultdict
from contextlib import suppress

from gridrank.api.detached import end_detached_run
from gridrank.errors import GridrankError
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import read_run
from gridrank.store.layout import Layout


def end_dead_runs(layout: Layout) -> None:
    unended = defaultdict(list)
    # pathlib's glob fails if `clean` removes a folder meanwhile.
    for run_id in set(map(os.path.dirname, glob.glob("*/plan.*", root_dir=layout.runs))):
        if (run := read_run(layout, run_id)) and run.is_ours():
            unended[run.record.executor].append(run)
    for name, runs in unended.items():
        # This machine may not reach SLURM, or the store may be read-only. A later command will.
        with suppress(GridrankError, OSError):
            for run in executor_named(name, end_detached_run).dead(runs):
                run.end()

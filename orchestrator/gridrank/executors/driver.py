"""Drive a schedule with one thread for each worker."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress

from gridrank.errors import log
from gridrank.executors.schedule import Schedule

Action = Callable[[], None]
_CHECK_SECONDS = 1.0
_HEARTBEAT_SECONDS = 15.0


def drive(
    schedule: Schedule, feeders: Sequence[Action], abandon: Action, check: Action = lambda: None
) -> None:
    """Run the feeders to their end. `abandon` must make those that wait for a worker return."""
    beaten = -_HEARTBEAT_SECONDS
    with ThreadPoolExecutor(len(feeders)) as pool:
        try:
            busy = {pool.submit(feeder) for feeder in feeders}
            while busy and not schedule.stopped:
                if time.monotonic() - beaten >= _HEARTBEAT_SECONDS:
                    beaten = time.monotonic()
                    with suppress(OSError):
                        schedule.run.layout.heartbeat.touch()
                ended, busy = wait(busy, _CHECK_SECONDS, FIRST_EXCEPTION)
                for feeder in ended:
                    feeder.result()
                if schedule.run.layout.cancelled.exists():
                    schedule.stop("The run was cancelled.")
                check()
            if schedule.stopped:
                log.info(schedule.stopped)
        finally:
            schedule.stop("The run has ended.")
            abandon()
            schedule.sum_up()

"""Why jobs wait, and what to change when SLURM's reason means that they will never start."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gridrank.errors import count, hint, log, printable
from gridrank.executors.base import QueuedJob

_REPEAT_SECONDS = 600
_HELD = {
    "JobHeldAdmin": "An administrator has held it. Ask them why.",
    "held|JobHold": "Release it with `scontrol release {array}`.",
}
# The first match counts. Limits for a user or a group are left out: they pass as other jobs end.
_CHANGES = {
    "^QOSMinGRES": (
        "Its QOS takes only jobs with enough GPUs. Set {key}.gpus=1, or more if it needs more, "
        "or set {key}.qos and {key}.partition to ones that take this job."
    ),
    "^QOSMin": "Its QOS takes only larger jobs. Ask for more in {key}, or change {key}.qos.",
    "QOSNotAllowed|InvalidQOS|QOS not permitted": "Change {key}.qos or {key}.partition.",
    "AccountNotAllowed|InvalidAccount|account not permitted": (
        "Change {key}.account or {key}.partition."
    ),
    "PartitionTimeLimit|WallDurationPerJob|MinutesPerJob": "Set a lower {key}.time.",
    r"MaxMem\w*Per(Limit|Job|Node)": "Set a lower {key}.memory.",
    "MaxCpuPer(Job|Node)": "Set a lower {key}.cpus.",
    "MaxGRESPer(Job|Node)": "Ask for fewer GPUs in {key}.gpus or {key}.gres.",
    r"Max\w*Per(Job|Node)|PartitionNodeLimit|PartitionConfig": (
        "Ask for less in {key}, or change {key}.partition or {key}.qos."
    ),
    "^BadConstraints": "No node fits it. Change {key}.constraint, or ask for less in {key}.",
    "Invalid|NeverSatisfied|ReservationDeleted": "Check {key}.",
}


def advice(reason: str, stage: str, job: str, store: Path) -> str:
    """What to do for a job that can never start as it is. Empty if it need only wait."""
    for pattern, action in _HELD.items():
        if re.search(pattern, reason, re.IGNORECASE):
            return action.format(array=job.partition("_")[0])
    for pattern, change in _CHANGES.items():
        if re.search(pattern, reason, re.IGNORECASE):
            change = change.format(key=f"executor.{stage.replace('-', '_')}")
            return f"{change} Then run {hint('cancel', store)}, and the grid again."
    return ""


class Notices:
    """Says each reason once, and again now and then so that it does not scroll out of sight."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, str], float] = {}

    def tell(self, jobs: Iterable[QueuedJob]) -> None:
        waiting = defaultdict(list)
        for job in jobs:
            if not job.running and job.reason != "Dependency":  # that is the chain itself
                waiting[job.stage, job.reason].append(job)
        now = time.monotonic()
        for (stage, reason), alike in waiting.items():
            if now < self._said.get((stage, reason), -_REPEAT_SECONDS) + _REPEAT_SECONDS:
                continue
            self._said[stage, reason] = now
            first, says = alike[0], f"SLURM says {printable(reason)}."
            which = f"{count(len(alike), f'{stage} job')} ({first.id}{', ...' * (len(alike) > 1)})"
            if first.advice:
                log.warning(f"{which} will not start: {says} {first.advice}")
            else:
                log.info(f"{which} waiting: {says}")

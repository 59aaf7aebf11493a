"""Ask SLURM, in bulk and with a timeout. Nothing here needs accounting to be set up."""

import os
import pwd
import re
import signal
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any, NamedTuple

from submitit.helpers import clean_env

from gridrank.devices import GPU_VARIABLES
from gridrank.errors import GridrankError

JOB_NAME = "gridrank"
TIMEOUT_SECONDS = 120
_DEFAULT_MAX_ARRAY_SIZE = 1001
_RUNNING = {"RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT"}
_FIELDS = ("JobArrayID", "Name", "State", "Reason", "STDOUT", "Command", "Comment")
_ROW = re.compile(rf"^(\d+(?:_\d+)?)\|{JOB_NAME}-(.+?)\|(\w+)\|(.*?)\|(.*)", re.MULTILINE)
_VARIABLE_NAMES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE", "array": "ARRAY_INX"}


class RefusedError(GridrankError):
    """A command ended with an error. `said` is all that it printed."""

    def __init__(self, command: str, said: str) -> None:
        super().__init__(f"{command} failed: {said}")
        self.said = said


class Queued(NamedTuple):
    stage: str
    state: str
    reason: str
    traces: str
    """Its log's path, its script's path and its comment."""

    @property
    def running(self) -> bool:
        return self.state in _RUNNING

    @property
    def why_waiting(self) -> str:
        if self.running:
            return ""
        return self.state.title() if self.reason == "None" else self.reason

    def belongs_to(self, run_id: str) -> bool:
        """Job ids are used again. Each trace names the run, and a site may rewrite any of them."""
        return run_id in self.traces


def queue(uids: Iterable[int]) -> dict[str, Queued]:
    """These users' gridrank jobs, by id. They are asked for by name: a forgotten id is an error."""
    names = ",".join(f"{JOB_NAME}-{stage}" for stage in ("predict", "score", "fan-in"))
    fields = ",".join(f"{field}:|" for field in _FIELDS)  # with no width, nothing is cut short
    # --all: some sites hide partitions.
    squeue = "squeue", "-h", "--all", "--array", f"--name={names}", f"--Format={fields}"
    # For no user or for several, squeue fetches the whole cluster's queue.
    outputs = (_run(*squeue, *user) for user in set(map(_user_option, uids)))
    return {job: Queued(*rest) for output in outputs for job, *rest in _ROW.findall(output)}


def _user_option(uid: int) -> tuple[str, ...]:
    try:
        pwd.getpwuid(uid)
    except KeyError:
        return ()  # squeue would list nothing for a user whom this host does not know
    return (f"--user={uid}",)


def submit(script: Path) -> str | None:
    """The new job's id, or None if what a site's wrapper prints leaves that in doubt."""
    ids = re.findall(r"^Submitted batch job (\d+)", _run("sbatch", str(script)), re.MULTILINE)
    return ids[0] if len(ids) == 1 else None


def cancel(jobs: Collection[str]) -> None:
    """Cancel jobs, the latest first, so that none starts because its dependency has gone."""
    if arrays := sorted({job.partition("_")[0] for job in jobs}, key=int, reverse=True):
        _run("scancel", "--quiet", *arrays)


def requeue(job: str) -> None:
    _run("scontrol", "requeue", job)


def cluster_name() -> str:
    found = re.search(r"^ClusterName\s*=\s*(\S+)", _run("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found else "?"


def max_array_size() -> int:
    """How many tasks an array may have. With 0, arrays are turned off."""
    config = _run("scontrol", "show", "config")
    size = re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE)
    tasks = re.search(r"max_array_tasks=(\d+)", config)
    sizes = [int(size[1]) if size else _DEFAULT_MAX_ARRAY_SIZE, *([int(tasks[1])] if tasks else [])]
    return max(1, min(sizes))


def trial_grant(options: Mapping[str, Any]) -> tuple[int, str]:
    """The cores and the partition that such a job would get. Nothing is submitted."""
    flags = [f"--{name}" if v is True else f"--{name}={v}" for name, v in options.items()]
    said = _run("sbatch", "--test-only", *flags, "--wrap=true", with_errors=True)
    if not (found := re.search(r"using (\d+) processors .* in partition (\S+)", said)):
        raise GridrankError(f"sbatch --test-only said {said!r}.")
    return int(found[1]), found[2]


def node_kinds(partitions: str) -> list[tuple[int, str]]:
    """The cores and the generic resources of each kind of node."""
    said = _run("sinfo", "-h", "--exact", f"--partition={partitions}", "--format=%c|%G")
    return [(int(cores), gres) for cores, gres in re.findall(r"^(\d+)\|(.*)", said, re.MULTILINE)]


def site_settings(partition: str) -> dict[str, str]:
    """The cluster's settings, and over them those that the partition has set."""
    config = re.findall(r"^(\w+) *= *(\S+)", _run("scontrol", "show", "config"), re.MULTILINE)
    own = re.findall(r"(\w+)=(\S+)", _run("scontrol", "--all", "show", "partition", partition))
    return dict(config) | {name: value for name, value in own if value not in ("UNLIMITED", "N/A")}


def accounting_limits(qos: str | None, partition_qos: str | None) -> list[dict[str, str]]:
    """Each limit that may bind this user's job, such as `{"cpu": "16", "gres/gpu": "4"}`.

    A limit on a job's minutes has keys such as `minutes/cpu`.
    """
    here, columns = f"cluster={cluster_name()}", "MaxTRESMins,GrpTRES,MaxTRES,MaxTRESPerNode"
    user = f"user={pwd.getpwuid(os.getuid()).pw_name}"
    own = _table(f"Account,DefaultQOS,QOS,{columns}", "assoc", here, user)
    if not own:
        raise GridrankError(f"sacctmgr lists no association for {user}.")
    accounts = "account=" + ",".join(row[0] for row in own)
    shared = [row[1:] for row in _table(f"User,{columns}", "assoc", here, accounts) if not row[0]]
    usable = (qos or ",".join(row[1] or row[2] for row in own)).split(",")
    qoses = _table(f"Name,{columns},MaxTRESPerUser,MaxTRESPerAccount", "qos")
    rows = [row[3:] for row in own] + shared
    rows += [row[1:] for row in qoses if row[0] in (*usable, partition_qos)]
    return [
        {"minutes/" * (column == 0) + k: v for k, v in re.findall(r"([^,=]+)=([^,]+)", cell)}
        for row in rows
        for column, cell in enumerate(row)
    ]


def _table(columns: str, *query: str) -> list[list[str]]:
    said = _run("sacctmgr", "--noheader", "--parsable2", "show", *query, f"format={columns}")
    rows = (line.split("|") for line in said.splitlines())
    return [row for row in rows if len(row) == columns.count(",") + 1]


@contextmanager
def submitting_environment(options: Iterable[str]) -> Iterator[None]:
    """Hide the job that we may be in from those that we submit, but keep the user's defaults.

    An SBATCH_ variable beats the script, so those of `options` are hidden too.
    """
    hidden = {f"SBATCH_{_VARIABLE_NAMES.get(o, o.upper().replace('-', '_'))}" for o in options}
    site = ("SBATCH_", "SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS")
    kept = {name: os.environ[name] for name in os.environ.keys() - hidden if name.startswith(site)}
    with clean_env([*GPU_VARIABLES, "GPU_DEVICE_ORDINAL"]):
        os.environ.update(kept)
        yield


def _run(*command: str, with_errors: bool = False) -> str:
    # A user's defaults would filter out our jobs, or some nodes.
    filters = "SQUEUE_", "SCANCEL_", "SINFO_"
    env = {k: v for k, v in os.environ.items() if not k.startswith(filters)}
    # When the queue is full, sbatch tries again for two minutes before it says so.
    seconds = TIMEOUT_SECONDS * (2 if command[0] == "sbatch" else 1)
    try:
        process = Popen(
            command,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            errors="replace",
            env=env,
            process_group=0,
        )
    except FileNotFoundError as error:
        raise GridrankError(f"{command[0]} is not on PATH. Run this on a SLURM cluster.") from error
    with process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except TimeoutExpired as error:
            raise GridrankError(
                f"{command[0]} gave no answer in {seconds} s. Is the SLURM controller up?"
            ) from error
        finally:
            if process.returncode is None:
                # The whole group, or a wrapper's sbatch could submit after we have given up.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RefusedError(command[0], f"{output}\n{errors}".strip())
    return output + errors if with_errors else output

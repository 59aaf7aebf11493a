"""Where each of a store's files lives."""

import os
from contextlib import suppress
from pathlib import Path

FORMAT = 1
FORMAT_PREFIX = "gridrank-format-"


class RunLayout:
    """One run's working files. Deleting those of an ended run loses only its logs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = folder / "run.json"
        self.plan = folder / "plan.pkl"
        self.logs = folder / "logs"
        self.jobs = folder / "jobs"  # which SLURM job has which cells
        self.slurm = folder / "slurm"  # submitit's scripts and logs
        self.running = folder / "running"  # an empty file for each step in progress
        self.usage = folder / "usage"  # for each worker, how long its steps took
        self.failed = folder / "failed"  # an empty file for each cell that has failed
        self.heartbeat = folder / "heartbeat"  # touched by the driver while it lives
        self.succeeded = folder / "succeeded"  # exists once any step has worked
        self.cancelled = folder / "cancelled"
        self.stopped = folder / "stopped"  # exists if the first cells all failed alike

    def step_name(self, evaluation_key: str, step: int) -> str:
        return f"{self.cell_name(evaluation_key)}.{step}"

    @staticmethod
    def cell_name(evaluation_key: str) -> str:
        return evaluation_key[:16]

    def log(self, evaluation_key: str, step: int) -> Path:
        return self.logs / f"{self.step_name(evaluation_key, step)}.log"

    def logs_of(self, evaluation_key: str) -> list[Path]:
        found = self.logs.glob(f"{self.cell_name(evaluation_key)}.*.log")
        return sorted(found, key=lambda path: int(path.suffixes[0][1:]))

    def failed_cell(self, evaluation_key: str) -> Path:
        return self.failed / self.cell_name(evaluation_key)

    def stalls(self, evaluation_key: str, step: int) -> Path:
        return self.failed / f"{self.step_name(evaluation_key, step)}.stalls"

    def pickled_truth(self, suite: int) -> Path:
        return self.folder / f"truth-{suite}.pkl"

    def job_log(self, job: str) -> Path:
        return self.slurm / f"{job}_0_log.out"

    def job_result(self, job: str) -> Path:
        """submitit writes this when a job's function has returned or raised."""
        return self.slurm / f"{job}_0_result.pkl"

    def job_progress(self, job: str) -> Path:
        return self.slurm / f"{job}_progress.txt"

    def work(self, evaluation_key: str, step: int) -> Path:
        return self.folder / "work" / self.step_name(evaluation_key, step)


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        # The version is in the name, which a full disk cannot cut short.
        self.format_marker = root / f"{FORMAT_PREFIX}{FORMAT}"
        self.journal = root / "journal"
        self.bundles = root / "bundles"
        self.dropped = root / "dropped"  # an empty file for each bundle that `clean` has removed
        self.evaluations = root / "evaluations"
        self.pointers = root / "predictions"
        self.all_shards = root / "shards"
        self.sample_inputs = root / "inputs" / "samples"  # the digest of what each was given
        self.suite_inputs = root / "inputs" / "suites"  # which of those lists each view has
        self.standings = root / "standings"  # scores on the rounds of a race
        self.dependency_lists = root / "dependencies" / "lists"
        self.written = root / "dependencies" / "written"
        self.suspects = root / "cache" / "changing"  # inputs that may turn out to be outputs
        self.suites = root / "suites"
        self.runs = root / "runs"
        self.sweeps = root / "sweeps"
        self.digest_cache = self.cache("digests")
        self.latest_fan_in = root / "cache" / "fan-in"  # a random id of the last one to start
        self.leaderboards = root / "leaderboards"
        self.report = self.leaderboards / "report.html"

    def leaderboard(self, suite_reference: str) -> Path:
        return self.leaderboards / f"{suite_reference}.json"

    def journal_entry(self, number: int) -> Path:
        return self.journal / f"{number:09}.json"

    def bundle(self, sha256: str) -> Path:
        return self.bundles / sha256[:2] / f"{sha256}.parquet"

    def evaluation(self, key: str) -> Path:
        return self.evaluations / key[:2] / f"{key}.json"

    def pointer(self, prediction_key: str) -> Path:
        return self.pointers / prediction_key[:2] / f"{prediction_key}.json"

    def standing(self, key: str) -> Path:
        return self.standings / key[:2] / f"{key}.json"

    def suite(self, key: str) -> Path:
        return self.suites / f"{key}.json"

    def shards(self, prediction_key: str) -> Path:
        return self.all_shards / prediction_key

    def dependency_list(self, digest: str) -> Path:
        return self.dependency_lists / f"{digest}.json"

    def cache(self, name: str) -> Path:
        return self.root / "cache" / f"{name}.json"

    def notes(self, prediction_key: str) -> Path:
        return self.root / "dependencies" / "notes" / prediction_key

    def run(self, run_id: str) -> RunLayout:
        return RunLayout(self.runs / run_id)

    def relative(self, path: Path) -> str:
        """A path as seen from the store, so that a project can be moved as a whole."""
        return os.path.relpath(path, self.root)

    def absolute(self, relative: str) -> Path:
        return Path(os.path.normpath(self.root / relative))


def names_in(folder: Path) -> list[str]:
    """The sorted names in a folder that may not exist."""
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []


def files_in(folder: Path, suffix: str = "") -> list[Path]:
    """What is in the folder's subfolders, any of which another process may be removing."""
    paths = []
    for parent in (folder / name for name in names_in(folder)):
        with suppress(NotADirectoryError):
            paths += [parent / name for name in names_in(parent) if name.endswith(suffix)]
    return paths

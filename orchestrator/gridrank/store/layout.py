"""Where each of a store's files lives."""

import os
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1
FORMAT_PREFIX = "gridrank-format-"


@dataclass(frozen=True)
class RunLayout:
    """One run's working files. Deleting those of an ended run loses only its logs."""

    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    @property
    def plan(self) -> Path:
        return self.folder / "plan.json"

    @property
    def heartbeat(self) -> Path:
        return self.folder / "heartbeat"

    @property
    def cancelled(self) -> Path:
        return self.folder / "cancelled"

    @property
    def stopped(self) -> Path:
        """Exists if the run gave up, because its first cells all failed alike."""
        return self.folder / "stopped"

    @property
    def succeeded(self) -> Path:
        """Exists once any step has worked."""
        return self.folder / "succeeded"

    @property
    def jobs(self) -> Path:
        return self.folder / "jobs"

    @property
    def slurm(self) -> Path:
        return self.folder / "slurm"

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    @property
    def running(self) -> Path:
        """Holds an empty file for each step in progress."""
        return self.folder / "running"

    def step_name(self, evaluation: str, step: int) -> str:
        return f"{self.cell_name(evaluation)}.{step}"

    @staticmethod
    def cell_name(evaluation: str) -> str:
        return evaluation[:16]

    def log(self, evaluation: str, step: int) -> Path:
        return self.logs / f"{self.step_name(evaluation, step)}.log"

    def logs_of(self, evaluation: str) -> list[Path]:
        found = self.logs.glob(f"{self.cell_name(evaluation)}.*.log")
        return sorted(found, key=lambda path: int(path.suffixes[0][1:]))

    def prepared_truth(self, suite: int) -> Path:
        return self.folder / f"truth-{suite}.pkl"

    def job_log(self, job: str) -> Path:
        return self.slurm / f"{job}_0_log.out"

    def job_result(self, job: str) -> Path:
        """submitit writes this when a job's function has returned or raised."""
        return self.slurm / f"{job}_0_result.pkl"

    def job_progress(self, job: str) -> Path:
        return self.slurm / f"{job}_progress.txt"

    def work(self, evaluation: str, step: int) -> Path:
        return self.folder / "work" / self.step_name(evaluation, step)


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def format_marker(self) -> Path:
        """The version is in the name, which a full disk cannot cut short."""
        return self.root / f"{FORMAT_PREFIX}{FORMAT}"

    @property
    def journal(self) -> Path:
        return self.root / "journal"

    @property
    def bundles(self) -> Path:
        return self.root / "bundles"

    @property
    def evaluations(self) -> Path:
        return self.root / "evaluations"

    @property
    def pointers(self) -> Path:
        return self.root / "predictions"

    @property
    def all_shards(self) -> Path:
        return self.root / "shards"

    @property
    def suites(self) -> Path:
        return self.root / "suites"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def leaderboards(self) -> Path:
        return self.root / "leaderboards"

    @property
    def sweeps(self) -> Path:
        return self.root / "sweeps"

    @property
    def digest_cache(self) -> Path:
        return self.root / "cache" / "digests.json"

    @property
    def report(self) -> Path:
        return self.leaderboards / "report.html"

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

    def suite(self, key: str) -> Path:
        return self.suites / f"{key}.json"

    def shards(self, prediction_key: str) -> Path:
        return self.all_shards / prediction_key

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

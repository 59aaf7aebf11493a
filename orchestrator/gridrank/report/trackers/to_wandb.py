"""Weights & Biases: one run for each result, whose id comes from the result."""

import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from gridrank.digests import digest_value
from gridrank.errors import GridrankError, import_extra
from gridrank.report.trackers.rows import ExportRow
from gridrank.report.trackers.send import Delivery

# Without these, a run records the machine, the user, the command line, git and every package.
_PRIVATE = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "host": "gridrank",
    "program": "gridrank",
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
_DELETED = "previously created and deleted"


class WandbTracker:
    def __init__(self, project: str, url: str | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._wandb = import_extra("wandb", "wandb")
        entity, _, self._project = project.rpartition("/")
        server = {"base_url": url} if url else {}
        settings = self._wandb.setup(self._wandb.Settings(silent=True, **server)).settings
        self._entity = entity or settings.entity
        if settings.mode == "disabled":
            raise GridrankError("W&B is disabled. Set WANDB_MODE to online or offline.")
        self._offline = Path(settings.wandb_dir) if settings.mode in ("offline", "dryrun") else None
        self.destination = f"the W&B project {project!r} at {self._offline or settings.base_url}"
        self._live_ids: dict[str, str] | None = None
        """Once a deleted run is met: each run's id in the project, by its usual id."""

    def send(self, row: ExportRow) -> Delivery:
        # Offline runs of every project share one folder, where only their ids tell them apart.
        run_id = digest_value(row.id, self._entity, self._project)[:32]
        if self._offline and any(self._offline.glob(f"offline-run-*-{run_id}")):
            return "already there"
        try:
            run = self._open(row, run_id)
        except self._wandb.Error as error:
            if _DELETED not in str(error):
                raise
            self._live_ids = self._list_live_ids()
            run = self._open(row, run_id)
        resumed, folder = run.resumed, Path(run.dir).parent
        try:
            step = {} if row.step is None else {"step": row.step}  # a number, to plot against
            run.config.update(row.parameters() | step, allow_val_change=True)
            # The summary is overwritten, where `log` would add to a history at each export.
            run.summary.update(row.metrics())
            run.finish()
        except BaseException:
            run.finish(exit_code=1)
            if self._offline:  # or the next export would take it for a whole one
                shutil.rmtree(folder, ignore_errors=True)
            raise
        if self._offline:
            return "written for a later sync"
        return "already there" if resumed else "sent"

    def _open(self, row: ExportRow, run_id: str) -> Any:
        """W&B never takes a deleted run's id again, and may need 90 seconds to say so.

        So after one refusal, a result that the project lacks gets a new ending to its id.
        """
        if self._live_ids is not None:
            run_id = self._live_ids.get(run_id) or f"{run_id}-{secrets.token_hex(4)}"
        return self._wandb.init(
            entity=self._entity,
            project=self._project,
            id=run_id,
            name=row.entry.label,
            group=row.board.suite.reference,
            job_type="evaluation",
            resume=None if self._offline else "allow",
            settings=self._wandb.Settings(**_PRIVATE),
        )

    def _list_live_ids(self) -> dict[str, str]:
        runs = self._wandb.Api().runs("/".join(filter(None, [self._entity, self._project])))
        return {run.id.partition("-")[0]: run.id for run in runs}

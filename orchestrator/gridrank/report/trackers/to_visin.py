"""Visin: one evaluation for each result. Its server ignores a repeat of the same uuid."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec

from gridrank.digests import digest_bytes, digest_value
from gridrank.errors import InputError, import_extra, log, some
from gridrank.report.trackers.rows import ExportRow
from gridrank.report.trackers.send import Delivery
from gridrank.suites.visin import judge_sent


class VisinTracker:
    def __init__(
        self,
        rows: Sequence[ExportRow],
        project: str | None,
        url: str | None,
        *,
        by_checkpoint: bool = False,
        push_suite: bool = False,
    ) -> None:
        # Otherwise the client attaches the host, the command line, git and every package.
        os.environ.setdefault("VISIN_PROVENANCE", "0")
        self._visin = visin = import_extra("visin", "visin")
        settings = visin.read_settings(url=url, project=project)
        self._url, self._project, self._by_checkpoint = url, settings.project, by_checkpoint
        self._offline = settings.effective_mode == "offline"
        if settings.effective_mode == "disabled":
            raise InputError(
                "Visin is not set up. Set VISIN_URL and VISIN_TOKEN, or VISIN_MODE=offline."
            )
        if self._offline and not self._project:
            raise InputError("Offline, Visin needs a project. Give --project or VISIN_PROJECT.")
        if self._offline and push_suite:
            raise InputError("--push-suite needs the server. Leave it out, or unset VISIN_MODE.")
        if by_checkpoint:
            _require_one_row_per_checkpoint(rows)
        self.destination = f"Visin at {settings.directory if self._offline else settings.url}"
        self._waiting = visin.pending(settings.directory) if self._offline else {}
        self._objections: list[list[str]] = []
        if push_suite:
            for suite in {row.board.suite.reference: row.board.suite for row in rows}.values():
                visin.push_suite(msgspec.to_builtins(suite), project=project, url=url)

    def send(self, row: ExportRow) -> Delivery:
        scores, model = row.entry.evaluation.stored().scores, row.entry.model
        body = {
            "results": scores.results,
            "suite": row.board.suite.reference,
            "checkpoint": self._checkpoint(row),
            "sample_counts": {n: c for n, c in scores.sample_counts.items() if c is not None},
            "evidence": msgspec.to_builtins(scores.evidence),
            "project": self._project,
        }
        # Visin refuses a known uuid with anything changed, be it only the label.
        uuid = f"gridrank-{digest_value(row.id, body)[:32]}"
        # Should the client rename its files, the repeat is queued and the server drops it.
        if f"evaluation-{digest_bytes(uuid.encode())[:16]}" in self._waiting:
            return "already there"
        # As text, because the server refuses a key such as `token`, even with its value hidden.
        settings = msgspec.json.encode(model.settings).decode()
        identity = {"modelKey": model.key, "checkpointKey": model.checkpoint_key}
        # Only the provenance may change under a known uuid, and tags can.
        tags = {"tags": msgspec.json.encode(model.tags).decode()} if model.tags else {}
        provenance = {"gridrank": identity | {"settings": settings} | tags}
        sent = self._visin.evaluate(**body, uuid=uuid, provenance=provenance, url=self._url)
        if sent.queued and not self._offline:
            raise ConnectionError("the server does not answer. This result waits for `visin sync`")
        # Visin is stricter than we are: it does not rank a result with an undefined metric.
        verdict = sent.verdict or judge_sent(row.board.suite.protocol, scores)
        reasons = [str(reason) for reason in verdict.reasons]
        if reasons and reasons not in self._objections:
            self._objections.append(reasons)
            log.warning(
                f"Visin keeps {row.entry.label!r} and any result like it, but does not rank it: "
                f"{some(reasons, 3)}. It needs each metric of the suite in each condition, and "
                "the suite as it is published there."
            )
        return "written for a later sync" if self._offline else "sent"

    def _checkpoint(self, row: ExportRow) -> dict[str, Any]:
        """Visin has a row for each checkpoint, so the model key stands in where settings count.

        That holds even before there is a sweep, or its rows would later be listed twice.
        """
        model = row.entry.model
        key = model.checkpoint_key if self._by_checkpoint or not model.settings else None
        kind, _, name = (key or f"sha256:{model.key}").partition(":")
        if kind == "sha256":
            label = row.entry.label.encode("utf-16-le")[:400].decode("utf-16-le", "ignore")
            return {"kind": "local", "sha256": name, "label": label}
        repo, _, pin = name.partition("@")
        commit, _, path = pin.partition(":")
        return dict(self._visin.hub_checkpoint(repo, commit, path))


def _require_one_row_per_checkpoint(rows: Sequence[ExportRow]) -> None:
    seen: dict[tuple[str, str], ExportRow] = {}
    for row in rows:
        model = row.entry.model
        first = seen.setdefault((row.board.suite.reference, model.checkpoint_key or model.key), row)
        if first is not row:
            raise InputError(
                f"{first.entry.label!r} and {row.entry.label!r} share a checkpoint, so Visin "
                "would show only one of them. Leave out --by-checkpoint."
            )

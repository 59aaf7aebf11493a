"""What a tracker is told about one model on one suite."""

import re
from dataclasses import dataclass

from gridrank.digests import digest_value
from gridrank.plan.keys import export_key
from gridrank.rank.board import Board, Entry
from gridrank.rank.labels import flatten
from gridrank.report.training_runs import step_in_label, step_in_tags

_NAME_LENGTH = 100


@dataclass(frozen=True)
class ExportRow:
    """One ranked result. Its rank is left out, since that changes with the other models."""

    board: Board
    entry: Entry

    @property
    def id(self) -> str:
        board, entry = self.board, self.entry
        return export_key(board.suite.reference, board.digest, entry.listing, entry.evaluation)

    @property
    def step(self) -> int | None:
        if tagged := step_in_tags(self.entry.model.tags, self.board.study):
            return tagged[1] if isinstance(tagged[1], int) else None
        step = step_in_label(self.entry)
        return step.number if step else None

    def parameters(self) -> dict[str, str]:
        """What was scored, and nothing about where or when."""
        model, board = self.entry.model, self.board
        known = {
            "suite": board.suite.reference,
            "suite_digest": board.digest,
            "headline": board.metric.key,
            "model": self.entry.label,
            "model_key": model.key,
            "checkpoint_key": model.checkpoint_key,
            "evidence": self.entry.evaluation.verdict.evidence,
            "weakest_condition": self.entry.worst[0],
            "step": self.step,
        }
        settings = {f"predictor/{_name(k)}": v for k, v in flatten(model.settings).items()}
        tags = {f"tag/{_name(name)}": text for name, text in model.tags.items()}
        return {key: str(v) for key, v in known.items() if v is not None} | settings | tags

    def metrics(self) -> dict[str, float]:
        """The scores, by the tracker's names for them. An undefined one is left out."""
        entry, evaluation = self.entry, self.entry.evaluation
        low, high = entry.interval or (None, None)
        found = {"interval/low": low, "interval/high": high, "rPC": entry.rpc}
        found |= {"weakest/value": entry.worst[1], "weakest/gap": entry.gap}
        for metric in self.board.suite.protocol.metrics:
            key = _name(metric.key)
            found[f"overall/{key}"] = evaluation.verdict.overall.get(metric.key)
            for condition in self.board.roles:
                values = evaluation.scores.conditions.get(condition, {})
                found[f"condition/{_name(condition)}/{key}"] = values.get(metric.key)
        return {key: value for key, value in found.items() if value is not None}


def _name(text: str) -> str:
    """A name that every tracker accepts. One that had to change gains a digest, to stay unique."""
    safe = re.sub(r"[^\w. -]|^\.", "_", text)[:_NAME_LENGTH]
    return safe if safe == text else f"{safe}-{digest_value(text)[:6]}"

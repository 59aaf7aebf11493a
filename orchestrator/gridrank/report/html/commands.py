"""The words with which the page's commands name a row, and ask for the board's own numbers."""

from collections.abc import Container

from gridrank.rank.board import Board, Entry, Group


def model_word(entry: Entry, group_labels: Container[str]) -> str | None:
    """The model's key, if a command would misread its label or the page cannot show that."""
    label = entry.label
    is_plain = label.isprintable() and label not in group_labels
    return None if is_plain else entry.model.key


def model_meant(group: Group) -> Entry | None:
    """The model that commands take a group's label for, if they do."""
    if len(group.members) != 1 or group.missing:
        return None
    (entry,) = group.members
    names = (entry.label, *entry.model.names, *entry.model.short_names)
    return entry if group.fixed or group.label in names else None


def metric_flags(board: Board) -> list[str]:
    return [] if board.has_spreads else ["--metric", board.metric.key]


def study_flags(board: Board) -> list[str]:
    """The rules that this board was asked for in place of the store's."""
    flags, study = [], board.study
    if "select" in board.overridden and (rule := study.select):
        flags += ["--select", rule.suite, "--over", ",".join(rule.over), "--by", rule.by]
    if "replicates" in board.overridden and study.replicates:
        flags += ["--replicates", ",".join(study.replicates)]
    return flags

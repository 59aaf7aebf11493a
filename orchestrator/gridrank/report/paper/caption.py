"""The caption: what the numbers mean, and every reason not to take them at face value."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from gridrank.causes import names_text
from gridrank.rank.board import Entry, Unranked
from gridrank.report import group_wording, study_notes, wording
from gridrank.report.paper.table import Part, Table

_SEEDS = "the seeds alone"


def heading(table: Table) -> str:
    return "; ".join(map(_title, table.parts))


def notes(table: Table, bold: str = "Bold") -> list[str]:
    """`bold` names the mark of the best, for a format that has another."""
    boards = [part.board for part in table.parts]
    lines = [group_wording.spread_note(boards)] if table.grouped else []
    lines += _ties(table, bold)
    if any(board.baseline for board in boards):
        unit = ", in percent" if table.parts[0].percent else ""
        lines.append(f"mPC: the score over the conditions. rPC: mPC over the baseline's{unit}.")
    lines += (line for board in boards for line in study_notes.mce_notes(board))
    for selection in (b.selection for b in boards if b.selection and b.selection.choices):
        lines.append(f"Chosen: {study_notes.rule_text(selection)}.")
    for part in table.parts:
        where = f" on {part.board.suite.reference}" if len(table.parts) > 1 else ""
        lines += [*cautions(part), *group_wording.cautions(part.board, where)]
        lines += _model_cautions(part, where)
    return list(filter(None, dict.fromkeys(lines)))


def cautions(part: Part) -> list[str]:
    """Those that hold for all of a suite's columns."""
    selection = part.board.selection
    narrowed = study_notes.narrowed(selection) if selection else ""
    flattery = study_notes.flattery(part.board, part.digits.write)
    return list(filter(None, [flattery, narrowed, wording.race_note(part.board)]))


def unit(part: Part) -> str | None:
    return "%" if part.digits.scale == 100 else part.board.metric.unit


def _title(part: Part) -> str:
    metric = msgspec.structs.replace(part.board.metric, unit=unit(part))
    return wording.title(replace(part.board, metric=metric))


def _ties(table: Table, bold: str) -> Iterator[str]:
    tested = [part for part in table.parts if any(column.tested for column in part.columns)]
    if not tested:
        yield f"{bold}: the best in each column. With no error bars, only equal scores tie."
        return
    yield (
        f"{bold}: the best in each column, and its ties, which no row beats with 95% confidence "
        "after Bonferroni's correction."
    )
    noises = list(map(_noise, table.parts))
    if len(set(noises)) == 1:
        yield f"Ties allow for {noises[0]}."
    else:
        each = (
            f"{noise} on {p.board.suite.reference}"
            for noise, p in zip(noises, table.parts, strict=True)
        )
        yield f"Ties allow for {'; '.join(each)}."
    sampled = [part for part, noise in zip(table.parts, noises, strict=True) if noise != _SEEDS]
    ratios = names_text(c.title for part in sampled for c in part.columns if c.is_ratio)
    if ratios:
        ties = "ties allow for the seeds alone" if table.grouped else "only equal values tie"
        yield f"In {ratios}, {ties}."
    if any(group_wording.has_one_seed(group) for part in table.parts for group in part.groups):
        yield "One seed cannot be tested: it is marked only as the best, and rules out no tie."


def _noise(part: Part) -> str:
    if not any(column.tested for column in part.columns):
        return "no noise, as none is known"
    covers = {group.covers for group in part.groups} - {None}
    if not part.groups or covers == {"samples"}:
        return "the samples"
    if covers <= {"seeds"}:
        return _SEEDS
    return "seeds and samples" + ("" if len(covers) == 1 else ", where a row has them")


def _model_cautions(part: Part, where: str) -> Iterator[str]:
    unranked = [item for item in part.items if isinstance(item, Unranked) and not item.stopped]
    if reasons := names_text(f"{row.label} ({row.reasons[0].code})" for row in unranked):
        yield f"Not ranked{where}: {reasons}."
    if stale := names_text(i.label for i in part.items if isinstance(i, Entry) and i.outdated):
        yield f"Outdated{where}: a run would now score {stale} anew."

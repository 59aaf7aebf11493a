"""Tables of scores with a row for each condition, or with a column for each as trackers export."""

from collections.abc import Mapping
from pathlib import Path

from gridrank.errors import InputError, some
from gridrank.readers.tables import Table, first_in_header, read_table
from gridrank.suites.format import Protocol

MODEL_NAMES = ("model", "name", "run")


def read_score_table(path: Path) -> Table:
    """Its models' column is called `model`, whichever of the usual names the file gives it."""
    name = first_in_header(path, MODEL_NAMES)
    table = read_table(path, [name])
    renamed = {"model" if c == table.find(name) else c: cells for c, cells in table.columns.items()}
    return Table(path, renamed, table.lines)


def by_condition(table: Table, protocol: Protocol) -> Table:
    """With a row for each model and condition."""
    if table.find("condition"):
        return table
    headline = protocol.headline.key
    columns = {name: found for name in protocol.roles if (found := table.find(name))}
    if not columns and len(protocol.roles) == 1 and (found := table.find(headline)):
        columns = dict.fromkeys(protocol.roles, found)
    if not columns:
        raise InputError(
            f"{table.path}: no column 'condition'. Add one, or give {headline} in a column for "
            f"each of {some(protocol.roles)}."
        )
    sizes = {spec.name: str(spec.sample_count) for spec in protocol.conditions}
    return _stacked(table, columns, headline, sizes)


def _stacked(
    table: Table, columns: Mapping[str, str], headline: str, sizes: Mapping[str, str]
) -> Table:
    """`columns` has each condition's. Without sample counts, the table is taken to have `sizes`."""
    scores = {*columns.values(), table.find(headline)}
    kept = {
        name: cells * len(columns) for name, cells in table.columns.items() if name not in scores
    }
    kept["condition"] = [name for name in columns for _ in table.lines]
    kept[headline] = [cell for column in columns.values() for cell in table.columns[column]]
    if not table.find("sample_count"):
        kept["sample_count"] = [sizes.get(name, "") for name in kept["condition"]]
    return Table(table.path, kept, table.lines * len(columns))

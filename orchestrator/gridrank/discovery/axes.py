"""Find the column that cuts a suite into conditions: in its ground truth, or in a manifest."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gridrank.discovery.found_suite import FoundSuite
from gridrank.discovery.project import Project
from gridrank.errors import InputError
from gridrank.readers import formats
from gridrank.readers.manifests import KEY_NAMES, read_manifest
from gridrank.tasks.table import TableFamily

_USUAL_AXES = ("weather", "condition", "timeofday", "time_of_day", "domain", "scene", "set")
_MOST_CONDITIONS = 32


def choose_axis(project: Project, suite: FoundSuite) -> None:
    if not (suite.branches or suite.subsets or "splits" in suite.settings):
        _from_ground_truth(suite)
        if not suite.subsets:
            _from_manifest(project, suite)


def _from_ground_truth(suite: FoundSuite) -> None:
    if (table := suite.task.axis_columns()) is None:
        return
    for name in (name for name in _USUAL_AXES if name in table.column_names):
        if _cut_by(suite, name, table[name].unique().to_pylist()):
            return


def _from_manifest(project: Project, suite: FoundSuite) -> None:
    for path in project.files(".csv", ".tsv"):
        if path in suite.sources or formats.identify(path):
            continue
        header = set(re.findall(r"\w+", formats.first_text(path).partition("\n")[0].lower()))
        # A table of answers also has a row for each sample, and a few values.
        may_be_answers = isinstance(suite.task, TableFamily) and header.isdisjoint(
            ("key", *_USUAL_AXES)
        )
        if may_be_answers or header.isdisjoint(KEY_NAMES):
            continue
        with suppress(InputError):
            axes = read_manifest(path, "image_id").assign(suite.task.ids, suite.task.file_names)
            for name in sorted(axes, key=lambda name: name.lower() not in _USUAL_AXES):
                if _cut_by(suite, name, list(dict.fromkeys(axes[name]))):
                    suite.settings["manifest"] = project.relative(path)
                    suite.checks.append("Is `condition_axis` the column that names the conditions?")
                    return


def _cut_by(suite: FoundSuite, axis: str, values: Sequence[Any]) -> bool:
    """Take the axis if every sample has one of a few values."""
    if None in values or not 1 < len(values) <= _MOST_CONDITIONS:
        return False
    suite.settings["condition_axis"], suite.subsets = axis, list(map(str, values))
    if "undefined" in values:  # BDD100K's word for a frame that nobody tagged
        suite.settings["held_out"] = ["undefined"]
    return True

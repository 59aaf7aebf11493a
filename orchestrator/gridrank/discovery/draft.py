"""Write what was found as a commented grid, and as a few lines for the terminal."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from gridrank.discovery.checkpoints import FoundCheckpoints, find_checkpoints
from gridrank.discovery.found_suite import FoundSuite
from gridrank.discovery.label_files import LabelFiles
from gridrank.discovery.project import Project
from gridrank.discovery.results import ResultFinder
from gridrank.discovery.suites import SuiteFinder
from gridrank.errors import count, printable, without_warnings

TO_FILL = "???"
"""Hydra's mark for a value that must be given."""
_PLAIN_NAME = re.compile(
    r"labels|pred(s|ictions)?|(coco_\w+_)?results?|outputs?|inference|runs|work_dirs|detect|test"
    r"|val|eval|checkpoints?|weights|best|last|latest|model|(epoch|iter|step)\b.*|(epoch|iter)_.*"
)
_PREDICTOR_HELP = (
    "FILL IN the predictor: your class, which is built as Class(checkpoint, device), is called "
    "with a list of samples, and returns a mapping for each. Or, for a torch module, write "
    "{_target_: gridrank.predictors.TorchModule, module: {_target_: my_project.build_model}}."
)
_TAGS_HELP = (
    "To choose among steps or to average over seeds, write a tag such as {recipe}, {seed} or "
    "{step} for each * that tells runs or steps apart."
)


class Draft:
    def __init__(self, project: Project) -> None:
        self._project = project
        with without_warnings():  # the run gives them
            files = LabelFiles(project)
            suites = SuiteFinder(project, files)
            results = ResultFinder(project, files, suites.suites)
        self.suites, self._results = suites.suites, results.results
        self._main_suites = [suite for suite in self.suites if not suite.is_spare]
        self._checkpoints = find_checkpoints(project)
        self.problems = suites.problems + results.problems + files.problems
        self.to_fill: list[str] = []
        """The keys that the user must fill in."""
        self._names: list[str] = []
        self._served: set[str] = set()
        self.text = "\n".join(self._lines()) + "\n"

    def findings(self) -> Iterator[tuple[str, str, str]]:
        """The kind, the path and a description of each thing that was found."""
        for suite in self._main_suites:
            yield "data", suite.settings["ground_truth"], suite.description
            if "images" in suite.settings:
                yield "images", suite.settings["images"], f"for {suite.name}"
        for found in self._checkpoints:
            what = f"{count(found.count, 'checkpoint')} {found.kind.description}"
            yield "models", _brief(found.patterns), what
        for results in self._results:
            each = "each " * (results.count > 1)
            what = f"{count(results.count, 'model')}, {each}{results.description}"
            yield "results", _brief(results.patterns), what

    def _lines(self) -> Iterator[str]:
        models = [line for found in self._checkpoints for line in self._checkpoint_lines(found)]
        models += self._result_lines()
        if not models:
            models = list(self._placeholder_lines())
        yield "# A first grid for this project. Paths start at this file's folder."
        yield "# Look at the lines marked CHECK, and fill in any value that is ???."
        is_taken = (self._project.root / "results") in self._project.folders
        yield f"store: {'gridrank-results' if is_taken else 'results'}"
        yield from ("", "suites:")
        used = [suite.sources for suite in self.suites if suite.name in self._served]
        for suite in self.suites:
            if suite.name in self._served or not (suite.is_spare or suite.sources in used):
                yield from self._suite_lines(suite)
        yield from ("", "models:", *models)

    def _suite_lines(self, suite: FoundSuite) -> Iterator[str]:
        lines = [f"  {_value(suite.name)}:", *_settings(suite.settings)]
        notes = [suite.description, *(f"CHECK: {check}" for check in suite.checks)]
        if suite.name not in self._served:
            notes.append("No model was found for it, so it is switched off.")
            lines = [f"  # {line[2:]}" for line in lines]
        yield from _comment(notes)
        yield from lines

    def _checkpoint_lines(self, found: FoundCheckpoints) -> Iterator[str]:
        kind = found.kind
        suites = [s for s in self.suites if s.task.name in (kind.tasks or ())]
        suites = suites if kind.tasks else self._main_suites
        # Without results to score, the images are worth asking for.
        usable = [suite for suite in suites if suite.has_inputs]
        for suite in suites if not usable and not self._results else ():
            self._ask_for_images(suite)
            usable.append(suite)
        if not usable:
            self.problems.append(f"No suite with images fits {_brief(found.patterns)}.")
            return
        name = self._new_name(
            _name_of(found.patterns, kind.name) if not kind.predictor else kind.name
        )
        notes = [f"CHECK: {kind.check}"] if kind.check else []
        if any("*" in pattern for pattern in found.patterns):
            notes.append(_TAGS_HELP)
        if kind.predictor is None:
            notes.append(_PREDICTOR_HELP)
            self.to_fill.append(f"models.{name}.predictor")
        if len({suite.task.name for suite in usable}) > 1 and kind.tasks is None:
            notes.append("CHECK: the suites differ in their task. Keep those that it can serve.")
        predictor = {"_target_": kind.predictor or TO_FILL}
        settings = {"checkpoints": _one_or_all(found.patterns), "predictor": predictor}
        yield from self._entry(name, settings, usable, notes)

    def _result_lines(self) -> Iterator[str]:
        for found in self._results:
            settings: dict[str, Any] = {"predictions": _one_or_all(found.patterns)}
            settings |= {"options": found.options} if found.options else {}
            notes = [f"CHECK: {check}" for check in found.checks]
            name = self._new_name(_name_of(found.patterns, "results"))
            yield from self._entry(name, settings, found.suites, notes)

    def _placeholder_lines(self) -> Iterator[str]:
        for suite in (suite for suite in self._main_suites if not suite.has_inputs):
            self._ask_for_images(suite)
        self.to_fill += ["models.mine.checkpoints", "models.mine.predictor"]
        notes = [
            "FILL IN the checkpoints, such as runs/*/epoch_{step}.pt. If you have result files, "
            "replace `checkpoints` and `predictor` by `predictions: preds/*.json`.",
            _PREDICTOR_HELP,
        ]
        settings = {"checkpoints": TO_FILL, "predictor": {"_target_": TO_FILL}}
        yield from self._entry("mine", settings, self._main_suites, notes)

    def _ask_for_images(self, suite: FoundSuite) -> None:
        suite.settings["images"] = TO_FILL
        self.to_fill.append(f"suites.{suite.name}.images")

    def _entry(
        self, name: str, settings: dict[str, Any], suites: list[FoundSuite], notes: list[str]
    ) -> Iterator[str]:
        self._served.update(names := [suite.name for suite in suites])
        yield from _comment(notes)
        yield f"  {_value(name)}:"
        yield from _settings(settings | {"suites": names})

    def _new_name(self, name: str) -> str:
        self._names.append(name)
        return name if (times := self._names.count(name)) == 1 else f"{name}-{times}"


def _settings(settings: dict[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, list) and len(_value(value)) > 70:
            yield f"    {key}:"
            yield from (f"      - {_value(item)}" for item in value)
        else:
            yield f"    {key}: {_value(value)}"


def _value(value: object) -> str:
    """A file's name stays text, whatever YAML or Hydra would make of it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if not isinstance(value, str):
        return str(value)
    if re.fullmatch(r"[A-Za-z_][\w./*=-]*", value) and yaml.safe_load(value) == value:
        return value
    return json.dumps(re.sub(r"(\\*)\$\{", r"\1\1\\${", value), ensure_ascii=False)


def _comment(notes: Sequence[str]) -> Iterator[str]:
    start = "  # "
    for note in notes:
        note = printable(note[0].upper() + note[1:])
        yield from textwrap.wrap(note, 100, initial_indent=start, subsequent_indent=start)


def _name_of(patterns: list[str], usual: str) -> str:
    """An entry's name starts its models' labels. It is the last telling part of their paths."""
    shared = os.path.commonpath(patterns).split("/")
    parts = [part.partition(".")[0] for part in shared if not re.search(r"[{*#]", part)]
    telling = [
        part for part in parts if not _PLAIN_NAME.fullmatch(part.lower()) and part[:1].isalpha()
    ]
    return re.sub(r"[^\w-]+", "-", telling[-1]) if telling else usual


def _one_or_all(patterns: list[str]) -> str | list[str]:
    return patterns[0] if len(patterns) == 1 else patterns


def _brief(patterns: list[str]) -> str:
    return patterns[0] + f" and {len(patterns) - 1} more" * (len(patterns) > 1)

"""Join one suite of a grid to its data: conditions, protocol, views and sample files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, get_args

import msgspec

from gridrank.config.schema import Grid, Stage
from gridrank.digests import stamp_if_file
from gridrank.errors import InputError, log, some, suggest
from gridrank.plan import conditions, keys, protocol
from gridrank.plan.conditions import DraftCondition, Drafts, TransformedCondition, draft_of
from gridrank.plan.folders import Folders
from gridrank.plan.inputs import Inputs
from gridrank.plan.measured import measured_axes
from gridrank.plan.plan import EvaluatorSuite, ScoredSuite, ViewPlan
from gridrank.readers.lookalikes import warn_of_lookalikes
from gridrank.readers.manifests import Axes
from gridrank.samples.corruptions import HELD_OUT_CORRUPTIONS
from gridrank.samples.files import PackedFiles, SampleFile
from gridrank.samples.finder import SampleFinder
from gridrank.samples.views import CLEAN, View
from gridrank.statistics.spread import SCHEME
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.store.schema import BoardEntry, Condition, Scoring, SuiteRecord, samples_of
from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import GridrankSettings, Suite, read_suite
from gridrank.suites.verdict import Reason, evidence_mismatches
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import Joined
from gridrank.tasks.registry import family_class, open_task, with_classes_read

_ONLY_COPIES = (
    "Subsets and transforms are of the clean images, and the tree has only copies. "
    "Name the clean ones as `clean_images`, or drop the other conditions."
)


class SuitePlanner:
    def __init__(
        self,
        grid: Grid,
        name: str,
        layout: Layout,
        digests: DigestCache,
        finder: SampleFinder,
        output_options: Mapping[str, Any] = {},
    ) -> None:
        """`output_options` are a recipe's, and replace those of the suite."""
        self._output_options, self._finder = output_options, finder
        self._grid, self._name, self._layout, self._digests = grid, name, layout, digests
        self._config = config = grid.config.suites[name]
        self._pinned = read_suite(grid.path(config.file)) if config.file else None
        self._transforms = conditions.transformed(grid, name)
        self._ground_truth_digest: str | None = None
        self._is_measured = False

    @property
    def task(self) -> TaskFamily:
        return self._folders.task

    @cached_property
    def _folders(self) -> Folders:
        """The ground truth. It is digested last, so that a file past a limit is refused at once."""
        config, pinned = self._config, self._pinned and self._pinned.protocol
        name = config.task or (pinned and (pinned.gridrank.task or pinned.task))
        if not name or not config.ground_truth:
            raise InputError("It needs a `task` and a `ground_truth`.")
        known = family_class(name).Options.__struct_fields__
        inherited = (pinned and pinned.gridrank.options) or family_class(name).suite_defaults
        options = {key: value for key, value in inherited.items() if key in known}
        path = self._grid.path(config.ground_truth)
        options |= with_classes_read(name, config.options, self._grid.folder)
        if config.format is not None:
            if "format" not in known:
                raise InputError(
                    f"The task {name} tells its format from the path. Remove `format`."
                )
            options["format"] = config.format
        stamp = stamp_if_file(str(path))
        opener = partial(open_task, name, options={**options, **self._output_options})
        folders = Folders(self._grid, config, opener, self._digests.files)
        digest = self._digests.content(path) if stamp else None
        # Without a digest, each worker reads the file itself, and so notices an edit.
        self._ground_truth_digest = digest if stamp == stamp_if_file(str(path)) else None
        return folders

    @cached_property
    def _transformed(self) -> dict[str, TransformedCondition]:
        """The conditions that are all samples again: transformed by us, or in folders of copies."""
        copied = conditions.copied(self._folders.views_by_condition())
        for name in copied.keys() & self._transforms.keys():
            raise InputError(f"The condition {name!r} is a folder and a transform. Drop one.")
        return copied | self._transforms

    def plan(
        self,
        *,
        predicts: bool,
        by_command: bool = False,
        file_conditions: Sequence[str] = (),
        ignore_pins: bool = False,
    ) -> ScoredSuite:
        """`file_conditions` are those for which some model has a separate prediction file.

        With `ignore_pins`, a pinned suite gives only its metrics, and the data gives the rest.
        """
        task, config, limit = self.task, self._config, self._grid.config.limit
        axes, manifest_axes = conditions.read_axes(self._grid, config, task, self._measure)
        if not (self._transforms or self._folders.copies):
            self._folders.take_graded_files(file_conditions)
        drafts = self._drafts(self._subsets(axes), file_conditions)
        if not config.condition_axis:  # an axis is checked where it is read
            warn_of_lookalikes(f"The condition of {self._name}", drafts)
        settings = self._settings(drafts)
        if self._pinned and not ignore_pins:
            protocol.check_pinned(self._pinned, config, task, settings)
            drafts = self._in_pinned_suite(self._pinned, drafts)
        for name, draft in drafts.items() if limit else ():
            drafts[name] = replace(draft_of(task, draft.samples[:limit]), views=draft.views)
        uncounted = (settings.baseline, *settings.held_out)
        names = {name: draft.names for name, draft in drafts.items() if name not in uncounted}
        if not names:
            raise InputError("No counted condition has any sample. Check its conditions.")
        suite, planned = self._suite(settings, names, ignore_pins), conditions.finished(drafts)
        counted_views = {tuple(c.views) for c in planned if c.name in names}
        if suite.protocol.aggregation == "pooled" and len(counted_views) > 1:
            raise InputError(
                "`pooled` needs conditions that are subsets of one ground truth and one set of "
                "predictions. Choose another `aggregation`."
            )

        labels_digest = str(settings.labels_sha256)
        evidence = protocol.evidence(suite.protocol, task, labels_digest, names)
        clean = samples_of(c for c in planned if CLEAN in c.views).tolist()
        scoring = Scoring(
            task=task.name,
            options=msgspec.to_builtins(task.options, str_keys=True),
            kernel_version=task.version,
            labels_digest=labels_digest,
            conditions=planned,
            # Each evaluation names our version, but no key does: an upgrade alone rescores nothing.
            evidence=msgspec.structs.replace(evidence, evaluator=None),
            resamples=self._grid.config.resamples,
            resampling_scheme=SCHEME if self._grid.config.resamples else 0,
            slices=conditions.slices(axes, manifest_axes, config, clean) if clean else {},
            groups=conditions.groups(axes, config, task) or self._folders.groups(),
            class_names=list(task.classes.values()),
        )
        mismatches = list(evidence_mismatches(suite.protocol, evidence))
        self._warn_of(suite, mismatches, drafts)
        standard = not mismatches and suite.protocol.roles.keys() <= drafts.keys()
        views, inputs = conditions.views_of(drafts), self._inputs()
        if predicts:
            inputs.find(planned, views.values(), by_command)
        return self._with_inputs(suite, scoring, views, inputs, standard)

    def for_evaluator(self) -> EvaluatorSuite:
        """For a command that brings its own scores, and perhaps its own labels."""
        has_copies = self._config.ground_truth and self._folders.copies
        if self._transforms or has_copies or self._grid.config.limit:
            raise InputError(
                "A command that returns scores cannot take transforms, copies or `limit`."
            )
        if self._pinned is None:
            inline = self.plan(predicts=True, by_command=True)
            return EvaluatorSuite(
                **self._common(SuiteRecord(inline.record.suite)),
                views=inline.views,
                files=inline.files,
                conditions=inline.scoring.conditions,
                classes_key=inline.classes_key,
                rows_key=inline.rows_key,
                axis_columns=inline.axis_columns,
            )
        labels_digest = None
        if self._config.ground_truth:
            task = self.task
            labels_digest = task.labels_digest(self._digests.files)
            axes, _ = conditions.read_axes(self._grid, self._config, task, self._measure)
            planned = conditions.finished(self._drafts(self._subsets(axes), ()))
            files = self._inputs().clean_files(planned) if self._config.images else {}
            files = files or {i: SampleFile(task.ids[i]) for i in samples_of(planned).tolist()}
        else:
            lists = conditions.read_splits(self._grid, self._config, pinned=True)
            ids = sorted({name for names in lists.values() for name in names})
            position = {name: index for index, name in enumerate(ids)}
            planned = [Condition(c, [position[n] for n in lists[c]], len(lists[c])) for c in lists]
            images = self._grid.path(self._config.images) if self._config.images else None
            files = self._finder.find(images, {i: (name, name) for i, name in enumerate(ids)})
        key = keys.evaluator_view_key(files.values(), planned, labels_digest)
        views = {CLEAN: ViewPlan(View(), key, key, len(files) or 1)}
        common = self._common(SuiteRecord(self._pinned))
        return EvaluatorSuite(**common, views=views, files=files, conditions=planned)

    def _inputs(self) -> Inputs:
        return Inputs(self._folders, self._config, self._finder, self._digests)

    def _measure(self, names: list[str], crossed: Axes) -> Axes:
        """The thirds are those of the samples that are scored, before any `limit`."""
        folders, size = self._folders, len(self.task.ids)
        if folders.subsets or self._config.splits:
            return {}  # `_subsets` refuses any axis beside these
        if not folders.clean:
            raise InputError(_ONLY_COPIES)
        held = range(size) if folders.samples is None else folders.samples
        samples = [i for i in held if all(values[i] for values in crossed.values())]
        files, self._is_measured = self._inputs().clean_images(samples, names[0]), True
        return measured_axes(self._name, names, files, size, self._digests.facts.about)

    def _subsets(self, axes: Axes) -> Drafts | None:
        config, task = self._config, self.task
        if not self._folders.subsets:
            pinned = self._pinned is not None
            return conditions.subsets(self._grid, config, task, axes, pinned, self._is_measured)
        if config.splits or config.condition_axis:
            raise InputError(
                "The folders give the conditions, so remove `splits` and `condition_axis`, or "
                "write * for {condition}."
            )
        if self._transforms and isinstance(task, Joined):
            raise InputError("Transforms need one ground truth. Make each condition a suite.")
        return {name: draft_of(task, found) for name, found in self._folders.subsets.items()}

    def _drafts(self, subsets: Drafts | None, file_conditions: Sequence[str]) -> Drafts:
        everything = draft_of(self.task, self._folders.samples)
        if not self._folders.clean and (subsets is not None or self._transforms):
            raise InputError(_ONLY_COPIES)
        if subsets is not None:
            drafts = subsets
            overlap = sum(len(d.samples) for d in drafts.values()) > len(_union(drafts.values()))
            # Prediction files may disagree on a shared sample, and ground truths on what an id is.
            if (file_conditions and overlap) or isinstance(self.task, Joined):
                drafts = {name: replace(d, views=[View(name)]) for name, d in drafts.items()}
        elif self._transformed:
            drafts = {CLEAN: everything} if self._folders.clean else {}
        elif file_conditions:
            names = self._pinned.protocol.roles if self._pinned else file_conditions
            drafts = {name: replace(everything, views=[View(name)]) for name in names}
        else:
            pinned = self._pinned.protocol.conditions if self._pinned else []
            drafts = {pinned[0].name if len(pinned) == 1 else conditions.WHOLE: everything}
        scored = draft_of(self.task, _union(drafts.values())) if drafts else everything
        for name, transformed in self._transformed.items():
            if name in drafts:
                raise InputError(f"The condition {name!r} is a subset and a transform. Rename one.")
            drafts[name] = replace(scored, views=transformed.views)
        return drafts

    def _settings(self, drafts: Drafts) -> GridrankSettings:
        config = self._config
        pinned = self._pinned.protocol.gridrank if self._pinned else GridrankSettings()
        has_baseline = self._transformed or len(self._folders.subsets) > 1
        usual_baseline = CLEAN if CLEAN in drafts and has_baseline else None
        usual_held_out = [name for name in HELD_OUT_CORRUPTIONS if name in self._transformed]
        if set(usual_held_out) == set(self._transformed):
            usual_held_out = []
        for name in filter(None, [config.baseline, *config.held_out]):
            if name not in drafts and not self._pinned:
                raise InputError(f"There is no condition {name!r}. {suggest(name, drafts)}")
        return GridrankSettings(
            task=self.task.name,
            options=self.task.settings(),
            labels_sha256=self.task.labels_digest(self._digests.files),
            baseline=config.baseline or pinned.baseline or usual_baseline,
            held_out=config.held_out or pinned.held_out or usual_held_out,
            transforms={name: c.description for name, c in self._transformed.items()},
            group_axis=config.group_axis,
        )

    def _in_pinned_suite(self, suite: Suite, drafts: Drafts) -> Drafts:
        roles = suite.protocol.roles
        if not drafts.keys() & roles.keys():
            raise InputError(
                f"{self._config.file} has the conditions {some(roles)}, and the grid gives "
                f"{some(drafts) or 'none'}. Give them as `splits` or by a `condition_axis`."
            )
        if extra := [name for name in drafts if name not in roles]:
            log.warning(f"{self._config.file} has no condition {some(extra)}, so it is left out.")
        return {name: drafts[name] for name in roles if name in drafts}

    def _suite(self, settings: GridrankSettings, names: protocol.Names, ignore_pins: bool) -> Suite:
        pinned, limit = self._pinned, self._grid.config.limit
        if pinned and not limit and not ignore_pins:
            return pinned
        config, slug = self._config, pinned.slug if pinned else protocol.slug_of(self._name)
        if pinned:
            metrics = [spec.key for spec in pinned.protocol.metrics]
            config = replace(config, headline=pinned.protocol.headline.key, metrics=metrics)
            config.aggregation = pinned.protocol.aggregation
        slug = protocol.trial_slug(slug, limit) if limit else slug
        suite = protocol.inline_suite(slug, config, self.task, settings, names)
        if pinned and ignore_pins:
            changed = protocol_digest(suite.protocol) != protocol_digest(pinned.protocol)
            version = pinned.version + changed
            return msgspec.structs.replace(pinned, protocol=suite.protocol, version=version)
        return suite

    def _warn_of(self, suite: Suite, mismatches: list[Reason], drafts: Drafts) -> None:
        if mismatches:
            counts = [
                f" {spec.name!r} has {found} samples, not {spec.sample_count}."
                for spec in suite.protocol.conditions
                if spec.name in drafts
                and (found := len(drafts[spec.name].names)) != spec.sample_count
            ]
            log.warning(
                f"The data is not what {self._config.file} pins: {', '.join(map(str, mismatches))}."
                f"{''.join(counts[:3])} Its scores will be stored as incompatible, and not ranked. "
                "If the change is meant, pin it with `gridrank suites freeze`."
            )
        if absent := [spec.name for spec in suite.protocol.conditions if spec.name not in drafts]:
            log.warning(f"{suite.reference} has no samples for {some(absent)}: no row will rank.")

    def _with_inputs(
        self, suite: Suite, scoring: Scoring, views: dict[str, View], inputs: Inputs, standard: bool
    ) -> ScoredSuite:
        """Work out the keys of what a model is given."""
        task = self.task
        rows = [(views[name], samples_of(c).tolist()) for name, c in scoring.views().items()]
        ground_truth = self._layout.relative(task.ground_truth)
        entry = {
            "standard": standard,
            "images_key": inputs.images_key,
            "ground_truth": ground_truth,
        }
        return ScoredSuite(
            **self._common(SuiteRecord(suite, scoring), **entry),
            views={
                view.name: ViewPlan(
                    view,
                    keys.view_key(task, samples, view, inputs.keys_of(view.name)[0]),
                    keys.view_key(task, samples, view, inputs.keys_of(view.name)[1], core=True),
                    len(samples),
                )
                for view, samples in rows
            },
            files=inputs.files,
            copies={name: PackedFiles.of(files) for name, files in inputs.copies.items()},
            classes_key=keys.classes_key(task),
            rows_key=keys.rows_key(task, rows),
            axis_columns=inputs.axis_columns,
            ground_truth=str(task.ground_truth),
            ground_truth_digest=self._ground_truth_digest,
        )

    def _common(self, record: SuiteRecord, **entry: Any) -> dict[str, Any]:
        """The fields that both kinds of suite fill alike. `entry` adds to the journal's entry."""
        suite, executor = record.suite, self._grid.config.executor
        trial = bool(self._grid.config.limit)
        entry |= {"trial": trial, "pinned": self._pinned is not None and not trial}
        digest, key = protocol_digest(suite.protocol), keys.suite_key(record)
        shown, asked = self._grid.shown["suites"][self._name], self._config.resources
        return {
            "record": record,
            "entry": BoardEntry(suite.slug, suite.version, digest, key, [], **entry),
            "resources": {s: executor.of(s).overridden_by(asked.of(s)) for s in get_args(Stage)},
            "shown": {
                k: v for k, v in shown.items() if v and k not in ("resources", "predictions")
            },
        }


def _union(drafts: Iterable[DraftCondition]) -> list[int]:
    return sorted({sample for draft in drafts for sample in draft.samples})

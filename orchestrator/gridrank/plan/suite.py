"""Join one suite of a grid to its data: conditions, protocol, evidence and inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import msgspec

from gridrank.config.schema import Grid, Stage
from gridrank.digests import digest_value
from gridrank.errors import InputError, log, some, suggest
from gridrank.plan import conditions, protocol
from gridrank.plan.conditions import Member
from gridrank.plan.plan import SuitePlan
from gridrank.samples.files import find_inputs
from gridrank.samples.transforms import HELD_OUT_CORRUPTIONS
from gridrank.statistics.spread import SCHEME
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.store.schema import CLEAN, BoardEntry, Condition, Scoring, SuiteRecord, samples_of
from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import OwnSettings, Suite, read_suite
from gridrank.suites.verdict import Reason, evidence_mismatches
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.registry import family_class, open_task


class SuitePlanner:
    def __init__(self, grid: Grid, name: str, layout: Layout, digests: DigestCache) -> None:
        self._grid, self._name, self._layout, self._digests = grid, name, layout, digests
        self._config = config = grid.config.suites[name]
        self._pinned = read_suite(grid.path(config.file)) if config.file else None
        self._truth_file: str | None = None
        self.task: TaskFamily | None = None
        """The ground truth, once it has been read."""
        self._transformed = conditions.transformed(grid, name)

    def plan(
        self, *, predicts: bool, per_condition: Sequence[str] = (), afresh: bool = False
    ) -> SuitePlan:
        """`per_condition` names the conditions for which some model has a file of its own.

        With `afresh`, a pinned suite gives only its metrics, and the data gives the rest.
        """
        task = self.open_task()
        config, limit = self._config, self._grid.config.limit
        axes, manifest_axes = conditions.read_axes(self._grid, config, task)
        subsets = conditions.subsets(self._grid, config, task, axes, self._pinned is not None)
        members = self._members(task, subsets, per_condition)
        own = self._own_settings(task, members)
        if self._pinned and not afresh:
            protocol.check_pinned(self._pinned, config, task, own)
            members = self._declared(self._pinned, members)
        if limit:
            members = {
                name: replace(
                    conditions.everything(task, member.samples[:limit]), views=member.views
                )
                for name, member in members.items()
            }
        names = {n: m.names for n, m in members.items() if n not in (own.baseline, *own.held_out)}
        if not names:
            raise InputError("No counted condition has any sample. Check its conditions.")
        suite = self._suite(task, own, names, afresh)
        if (
            suite.protocol.aggregation == "pooled"
            and len({(*members[n].views,) for n in names}) > 1
        ):
            raise InputError(
                "`pooled` needs conditions that are subsets of one set of predictions."
            )

        labels = str(own.labels_sha256)
        clean = _union([m for m in members.values() if CLEAN in m.views])
        scoring = Scoring(
            task=task.name,
            options=msgspec.to_builtins(task.options, str_keys=True),
            kernel_version=task.version,
            labels=labels,
            conditions=conditions.conditions_of(members),
            evidence=protocol.evidence(suite.protocol, task, labels, names),
            resamples=self._grid.config.resamples,
            resampling_scheme=SCHEME if self._grid.config.resamples else 0,
            slices=conditions.slices(axes, manifest_axes, config, clean) if clean else {},
            groups=conditions.groups(axes, config, task),
            class_names=list(task.classes.values()),
        )
        mismatches = list(evidence_mismatches(suite.protocol, scoring.evidence))
        self._warn_of(suite, mismatches, members)
        # The evaluator's version is stamped on each evaluation: an upgrade alone rescores nothing.
        evidence = msgspec.structs.replace(scoring.evidence, evaluator=None)
        record = SuiteRecord(suite, msgspec.structs.replace(scoring, evidence=evidence))
        whole = suite.protocol.roles.keys() <= members.keys()
        return self._bind(record, task, predicts, standard=whole and not mismatches)

    def plan_reported(self) -> SuitePlan:
        """For an evaluator that brings its own scores, and perhaps its own labels."""
        if self._transformed or self._grid.config.limit:
            raise InputError("A command that returns scores cannot take transforms or `limit`.")
        if self._pinned is None:
            plan = self.plan(predicts=True)
            record = SuiteRecord(plan.record.suite)
            plan.record, plan.entry = record, self._entry(record)
            return plan
        labels = None
        if self._config.ground_truth:
            task = self.open_task()
            labels = task.labels_digest(self._digests.files)
            axes, _ = conditions.read_axes(self._grid, self._config, task)
            subsets = conditions.subsets(self._grid, self._config, task, axes, pinned=True)
            listed = conditions.conditions_of(self._members(task, subsets, ()))
            ids, files = task.ids, task.file_names or task.ids
        else:
            lists = conditions.read_splits(self._grid, self._config, pinned=True)
            ids = files = sorted({name for names in lists.values() for name in names})
            at = {name: position for position, name in enumerate(ids)}
            listed = [
                Condition(c, [at[n] for n in names], len(names)) for c, names in lists.items()
            ]
        samples = {i: (ids[i], files[i]) for i in samples_of(listed).tolist()}
        images = self._grid.path(self._config.images) if self._config.images else None
        inputs = find_inputs(images, samples, self._digests.files)
        given = digest_value([(i.id, i.sha256) for i in inputs.values()], listed, labels)
        record = SuiteRecord(self._pinned)
        plan = self._new_plan(record, self._entry(record), listed)
        plan.views, plan.sizes, plan.inputs = {CLEAN: given}, {CLEAN: len(inputs) or 1}, inputs
        return plan

    def open_task(self) -> TaskFamily:
        config, pinned = self._config, self._pinned and self._pinned.protocol
        name = config.task or (pinned and (pinned.own.task or pinned.task))
        if not name or not config.ground_truth:
            raise InputError("It needs a `task` and a `ground_truth`.")
        known = family_class(name).Options.__struct_fields__
        inherited = (pinned and pinned.own.options) or {}
        options = {key: value for key, value in inherited.items() if key in known}
        path = self._grid.path(config.ground_truth)
        self._truth_file = self._digests.content(path) if path.is_file() else None
        self.task = open_task(name, path, options | config.options)
        return self.task

    def _members(
        self, task: TaskFamily, subsets: dict[str, Member] | None, per_condition: Sequence[str]
    ) -> dict[str, Member]:
        if subsets is not None:
            members = subsets
            overlapping = sum(len(m.samples) for m in subsets.values()) > len(
                _union([*subsets.values()])
            )
            if per_condition and overlapping:  # their files may disagree on a shared sample
                members = {name: replace(member, views=[name]) for name, member in subsets.items()}
        elif self._transformed:
            members = {CLEAN: conditions.everything(task)}
        elif per_condition:
            names = self._pinned.protocol.roles if self._pinned else per_condition
            members = {name: replace(conditions.everything(task), views=[name]) for name in names}
        else:
            listed = self._pinned.protocol.conditions if self._pinned else []
            name = listed[0].name if len(listed) == 1 else conditions.WHOLE
            members = {name: conditions.everything(task)}
        whole = conditions.everything(task, _union(list(members.values())))
        for name, transformed in self._transformed.items():
            if name in members:
                raise InputError(f"The condition {name!r} is a subset and a transform. Rename one.")
            members[name] = replace(whole, views=list(transformed.views))
        return members

    def _own_settings(self, task: TaskFamily, members: dict[str, Member]) -> OwnSettings:
        config, pinned = self._config, self._pinned.protocol.own if self._pinned else OwnSettings()
        usual_baseline = CLEAN if CLEAN in members and self._transformed else None
        usual_held_out = [name for name in HELD_OUT_CORRUPTIONS if name in self._transformed]
        if set(usual_held_out) == set(self._transformed):
            usual_held_out = []
        for name in filter(None, [config.baseline, *config.held_out]):
            if name not in members and not self._pinned:
                raise InputError(f"There is no condition {name!r}. {suggest(name, members)}")
        return OwnSettings(
            task=task.name,
            options=task.settings(),
            labels_sha256=task.labels_digest(self._digests.files),
            baseline=config.baseline or pinned.baseline or usual_baseline,
            held_out=config.held_out or pinned.held_out or usual_held_out,
            transforms={name: own.description for name, own in self._transformed.items()},
            group_axis=config.group_axis,
        )

    def _declared(self, suite: Suite, members: dict[str, Member]) -> dict[str, Member]:
        roles = suite.protocol.roles
        if not members.keys() & roles.keys():
            raise InputError(
                f"{self._config.file} has the conditions {some(roles)}, and the grid gives "
                f"{some(members) or 'none'}. Give them as `splits` or by a `condition_axis`."
            )
        if extra := [name for name in members if name not in roles]:
            log.warning(f"{self._config.file} has no condition {some(extra)}, so it is left out.")
        return {name: members[name] for name in roles if name in members}

    def _suite(
        self, task: TaskFamily, own: OwnSettings, names: protocol.Names, afresh: bool
    ) -> Suite:
        pinned, limit = self._pinned, self._grid.config.limit
        if pinned and not limit and not afresh:
            return pinned
        config, slug = self._config, pinned.slug if pinned else protocol.slug_of(self._name)
        if pinned:
            keys = [spec.key for spec in pinned.protocol.metrics]
            config = replace(config, headline=pinned.protocol.headline.key, metrics=keys)
            config.aggregation = pinned.protocol.aggregation
        slug = f"{slug[:48]}-limit-{limit}" if limit else slug
        suite = protocol.inline_suite(slug, config, task, own, names)
        if pinned and afresh:
            changed = protocol_digest(suite.protocol) != protocol_digest(pinned.protocol)
            return msgspec.structs.replace(
                pinned, protocol=suite.protocol, version=pinned.version + changed
            )
        return suite

    def _warn_of(self, suite: Suite, mismatches: list[Reason], members: dict[str, Member]) -> None:
        if mismatches:
            counts = [
                f" {spec.name!r} has {found} samples, not {spec.sample_count}."
                for spec in suite.protocol.conditions
                if spec.name in members
                and (found := len(members[spec.name].names)) != spec.sample_count
            ]
            log.warning(
                f"The data is not what {self._config.file} pins: {', '.join(map(str, mismatches))}."
                f"{''.join(counts[:3])} Its scores will be stored as incompatible, and not ranked. "
                "If the change is meant, pin it with `gridrank suites freeze`."
            )
        if absent := [spec.name for spec in suite.protocol.conditions if spec.name not in members]:
            log.warning(f"{suite.reference} has no samples for {some(absent)}: no row will rank.")

    def _bind(
        self, record: SuiteRecord, task: TaskFamily, predicts: bool, standard: bool
    ) -> SuitePlan:
        assert record.scoring is not None
        listed = record.scoring.conditions
        plan = self._new_plan(record, self._entry(record), listed)
        plan.classes = digest_value(task.name, task.classes)
        plan.transforms = {v: t for own in self._transformed.values() for v, t in own.views.items()}
        given: dict[str, Any] = {}
        if predicts:
            images = self._grid.path(self._config.images) if self._config.images else task.images
            if images is None and (task.file_names or plan.transforms):
                raise InputError("A predictor needs `images`: the folder that holds the samples.")
            files = task.file_names or task.ids
            samples = {i: (task.ids[i], files[i]) for i in samples_of(listed).tolist()}
            plan.inputs = find_inputs(images, samples, self._digests.files)
            rows = task.fields.take(list(samples)).to_pylist() if task.fields is not None else []
            given["files"] = [i.sha256 for i in plan.inputs.values()]
            given["fields"] = rows if any(rows) else None
        samples_given, layout = (
            digest_value(given),
            digest_value(task.layout(), task.rows_per_group),
        )
        rows_by_view = {}
        for view, users in record.scoring.views().items():
            own, transform = samples_of(users).tolist(), plan.transforms.get(view)
            ids = digest_value([task.ids[sample] for sample in own])
            rows_by_view[view] = ids, transform.settings if transform else 0
            identity = transform.identity if transform else None
            plan.views[view] = digest_value(ids, samples_given, identity, layout)
            plan.sizes[view] = len(own)
        plan.samples = digest_value(rows_by_view, layout)
        code = sorted(transform.identity for transform in plan.transforms.values())
        plan.entry = msgspec.structs.replace(
            plan.entry,
            standard=standard,
            images=digest_value(given["files"], code) if predicts else None,
            ground_truth=self._layout.relative(task.ground_truth),
        )
        return plan

    def _entry(self, record: SuiteRecord) -> BoardEntry:
        suite, trial = record.suite, bool(self._grid.config.limit)
        digest, pinned = protocol_digest(suite.protocol), self._pinned is not None and not trial
        return BoardEntry(suite.slug, suite.version, digest, record.key, [], pinned, trial)

    def _new_plan(
        self, record: SuiteRecord, entry: BoardEntry, listed: list[Condition]
    ) -> SuitePlan:
        config, executor = self._config, self._grid.config.executor
        shown = {k: v for k, v in self._grid.shown["suites"][self._name].items() if v}
        return SuitePlan(
            record=record,
            entry=entry,
            conditions=listed,
            ground_truth=config.ground_truth and str(self._grid.path(config.ground_truth)),
            views={},
            sizes={},
            truth_file=self._truth_file,
            resources={
                s: executor.of(s).overridden_by(config.resources.of(s)) for s in get_args(Stage)
            },
            shown={k: v for k, v in shown.items() if k not in ("resources", "predictions")},
        )


def _union(parts: Sequence[Member]) -> list[int]:
    return sorted({sample for part in parts for sample in part.samples})

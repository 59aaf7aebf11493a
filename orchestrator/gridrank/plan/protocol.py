"""Write the protocol of an inline suite, or check a grid against a pinned one."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from gridrank._version import __version__
from gridrank.config.schema import SuiteConfig
from gridrank.digests import canonical_json
from gridrank.errors import InputError, some, suggest
from gridrank.metric import Metric
from gridrank.suites.digests import manifest_digest, protocol_digest
from gridrank.suites.format import EVALUATOR, SLUG, GridrankSettings, Protocol, Suite, parse_suite
from gridrank.suites.scores import Evaluator, Evidence, ScoredClasses
from gridrank.tasks.family import TaskFamily

Names = Mapping[str, list[str]]
"""The sample names of each counted condition."""


def slug_of(name: str) -> str:
    """A suite's key in the grid, as a slug: `Night_Drive` is `night-drive`."""
    slug = re.sub(r"[\s_.]+", "-", name.strip().lower())
    if not re.fullmatch(SLUG, slug):
        raise InputError(f"{name!r} is not a slug. Use up to 64 of a-z, 0-9 and inner hyphens.")
    return slug


def trial_slug(slug: str, limit: int) -> str:
    return f"{slug[:48]}-limit-{limit}"


def inline_suite(
    slug: str, config: SuiteConfig, task: TaskFamily, settings: GridrankSettings, names: Names
) -> Suite:
    usual = [metric.key for metric in task.metric_list if not metric.optional]
    keys = config.metrics or usual
    headline = config.headline or keys[0]
    metrics = [_metric(task, key) for key in dict.fromkeys([headline, *keys])]
    protocol = {
        "task": task.name,
        "data": {"kind": "external", "label": slug, "manifestSha256": manifest_digest(names)},
        "split": "test",
        "conditions": [
            {"name": name, "sampleCount": len(listed)} for name, listed in names.items()
        ],
        "metrics": [_metric_spec(metric, metric.key == headline) for metric in metrics],
        "aggregation": config.aggregation or "equal-mean-of-conditions",
        "evaluator": {"package": EVALUATOR},
        "settings": {EVALUATOR: msgspec.to_builtins(settings, str_keys=True)},
    }
    document = {"slug": slug, "version": 1, "name": slug, "protocol": protocol}
    return parse_suite(document, "its protocol")


def check_pinned(
    suite: Suite, config: SuiteConfig, task: TaskFamily, settings: GridrankSettings
) -> None:
    """Refuse a grid whose scores could never rank on the suite."""
    protocol = suite.protocol
    if protocol.evaluator.package != EVALUATOR:
        raise InputError(
            f"{config.file} pins the evaluator {protocol.evaluator.package!r}, so gridrank's own "
            "scores cannot rank on it. Run that evaluator through the command predictor with "
            f"`returns: scores`, or pin a new version of the suite to {EVALUATOR!r}."
        )
    keys = [spec.key for spec in protocol.metrics]
    agrees = {
        "headline": config.headline in (None, protocol.headline.key),
        "metrics": {*(config.metrics or keys), protocol.headline.key} == set(keys),
        "aggregation": config.aggregation in (None, protocol.aggregation),
    }
    for key in (key for key in agrees if not agrees[key]):
        raise InputError(f"{config.file} sets the {key} otherwise. Remove `{key}` from the grid.")
    for spec in protocol.metrics:
        if (direction := _metric(task, spec.key).direction) != spec.direction:
            raise InputError(f"{config.file}: the direction of {spec.key} must be {direction}.")
    pinned = protocol.gridrank
    for field in ("task", "options", "baseline", "held_out", "transforms", "group_axis"):
        wanted, found = getattr(pinned, field), getattr(settings, field)
        unpinned = wanted is None and field in ("task", "options")
        if not unpinned and canonical_json(_numbers(wanted)) != canonical_json(_numbers(found)):
            raise InputError(
                f"{config.file} pins {field} to {wanted!r}, and the grid gives {found!r}. "
                "Make the grid agree, or pin a new version of the suite."
            )


def evidence(protocol: Protocol, task: TaskFamily, labels: str, names: Names) -> Evidence:
    """The data and protocol that are scored. With a condition absent, the data has no digest."""
    whole = all(spec.name in names for spec in protocol.conditions)
    data = {"kind": "external", "manifestSha256": manifest_digest(names)}
    comparable = whole and msgspec.to_builtins(protocol.data)["kind"] == "external"
    if protocol.gridrank.labels_sha256 not in (None, labels):
        settings = dict(protocol.settings or {})
        settings[EVALUATOR] = settings[EVALUATOR] | {"labelsSha256": labels}
        protocol = msgspec.structs.replace(protocol, settings=settings)
    return Evidence(
        data=data if comparable else None,
        protocol_digest=protocol_digest(protocol),
        evaluator=Evaluator(EVALUATOR, __version__),
        classes=_classes(protocol, task),
    )


def _classes(protocol: Protocol, task: TaskFamily) -> ScoredClasses | None:
    """The task's classes as the suite spells them, by id or by name."""
    if not protocol.classes and not protocol.ignored_classes:
        return None
    spelt = {spec.id for spec in protocol.classes} | set(protocol.ignored_classes)
    scored = [key if key in spelt else name for key, name in task.classes.items()]
    # A suite's list may leave the background unsaid.
    scored = [name for name in scored if name in spelt or name.lower() != "background"]
    return ScoredClasses(scored, [name for name in protocol.ignored_classes if name not in scored])


def _metric(task: TaskFamily, key: str) -> Metric:
    metrics = {metric.key: metric for metric in task.metric_list}
    if key in task.ruled_out_metrics:
        raise InputError(f"The metric {key} {task.ruled_out_metrics[key]}.")
    if key not in metrics:
        raise InputError(f"{task.name} has no metric {some([key])}. {suggest(key, metrics)}")
    return metrics[key]


def _metric_spec(metric: Metric, headline: bool) -> dict[str, Any]:
    spec: dict[str, Any] = {"key": metric.key, "direction": metric.direction}
    if metric.unit:
        spec["unit"] = metric.unit
    if metric.range and abs(metric.range[1] - metric.range[0]) < float("inf"):
        spec["range"] = {"min": metric.range[0], "max": metric.range[1]}
    return spec | {"headline": True} if headline else spec


def _numbers(value: Any) -> Any:
    """With every number as a float, since a suite file does not tell 1 from 1.0."""
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_numbers(item) for item in value]
    return float(value) if type(value) is int else value

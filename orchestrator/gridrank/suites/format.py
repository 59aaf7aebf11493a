"""The suite file. It is Visin's format, so one file serves both tools."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from gridrank.errors import InputError, some, suggest
from gridrank.metric import Direction, Metric
from gridrank.readers import limits
from gridrank.readers.documents import read_document
from gridrank.readers.validation import convert

EVALUATOR = "gridrank"
OVERALL = "overall"
SLUG = r"[a-z0-9](?:[a-z0-9-]{0,62}[a-z0-9])?"

Aggregation = Literal["equal-mean-of-conditions", "sample-weighted-mean", "pooled"]
Role = Literal["counted", "baseline", "held-out"]

_Text20 = Annotated[str, Meta(min_length=1, max_length=20)]
_Text50 = Annotated[str, Meta(min_length=1, max_length=50)]
_Text100 = Annotated[str, Meta(min_length=1, max_length=100)]
_Text200 = Annotated[str, Meta(min_length=1, max_length=200)]
_Text500 = Annotated[str, Meta(min_length=1, max_length=500)]
_Text1000 = Annotated[str, Meta(min_length=1, max_length=1000)]
_Url = Annotated[str, Meta(pattern=r"^https?://\S+$", max_length=500)]
_Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
_REPO_PART = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,95}"

_HEX_KEYS = {"manifestSha256", "archiveSha256", "samplesDigest", "commit"}
_JAVASCRIPT_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)


class _Strict(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class ExternalData(_Strict, frozen=True, tag_field="kind", tag="external"):
    label: _Text200
    manifest_sha256: _Sha


class VisinData(_Strict, frozen=True, tag_field="kind", tag="visin"):
    dataset_id: _Text100
    archive_sha256: _Sha


class HubData(_Strict, frozen=True, tag_field="kind", tag="hf"):
    repo: Annotated[str, Meta(pattern=f"^{_REPO_PART}/{_REPO_PART}$")]
    commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{40}$")]


class ConditionSpec(_Strict, frozen=True):
    name: _Text100
    sample_count: Annotated[int, Meta(ge=1)]


class ClassSpec(_Strict, frozen=True):
    id: _Text100
    name: _Text200 | UnsetType = UNSET


class Range(_Strict, frozen=True):
    min: float
    max: float

    def __post_init__(self) -> None:
        if not -math.inf < self.min <= self.max < math.inf:
            raise ValueError(f"A range is finite with min <= max, not {self.min} to {self.max}")


class MetricSpec(_Strict, frozen=True):
    key: _Text100
    direction: Direction
    unit: _Text20 | UnsetType = UNSET
    range: Range | UnsetType = UNSET
    headline: bool | UnsetType = UNSET
    derivation: Any = UNSET
    missing_value: Any = UNSET
    filter: Any = UNSET

    def metric(self) -> Metric:
        bounds = (self.range.min, self.range.max) if self.range else None
        return Metric(self.key, self.direction, bounds, self.unit or None)


class _Input(_Strict, frozen=True):
    sensors: Annotated[list[_Text100], Meta(max_length=20)] | UnsetType = UNSET
    resolution: _Text100 | UnsetType = UNSET
    preprocessing: _Text500 | UnsetType = UNSET
    postprocessing: _Text500 | UnsetType = UNSET
    calibration: _Text500 | UnsetType = UNSET


class _EvaluatorSpec(_Strict, frozen=True):
    package: _Text100
    min_version: _Text50 | UnsetType = UNSET


class _Reference(_Strict, frozen=True):
    samples_digest: _Sha


class GridrankSettings(_Strict, frozen=True, omit_defaults=True):
    """`protocol.settings.gridrank`: our part of the protocol, which Visin hashes and ignores."""

    task: str | None = None
    options: dict[str, Any] | None = None
    labels_sha256: str | None = None
    baseline: str | None = None
    held_out: list[str] = []
    transforms: dict[str, Any] = {}
    group_axis: str | None = None


class Protocol(_Strict, frozen=True):
    task: _Text100
    data: ExternalData | VisinData | HubData
    split: _Text100
    conditions: Annotated[list[ConditionSpec], Meta(min_length=1, max_length=limits.CONDITIONS)]
    metrics: Annotated[list[MetricSpec], Meta(min_length=1, max_length=30)]
    aggregation: Aggregation
    evaluator: _EvaluatorSpec
    annotation_version: _Text100 | UnsetType = UNSET
    classes: Annotated[list[ClassSpec], Meta(max_length=200)] = []
    ignored_classes: Annotated[list[_Text100], Meta(max_length=200)] = []
    input: _Input = _Input()
    settings: dict[str, Any] | UnsetType = UNSET
    reference: _Reference | UnsetType = UNSET
    samples: dict[str, Any] | UnsetType = UNSET

    def __post_init__(self) -> None:
        _require_unique("condition", (condition.name for condition in self.conditions))
        _require_unique("class", (spec.id for spec in self.classes))
        _require_unique("metric", (metric.key for metric in self.metrics))
        if any(condition.name == OVERALL for condition in self.conditions):
            raise ValueError(f"No condition may be named {OVERALL!r}")
        if (headlines := sum(metric.headline is True for metric in self.metrics)) != 1:
            raise ValueError(f"Exactly one metric has `headline: true`, not {headlines}")

    @property
    def gridrank(self) -> GridrankSettings:
        settings = self.settings or {}
        return convert(settings.get(EVALUATOR, {}), GridrankSettings, "protocol.settings.gridrank")

    @property
    def roles(self) -> dict[str, Role]:
        """Every condition: the baseline, the counted ones, then those held out."""
        settings = self.gridrank
        roles: dict[str, Role] = {settings.baseline: "baseline"} if settings.baseline else {}
        roles |= dict.fromkeys((condition.name for condition in self.conditions), "counted")
        return roles | dict.fromkeys(settings.held_out, "held-out")

    @property
    def headline(self) -> Metric:
        return next(spec.metric() for spec in self.metrics if spec.headline is True)

    def metric(self, key: str) -> Metric:
        metrics = {spec.key: spec.metric() for spec in self.metrics}
        key = key if key in metrics else {k.lower(): k for k in metrics}.get(key.lower(), key)
        if key not in metrics:
            raise InputError(f"The suite has no metric {key!r}. {suggest(key, metrics)}")
        return metrics[key]


class _License(msgspec.Struct, frozen=True):
    id: _Text100
    name: _Text200 | UnsetType = UNSET
    url: _Url | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.id == "other" and not (self.name and self.url):
            raise ValueError("The license `other` needs a name and a url")


class _DataTerms(msgspec.Struct, frozen=True, rename="camel"):
    license: _License | UnsetType = UNSET
    source_url: _Url | UnsetType = UNSET
    credit: _Text1000 | UnsetType = UNSET

    def __post_init__(self) -> None:
        if not (self.license or self.source_url or self.credit):
            raise ValueError("Expected a license, a sourceUrl or a credit")


class Suite(msgspec.Struct, frozen=True, rename="camel"):
    slug: Annotated[str, Meta(pattern=f"^{SLUG}$")]
    version: Annotated[int, Meta(ge=1, le=100_000)]
    name: _Text200
    protocol: Protocol
    description: Annotated[str, Meta(max_length=2000)] | UnsetType = UNSET
    visibility: Literal["private", "public"] | UnsetType = UNSET
    submissions: Literal["open", "members", "approval"] | UnsetType = UNSET
    project: str | UnsetType = UNSET
    project_id: str | UnsetType = UNSET
    data_terms: _DataTerms | UnsetType = UNSET

    @property
    def reference(self) -> str:
        return f"{self.slug}@{self.version}"


def parse_suite(document: Any, source: object) -> Suite:
    if isinstance(document, dict) and "suites" in document and "protocol" not in document:
        raise InputError(f"{source}: this is a grid. `gridrank suites freeze` writes a suite file.")
    tidied = _tidy(document)
    # Visin measures text in UTF-16 units, so check a copy in which the wide characters count twice.
    convert(_tidy(document, widen=True), Suite, source)
    suite = convert(tidied, Suite, source)
    if suite.protocol.samples is not UNSET:
        raise InputError(
            f"{source}: protocol.samples asks a Visin server to score uploaded rows, which "
            "gridrank cannot do. Pin a new version of the suite without it."
        )
    ours, counted = suite.protocol.gridrank, {spec.name for spec in suite.protocol.conditions}
    if both := counted & {ours.baseline, *ours.held_out}:
        raise InputError(
            f"{source}: {some(both)} is counted and also baseline or held out. "
            "List it in protocol.conditions or in the settings, not in both."
        )
    return suite


def read_suite(path: Path) -> Suite:
    return parse_suite(read_document(path), path)


def parse_reference(text: str) -> tuple[str, int | None]:
    """`slug@version` in parts. No version, or `latest`, gives None."""
    match = re.fullmatch(rf"({SLUG})(?:@(?:latest|([1-9][0-9]{{0,5}})))?", text.strip())
    if match is None:
        raise InputError(f"{text!r} names no suite. Write `slug` or `slug@version`, as road@2.")
    return match[1], int(match[2]) if match[2] else None


def _tidy(value: Any, key: object = None, widen: bool = False) -> Any:
    if key == "settings":
        return value
    if isinstance(value, dict):
        return {name: _tidy(item, name, widen) for name, item in value.items()}
    if isinstance(value, list):
        return [_tidy(item, None, widen) for item in value]
    if isinstance(value, str):
        text = value.strip(_JAVASCRIPT_SPACE)
        text = re.sub("[\U00010000-\U0010ffff]", r"\g<0>?", text) if widen else text
        return text.lower() if key in _HEX_KEYS else text
    if key in ("version", "sampleCount") and isinstance(value, float) and value.is_integer():
        return int(value)  # JSON has one kind of number
    return value


def _require_unique(noun: str, names: Iterable[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"The {noun} {some(repeated)} is listed twice")

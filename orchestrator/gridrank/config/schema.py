"""Every key of a grid file. docs/reference/config.md describes each."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from gridrank.usercode.session import Session

Stage = Literal["predict", "score"]


@dataclass
class Resources:
    """What one task of a stage asks for. Each executor reads the keys that mean something to it."""

    cpus: int | None = None
    gpus: float | None = None
    memory: str | None = None
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: str | None = None
    array_parallelism: int | None = None
    samples_per_task: int | None = None
    setup: list[str] | None = None
    sbatch: dict[str, Any] = field(default_factory=dict)

    def overridden_by(self, other: "Resources") -> "Resources":
        stated = {f.name: v for f in fields(other) if (v := getattr(other, f.name)) is not None}
        if stated.keys() & {"gpus", "gres"}:  # two ways to say one thing
            stated |= {"gpus": other.gpus, "gres": other.gres}
        stated["sbatch"] = self.sbatch | other.sbatch
        return replace(self, **stated)


@dataclass
class StageResources:
    predict: Resources = field(default_factory=Resources)
    score: Resources = field(default_factory=Resources)

    def of(self, stage: Stage) -> Resources:
        return self.predict if stage == "predict" else self.score


@dataclass
class ExecutorConfig(StageResources):
    name: str = "local"
    retries: int = 2
    stop_after: int = 5
    stall_seconds: float | None = 1800.0
    block_memory: str = "1G"


@dataclass
class LocalConfig(ExecutorConfig):
    workers: int | None = None


@dataclass
class RayConfig(ExecutorConfig):
    name: str = "ray"
    address: str | None = None
    nodes: int = 1
    workers: int | None = None
    grace_seconds: float = 120.0


@dataclass
class SlurmConfig(ExecutorConfig):
    name: str = "slurm"
    fan_in: Resources = field(default_factory=Resources)
    warning_seconds: int = 30
    poll_seconds: float = 30.0


EXECUTORS: list[ExecutorConfig] = [LocalConfig(), RayConfig(), SlurmConfig()]


@dataclass
class SuiteConfig:
    file: str | None = None
    task: str | None = None
    ground_truth: str | None = None
    format: str | None = None
    images: str | None = None
    clean_images: str | None = None
    orientation: str | None = None
    pixel_range: list[float] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    predictions: Any = None

    splits: dict[Any, str] | None = field(default_factory=dict)
    manifest: str | None = None
    condition_axis: str | None = None
    group_axis: str | None = None
    corruptions: Any = None
    severities: list[int] = field(default_factory=lambda: [1, 2, 3, 4, 5])
    transforms: dict[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    held_out: list[str] = field(default_factory=list)

    headline: str | None = None
    metrics: list[str] | None = None
    aggregation: str | None = None
    resources: StageResources = field(default_factory=StageResources)


@dataclass
class ModelConfig:
    checkpoints: Any = None
    predictions: Any = None
    predictor: dict[str, Any] | None = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    suites: Any = None
    tags: dict[str, Any] = field(default_factory=dict)
    batch_size: int | None = None


@dataclass
class SelectConfig:
    suite: str | None = None
    over: Any = None
    by: str | None = None


@dataclass
class RaceConfig:
    keep: int | None = None
    risk: float = 0.05
    margin: float = 0.0


@dataclass
class GridConfig:
    store: str = "results"
    checkpoints: Any = None
    predictor: dict[str, Any] | None = field(default_factory=dict)
    models: dict[str, ModelConfig] = field(default_factory=dict)
    suites: dict[str, SuiteConfig] = field(default_factory=dict)
    select: SelectConfig | None = field(default_factory=SelectConfig)
    replicates: Any = None
    reference: str | None = None
    race: RaceConfig | None = field(default_factory=RaceConfig)
    resamples: int = 100
    limit: int | None = None
    batch_size: int | None = 8
    device: str = "auto"
    shard_size: int | None = None
    settle_seconds: float = 10.0
    executor: ExecutorConfig = field(default_factory=ExecutorConfig)
    vars: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    """A resolved config and the folder at which its relative paths start.

    `shown` is the same config as plain data without secrets, for labels and provenance.
    """

    config: GridConfig
    folder: Path
    shown: dict[str, Any]
    session: Session = field(compare=False, kw_only=True)
    swept: dict[str, str] = field(default_factory=dict)
    """By key, the value of each setting that its sweep varies."""
    states_batch_size: bool = field(default=True, kw_only=True)
    """If not, `config` has the default for a CPU, and a GPU gets larger batches."""

    def path(self, text: str) -> Path:
        return self.folder / Path(text).expanduser()

    @property
    def store(self) -> Path:
        return self.path(self.config.store)

"""What a task family must provide to take part in a grid."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.digests import FileDigests
from gridrank.errors import InputError
from gridrank.metric import Metric
from gridrank.readers.embedded import Embedded
from gridrank.readers.ids import IdIndex
from gridrank.tasks.diagnosis import Diagnosis
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import blocks

ID_COLUMN = "scene_id"
_TYPE_NAMES = {pa.float32(): "float", pa.float64(): "double", pa.string(): "string"}
_TYPE_NAMES |= {pa.int32(): "int32", pa.int64(): "int64", pa.binary(): "binary"}

Batch = tuple[Indices, pa.Table]
"""Some rows of a bundle without `scene_id`, and each row's position in `TaskFamily.ids`."""
ModelOutput = Literal["columns", "class_scores", "pixel_scores", "detections", "segments"]
Remember = Callable[[str, Callable[[], str]], str]
"""Given a kind of fact about a file and a way to find it out, finds it once for those bytes."""


class TaskOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A suite's `options`. A family that takes some subclasses this."""


class RowError(Exception):
    """Rows that break a family's contract. The caller adds the file and the rows' ids."""

    def __init__(self, problem: str, rows: Iterable[int] = ()) -> None:
        super().__init__(problem)
        self.rows = [int(row) for row in rows]


class TaskFamily(ABC):
    """A task family, bound to one ground truth. Its constructor reads and checks that."""

    Options: ClassVar[type[TaskOptions]] = TaskOptions
    version: ClassVar[int] = 1
    """Raised when a change to the kernel changes a score, so that stores are scored again."""
    suite_defaults: ClassVar[Mapping[str, Any]] = {}
    """Options that a grid's suite starts with, unless it is pinned with options of its own."""
    conversions: ClassVar[tuple[str, ...]] = ()
    """The options that convert predictions into a bundle, and so do not apply to one."""
    model_output: ClassVar[ModelOutput] = "columns"
    """What a network returns for this task, by which the built-in predictors serve it."""
    pixel_columns: ClassVar[tuple[str, ...]] = ()
    """Those of its `columns` with a number for each pixel, which they bring to the image's size."""
    picture_key: ClassVar[str] = ""
    """What the colours of `pictures` mean. A family that draws some must say."""
    rows_per_group: int = 65_536
    """Rows of a bundle held in memory at once. Part of the bundle's canonical bytes."""

    ids: list[str]
    """Every sample, in scoring order. Positions in this list index the subsets."""
    metric_list: Sequence[Metric]
    """The headline comes first."""
    ruled_out_metrics: Mapping[str, str] = {}
    """Those that the options rule out, each with the rest of a sentence that says why."""
    schema: pa.Schema
    """The bundle's columns beside `scene_id`, optional ones included."""
    optional_columns: frozenset[str] = frozenset()
    file_names: list[str] | None = None
    """Each sample's input file, relative to the suite's `images`, if the ground truth says."""
    images: Path | None = None
    """Where the input files are, if the ground truth itself holds them."""
    embedded: list[Embedded] | None = None
    """Where each sample's image is, if that is within the ground truth's own files."""
    label_files: list[Path] | None = None
    """Each sample's labels, if the ground truth is a folder or glob with a file for each."""
    orientation: Literal["exif", "stored"] | None = None
    """Whether the labels are for photos as their EXIF tag turns them, if the format settles it."""
    fields: pa.Table | None = None
    """Further columns, one row per sample: axes for conditions, and input for predictors."""
    classes: Mapping[str, str] = {}
    """Each class's id and name, in the order that `by_class` uses."""
    stuff: Sequence[str] = ()
    """The ids of the classes whose segments a built-in predictor merges into one."""

    def __init__(self, name: str, ground_truth: Path, options: Any) -> None:
        self.name = name
        self.ground_truth = Path(ground_truth)
        self.options = options

    @classmethod  # noqa: B027
    def warm_up(cls) -> None:
        """Load what scoring needs, before workers are forked. Only built-in families are asked."""

    @cached_property
    def index(self) -> IdIndex:
        return IdIndex(self.ids, self.file_names)

    @abstractmethod
    def labels_digest(self, file_digests: FileDigests) -> str:
        """Digest what the labels say, not how or where they were saved."""

    def settings(self) -> dict[str, Any]:
        """The options that decide a score. They are hashed into the suite's protocol."""
        return dict(msgspec.to_builtins(self.options, str_keys=True))

    def layout(self) -> Any:
        """Everything beside the predictions themselves that decides a bundle's bytes."""
        return [[field.name, type_name(field.type)] for field in self.schema]

    def layout_by_sample(self) -> tuple[Any, Sequence[Any] | None]:
        """`layout` in two parts: what holds for every row, and what holds for each sample's.

        A family whose layout changes with its samples splits it, so that they can be reused.
        """
        return self.layout(), None

    @abstractmethod
    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        """Rows for a predictor's outputs, one mapping per sample. Tensors arrive as arrays."""

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """Rows for `samples`, in that order, from predictions in the field's own format."""
        raise InputError(f"{path}: {self.name} predictions are a Parquet bundle. Write one.")

    @staticmethod
    def companion_files(path: Path) -> Sequence[Path]:
        """The further files that `from_file` reads for this one, whether they exist or not.

        Their bytes are part of the model. For a faulty file this is empty, and does not raise.
        """
        return ()

    def reading_key(self, path: Path, remember: Remember) -> str | None:
        """A digest of what decides how `from_file` reads this file, beside its bytes and `layout`.

        It is None for most files. A bundle that was made under another key is made again.
        """
        return None

    def declared_size(self, sample: int) -> tuple[int, int] | None:
        """The height and width of the image that the sample's labels were made for, if known."""
        return None

    def frame_name(self, name: str) -> str:
        """A file's relative name without what tells an image from its labels, as `_leftImg8bit`."""
        return name

    def pair_files(self, files: Mapping[str, Path]) -> dict[int, Path] | None:
        """Each sample's among these images, for a family that knows better than by their names."""
        return None

    def axis_columns(self) -> pa.Table | None:
        """The columns of the ground truth that can be axes, with one row per sample."""
        return self.fields

    def check_start(self, path: Path, samples: Indices) -> None:
        """Raise what `from_file` would for a file of the wrong shape. It should be quick."""
        next(self.from_file(path, samples), None)

    def check_labels(self, samples: Indices) -> None:  # noqa: B027
        """Before work starts, raise for a fault in the labels that only `tally` would meet."""

    def reshape(self, table: pa.Table) -> pa.Table:
        """Bring other accepted column layouts to the columns of `schema`."""
        return table

    def schema_with(self, columns: Sequence[str]) -> pa.Schema:
        """The schema of reshaped rows with these columns, for a family that has a second one."""
        return self.schema

    def check(self, samples: Indices, table: pa.Table) -> None:  # noqa: B027
        """Raise `RowError` for values that the family forbids.

        The table already has the types of `schema`, no nulls, and only finite numbers.
        """

    def check_encoded(self, samples: Indices, table: pa.Table) -> None:  # noqa: B027
        """As `check`, for what only decoding shows, which is too slow to repeat at each read.

        The writer and the validator call this. `tally` decodes anyway, and must refuse the same.
        """

    @abstractmethod
    def tally(self, batches: Iterable[Batch]) -> Any:
        """Keep what is needed of checked rows. They come in any order, and may omit samples."""

    def check_plausible(self, tally: Any) -> None:  # noqa: B027
        """Raise if the predictions seem misread. Under a corruption, they may really be so bad."""

    @abstractmethod
    def metrics(self, tally: Any, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        """Score subsets of the tallied samples, given as booleans of shape (subsets, ids).

        NaN means undefined. An optional metric that the bundle cannot give is left out.
        """

    def by_class(self, tally: Any, subsets: Subsets) -> tuple[str, Floats] | None:
        """A per-class measure's name, and its values with shape (subsets, classes)."""
        return None

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        """What `explain` says of these samples. By default, every metric of each one alone."""
        is_given = np.zeros(len(self.ids), np.bool_)

        def noted() -> Iterator[Batch]:
            for samples, table in batches:
                is_given[samples] = True
                yield samples, table

        tally, keys = self.tally(noted()), [metric.key for metric in self.metric_list]
        given = np.flatnonzero(is_given)
        scores: dict[str, Floats] = defaultdict(lambda: np.full(len(self.ids), np.nan))
        for block in blocks(len(given), len(self.ids)):
            alone = np.zeros((len(given[block]), len(self.ids)), np.bool_)
            alone[np.arange(len(alone)), given[block]] = True
            for key, values in self.metrics(tally, alone, keys).items():
                scores[key][given[block]] = values
        return Diagnosis(dict(scores))

    def pictures(self, sample: int, row: pa.Table) -> Mapping[str, NDArray[np.uint8]]:
        """RGB images by title, which an explanation shows beside the sample's own image."""
        return {}


def type_name(kind: pa.DataType) -> str:
    """A column's type as keys spell it. Only another package's types are left to Arrow to spell."""
    if not isinstance(kind, pa.ListType | pa.FixedSizeListType):
        return _TYPE_NAMES.get(kind) or str(kind)
    item = kind.value_field
    text = f"list<{item.name}: {type_name(item.type)}{'' if item.nullable else ' not null'}>"
    return text if isinstance(kind, pa.ListType) else f"fixed_size_{text}[{kind.list_size}]"

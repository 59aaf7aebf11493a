"""Classification: one label per sample, and probabilities of the classes or a plain answer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.errors import InputError, count, log, some
from gridrank.metric import Metric
from gridrank.readers import limits
from gridrank.readers.arrays import is_number
from gridrank.readers.ids import IdIndex, id_text
from gridrank.readers.lookalikes import lookalikes
from gridrank.readers.typed_tables import ID_NAMES, TypedTable, read_typed_table
from gridrank.tasks import answers, class_labels, top_classes
from gridrank.tasks.classes import ClassesOption, declared_classes, sort_classes
from gridrank.tasks.diagnosis import Confusions, Diagnosis
from gridrank.tasks.family import Batch, RowError, TaskOptions
from gridrank.tasks.table import TableFamily
from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels import classification as kernel
from gridrank_kernels.subsets import Tally, gather

_PREFIX = "p_"
# Far above what float32 rounding adds up to, and far below any real mistake.
_SUM_TOLERANCE = 1e-4
_VALUES_PER_GROUP = 1 << 22
_CONFIDENT = 2 / 3
"""An answer that is twice as likely as all others together."""


class ClassificationOptions(TaskOptions, frozen=True):
    classes: ClassesOption | None = None
    other_classes: Literal["refuse", "drop"] = "refuse"
    top_k: Annotated[int, msgspec.Meta(ge=1)] | msgspec.UnsetType | None = msgspec.UNSET
    label_column: str | msgspec.UnsetType = msgspec.UNSET
    image_column: str | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.top_k is None:  # only an unset option stays out of the keys
            msgspec.structs.force_setattr(self, "top_k", msgspec.UNSET)


class Classification(TableFamily):
    Options = ClassificationOptions
    model_output = "class_scores"
    targets = pa.schema({"label": pa.string()})
    metric_list: Sequence[Metric] = (
        Metric("accuracy", "max", (0, 1)),
        Metric("top5_accuracy", "max", (0, 1)),
        Metric("balanced_accuracy", "max", (0, 1)),
        Metric("macro_f1", "max", (0, 1)),
        Metric("auroc", "max", (0, 1)),
        Metric("log_loss", "min"),
        Metric("brier", "min", (0, 2)),
        Metric("ece", "min", (0, 1)),
    )

    def __init__(self, name: str, ground_truth: Path, options: ClassificationOptions) -> None:
        super().__init__(name, ground_truth, options)
        labels = self.truth["label"].combine_chunks().dictionary_encode()
        found = labels.dictionary.to_pylist()
        if options.classes is None and len(found) > limits.CLASSES:
            raise InputError(
                f"{ground_truth}: {len(found):,} different labels is over the limit of "
                f"{limits.CLASSES:,}. Is label the right column?"
            )
        if not (options.classes or self.classes) and (alike := lookalikes(found)):
            log.warning(
                f"{ground_truth}: the labels {some(alike)} are separate classes. Mend their "
                "spelling, or list them in the option classes if that is meant."
            )
        self.classes = declared_classes(
            options.classes or dict(self.classes) or [*sort_classes(found)]
        )
        self._names_are_others_ids = not options.classes and any(
            name != key and name in self.classes for key, name in self.classes.items()
        )
        self._by_id = IdIndex(list(self.classes))
        times = Counter(self.classes.values())
        self._by_name = {n: i for i, n in enumerate(self.classes.values()) if times[n] == 1}
        positions = [self._position(label) for label in found]
        numbers = np.array([-1 if i is None else i for i in positions])[labels.indices]
        unknown = [label for label, i in zip(found, positions, strict=True) if i is None]
        self.refuse_truth(
            numbers < 0,
            f"the label {some(unknown)} is not among the classes {some(self.classes)}. "
            "Add it to the option classes, which may also map ids to names: {0: cat, 1: dog}.",
        )
        self.truth = self.truth.append_column("position", pa.array(numbers))
        self._columns = [_PREFIX + key for key in self.classes]
        self.schema = pa.schema(dict.fromkeys(self._columns, pa.float32()))
        self.rows_per_group = min(self.rows_per_group, _VALUES_PER_GROUP // len(self.classes))
        self._top_k = options.top_k or 0
        if self._top_k:
            self._keep_only_top(self._top_k)

    def layout(self) -> Any:
        top = [super().layout()] if self._top_k else []
        return [list(self.classes.items()), self.options.other_classes, *top]

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        if self._top_k and any(top_classes.INDICES in output for output in outputs):
            return super().from_outputs(samples, outputs)
        if column := _answer_key(outputs):
            given = [np.ravel(output.get(column, [])).tolist() for output in outputs]
            texts = [id_text(v[0]) or str(v[0]) if len(v) == 1 else str(v) for v in given]
            return pa.table({column: texts})
        rows = np.empty((len(outputs), len(self.classes)), dtype=np.float32, order="F")
        for row, output in enumerate(outputs):
            try:
                rows[row] = self._probabilities(output)
            except (RowError, TypeError, ValueError) as error:
                raise RowError(str(error), [row]) from error
        return self._top_of(rows) if self._top_k else pa.table(list(rows.T), schema=self.schema)

    def from_file(self, path: Path, samples: Indices) -> Iterator[pa.Table]:
        """Where there are probabilities, the answer and the label beside them are passed over."""
        self._check_names_are_clear()
        for table in super().from_file(path, samples):
            names = table.column_names
            is_graded = any(name.startswith(_PREFIX) or self._is_a_class(name) for name in names)
            yield table.drop_columns(list(filter(answers.is_beside, names))) if is_graded else table

    def reshape(self, table: pa.Table) -> pa.Table:
        if top_classes.INDICES in table.column_names and not self._top_k:
            raise RowError("holds only the most probable classes. Set the option top_k.")
        names = table.column_names
        if names != self._columns and top_classes.INDICES not in names:
            # Probabilities may stand under the classes' own names.
            names = [_PREFIX + name if self._is_a_class(name) else name for name in names]
            table = table.rename_columns(names)
            if column := answers.answer_column(names):
                return answers.from_column(table[column], self._answer_position, list(self.classes))
        table = self._in_class_order(table)
        is_whole = table.column_names == self._columns and all(map(is_number, table.schema.types))
        return (
            self._top_of(_matrix(table).astype(np.float32)) if self._top_k and is_whole else table
        )

    def schema_with(self, columns: Sequence[str]) -> pa.Schema:
        return answers.SCHEMA if columns == answers.SCHEMA.names else self.schema

    def check(self, samples: Indices, table: pa.Table) -> None:
        if table.schema == answers.SCHEMA:
            places = table.column(0).to_numpy()
            if len(wrong := np.flatnonzero((places < 0) | (places >= len(self.classes)))):
                raise RowError(
                    f"{top_classes.BEST} is not from 0 to {len(self.classes) - 1}.", wrong
                )
        elif self._top_k:
            top_classes.check(table, len(self.classes), _SUM_TOLERANCE)
        else:
            _check_distributions(_matrix(table))

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        labels = truth["position"].to_numpy()
        if predictions.schema == answers.SCHEMA:
            return kernel.tally_of_answers(
                labels, predictions.column(0).to_numpy(), len(self.classes)
            )
        if not self._top_k:
            return kernel.tally(labels, _matrix(predictions).clip(max=1))
        indices, probabilities, best = top_classes.to_arrays(predictions)
        confidence = probabilities[:, 0].clip(max=1)
        return kernel.tally_of_top(labels, best, confidence, indices, len(self.classes))

    def metrics(self, tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        """Plain answers leave the other metrics undefined, and rank beside probabilities."""
        defined = [key for key in keys if "confidence" in tally or key in answers.METRICS]
        scores = kernel.metrics(tally, subsets, defined)
        return {key: scores.get(key, np.full(len(subsets), np.nan)) for key in keys}

    def by_class(self, tally: Tally, subsets: Subsets) -> tuple[str, Floats]:
        return "recall", kernel.class_recall(tally, subsets)

    def diagnose(self, batches: Iterable[Batch]) -> Diagnosis:
        """A plain answer counts as a confident one."""
        measures = ("confidence", "log_loss", "brier")
        kept = ("label", "predicted", *measures)

        def answered() -> Iterator[tuple[Indices, Tally]]:
            for samples, table in batches:
                found = self.measure(self.truth.take(samples), table)
                yield samples, {"given": samples >= 0} | {k: found[k] for k in kept if k in found}

        tally, names = gather(len(self.ids), answered()), np.array([*self.classes.values()], object)
        labels, predicted, given = (
            tally["label"],
            tally["predicted"],
            np.flatnonzero(tally["given"]),
        )
        is_wrong = labels != predicted
        scores = {"label": names[labels], "predicted": names[predicted], "correct": ~is_wrong}
        scores |= {name: tally[name] for name in measures if name in tally}
        sure = np.flatnonzero(is_wrong & (scores.get("confidence", 1.0) >= _CONFIDENT)).tolist()
        return Diagnosis(
            scores,
            is_wrong.astype(np.float64),
            Confusions(given, labels[given], predicted[given], np.ones_like(given)),
            [(i, f"{names[predicted[i]]}, not {names[labels[i]]}") for i in sure],
        )

    def _keep_only_top(self, k: int) -> None:
        if k >= len(self.classes):
            raise InputError(
                f"The option top_k is {k}, and the suite has {len(self.classes)} classes. "
                "Give a smaller one, or drop it."
            )
        self.schema, self.optional_columns = top_classes.schema(k), frozenset({top_classes.BEST})
        cause = f"needs every class's probability, and top_k keeps {k}. Drop the metric or top_k"
        ruled_out = dict.fromkeys(("auroc", "log_loss", "brier"), cause)
        if k < 5:
            ruled_out["top5_accuracy"] = f"needs a top_k of 5 or more, and it is {k}"
        self.ruled_out_metrics = ruled_out
        self.metric_list = [metric for metric in self.metric_list if metric.key not in ruled_out]

    def _top_of(self, rows: NDArray[np.float32]) -> pa.Table:
        """The classes that are dropped get the same checks as in a whole bundle."""
        if len(wrong := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            raise RowError("a probability is null, NaN or infinite. Has the model diverged?", wrong)
        _check_distributions(rows)
        return top_classes.from_matrix(rows, self._top_k)

    def _in_class_order(self, table: pa.Table) -> pa.Table:
        """Order the columns by class. They may go by its name, and be more than the suite has."""
        names = table.column_names
        if names == self._columns or not all(name.startswith(_PREFIX) for name in names):
            return table
        if not all(map(is_number, table.schema.types)):
            return table
        kept = self._class_order([name.removeprefix(_PREFIX) for name in names])
        if len(kept) == len(names):
            return table.select(kept).rename_columns(self._columns)
        rows = _matrix(table)
        _check_distributions(rows)
        return pa.table(list(_renormalised(rows[:, kept]).T), names=self._columns)

    def _read(self) -> TypedTable:
        options = self.options
        if data_set := self._read_data_set(options.image_column):
            records, self.classes = class_labels.from_data_set(
                data_set, options.label_column, options.classes
            )
            return records
        if not self.ground_truth.is_dir():
            return read_typed_table(self.ground_truth, *ID_NAMES)
        self.images = self.ground_truth
        return class_labels.from_folders(self.ground_truth, options.classes is not None)

    def _typed(self, records: TypedTable, name: str) -> pa.Array:
        if name.startswith(_PREFIX) or self._is_a_class(name):
            return records.read(name, pa.float64())
        return records.columns[name] if answers.is_beside(name) else super()._typed(records, name)

    def _lone_column(self) -> str:
        return "prediction"

    def _is_a_class(self, column: str) -> bool:
        return not answers.is_beside(column) and self._position(column) is not None

    def _answer_position(self, answer: str) -> int | None:
        """A list of classes is in the model's order, so a number can be a place in it."""
        self._check_names_are_clear()
        position = self._position(answer)
        if position is None and self._is_named_in_order and answer.isdecimal():
            return int(answer) if int(answer[:18]) < len(self.classes) else None
        return position

    @cached_property
    def _is_named_in_order(self) -> bool:
        is_listed = isinstance(self.options.classes, list)
        return is_listed and not any(key.isdecimal() for key in self.classes)

    def _check_names_are_clear(self) -> None:
        """A data set's class 2 may be named 10, and a prediction of 10 then means either."""
        if self._names_are_others_ids:
            raise RowError(
                f"the data set names its classes with numbers that are not their own: "
                f"{some(self.classes.items(), 3)}. If the predictions go by the first, set the "
                f"option classes to {len(self.classes)}. If they go by the names, list those in it."
            )

    def _position(self, label: str) -> int | None:
        position = self._by_id.find(label)
        return self._by_name.get(label) if position is None else position

    def _class_order(self, labels: list[str]) -> list[int]:
        """For each of the suite's classes, where it stands among a prediction's `labels`."""
        self._check_names_are_clear()
        places: dict[int, int] = {}
        others = []
        for place, label in enumerate(labels):
            position = self._position(label)
            if position is None:
                others.append(_PREFIX + label)
            elif places.setdefault(position, place) != place:
                raise RowError(f"two columns are for the class {label!r}. Give each class one.")
        if missing := [name for i, name in enumerate(self._columns) if i not in places]:
            beside = f"; unexpected {some(others)}" if others else ""
            raise RowError(
                f"wrong columns for {self.name}: missing {some(missing)}{beside}. "
                "Give every class a probability."
            )
        if others and self.options.other_classes == "refuse":
            raise RowError(
                f"wrong columns for {self.name}: unexpected {some(others)}. List every class in "
                "the option classes, or set other_classes: drop to score on the suite's alone."
            )
        return [places[position] for position in range(len(self.classes))]

    def _probabilities(self, output: Mapping[str, Any]) -> Floats:
        key = next((key for key in ("probabilities", "logits") if key in output), None)
        returned = output[key] if key else _prefixed(output)
        kept = None
        if isinstance(returned, Mapping):
            kept = self._class_order(list(map(str, returned)))
            returned = list(returned.values())
        values = np.asarray(returned, dtype=np.float64).ravel()
        if kept is None and len(values) != len(self.classes):
            raise RowError(
                f"{key} has {count(len(values), 'value')} for the {len(self.classes)} classes "
                f"{some(self.classes)}. List the model's classes in the option classes, in its "
                "order, or return a mapping from class to value."
            )
        if key == "logits":
            values = values if kept is None else values[kept]
            with np.errstate(invalid="ignore"):  # NaN is named by the contract
                return _renormalised(np.exp(values - values.max()))
        if kept is None or len(kept) == len(values):
            return values if kept is None else values[kept]
        _check_distributions(values[None])
        return _renormalised(values[kept])


def _answer_key(outputs: Sequence[Mapping[str, Any]]) -> str | None:
    """The key under which a predictor gives a plain answer, if it gives nothing better."""
    keys = list(map(str, outputs[0])) if outputs else []
    is_graded = any(key in ("probabilities", "logits") or key.startswith(_PREFIX) for key in keys)
    return None if is_graded else answers.answer_column(keys)


def _prefixed(output: Mapping[str, Any]) -> dict[str, Any]:
    found = {k.removeprefix(_PREFIX): v for k, v in output.items() if str(k).startswith(_PREFIX)}
    if not found:
        raise RowError(
            f"the output has the keys {some(output)}. Return probabilities, logits, p_<class> "
            "or label."
        )
    return found


def _matrix(table: pa.Table) -> NDArray[Any]:
    """Shape (rows, columns)."""
    return np.stack([column.to_numpy() for column in table.columns], axis=1)


def _check_distributions(rows: NDArray[Any]) -> None:
    sums = rows.sum(axis=1, dtype=np.float64)
    if len(wrong := np.flatnonzero((rows < 0).any(axis=1))):
        raise RowError(
            f"a probability is {rows[wrong[0]].min():.6g}. Apply softmax to logits first.", wrong
        )
    if len(wrong := np.flatnonzero(~(np.abs(sums - 1) <= _SUM_TOLERANCE))):
        raise RowError(
            f"the probabilities sum to {sums[wrong[0]]:.6g}, not to one. "
            "Apply softmax over all classes, in float32 or better, and do not round.",
            wrong,
        )


def _renormalised(weights: NDArray[Any]) -> Floats:
    """Scaled to sum to one. A model that gave these classes nothing prefers none of them."""
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, 1.0)
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares

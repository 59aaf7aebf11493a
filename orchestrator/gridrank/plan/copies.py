"""Tell whether two ground truths are of the same samples, as the folders of ImageNet-C are."""

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import some
from gridrank.tasks.family import TaskFamily

_NEARLY = 0.8


class LabelledSamples:
    """What a ground truth says of its samples, apart from where their files are."""

    def __init__(self, task: TaskFamily, file_digests: FileDigests) -> None:
        self._ids, self._names = {*task.ids}, {*(task.file_names or task.ids)}
        self._labels = task.labels_digest(file_digests)
        self._columns: dict[str, str] = {}
        self._constants: dict[str, object] = {}
        """Columns with one value describe the folder, as `corruption_level` does."""
        has_images = task.images or task.embedded or task.file_names
        for name, values in (task.fields.to_pydict() if task.fields is not None else {}).items():
            if has_images and all(value == values[0] for value in values):
                self._constants[name] = values[0]
            elif values != task.file_names:
                self._columns[name] = digest_value(values)

    def difference(self, other: "LabelledSamples") -> str | None:
        """Further columns are a predictor's input, so rows that differ in them are no copies."""
        if ids := sorted(self._ids ^ other._ids):
            return f"only one has {some(ids, 3)}"
        if self._labels != other._labels:
            return "their labels differ"
        columns = sorted({name for name, _ in self._columns.items() ^ other._columns.items()})
        return f"they differ in the column {some(columns, 3)}" if columns else None

    def own_constants(self, other: "LabelledSamples") -> list[str]:
        return [
            name for name, value in self._constants.items() if other._constants.get(name) != value
        ]

    def is_nearly(self, other: "LabelledSamples") -> bool:
        return _NEARLY <= len(self._names & other._names) / len(self._names | other._names) < 1

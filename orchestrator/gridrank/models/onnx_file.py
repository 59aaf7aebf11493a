"""What an ONNX file says of itself, apart from its weights."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gridrank.errors import InputError, import_extra, some

_FEW_VALUES = 16


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    metadata: Mapping[str, str]
    data_files: list[Path]
    """The files beside it that hold its weights."""
    outputs: list[str]
    nodes: list[Node]
    constants: Mapping[str, tuple[float, float]]
    """The lowest and the highest value of each constant that has only a few."""

    @property
    def is_from_ultralytics(self) -> bool:
        return self.metadata.get("author") == "Ultralytics"


def read_onnx(checkpoint: Path) -> OnnxFile:
    """`checkpoint` is the file, or a folder that has one."""
    onnx, path = import_extra("onnx", "onnx"), _file_of(checkpoint)
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.output:
        raise InputError(f"{path}: is no ONNX model, or only a part of one. Export it again.")
    return OnnxFile(
        path,
        {entry.key: entry.value for entry in model.metadata_props},
        [path.parent / name for name in sorted(set(_data_locations(model)))],
        [output.name for output in model.graph.output],
        [Node(node.op_type, list(node.input), list(node.output)) for node in model.graph.node],
        _constants(onnx, model.graph),
    )


def _file_of(checkpoint: Path) -> Path:
    if not checkpoint.is_dir():
        return checkpoint
    found = sorted(checkpoint.rglob("*.onnx"))
    if len(found) != 1:
        names = some([str(path.relative_to(checkpoint)) for path in found])
        raise InputError(f"{checkpoint}: holds {names or 'no .onnx file'}. Name one model's file.")
    return found[0]


def _data_locations(message: Any) -> Iterator[str]:
    """A tensor may be anywhere: in the graph, in a node's attribute or in a loop's body."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _data_locations(inner)


def _constants(onnx: Any, graph: Any) -> dict[str, tuple[float, float]]:
    values = {tensor.name: tensor for tensor in graph.initializer}
    ranges = {}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.output:
            values[node.output[0]] = onnx.helper.get_attribute_value(node.attribute[0])
    for name, value in values.items():
        if isinstance(value, int | float):
            ranges[name] = float(value), float(value)
        elif isinstance(value, onnx.TensorProto) and math.prod(value.dims) <= _FEW_VALUES:
            with suppress(TypeError, ValueError):  # it holds text, or nothing
                if not value.external_data:
                    array = onnx.numpy_helper.to_array(value).astype(float)
                    ranges[name] = float(array.min()), float(array.max())
    return ranges

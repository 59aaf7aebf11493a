"""What an ONNX file says of itself, apart from its weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, import_extra, some

_KEEPING_THE_SCALE = {
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Gather", "Slice", "Resize", "Upsample", "QuantizeLinear", "DequantizeLinear"),
}


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    metadata: Mapping[str, str]
    data_files: list[Path]
    """The files beside it that hold its weights."""
    last_operators: Mapping[str, str]
    """By output, the last operator that does more than move values, such as `Softmax`."""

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
    makers = {name: node for node in model.graph.node for name in node.output}
    return OnnxFile(
        path,
        {entry.key: entry.value for entry in model.metadata_props},
        [path.parent / name for name in sorted(set(_data_locations(model)))],
        {output.name: _last_operator(output.name, makers) for output in model.graph.output},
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


def _last_operator(name: str, makers: Mapping[str, Any]) -> str:
    for _ in makers:  # a damaged graph may hold a cycle
        if (node := makers.get(name)) is None:
            break
        if node.op_type not in _KEEPING_THE_SCALE or not node.input:
            return str(node.op_type)
        name = node.input[0]
    return ""

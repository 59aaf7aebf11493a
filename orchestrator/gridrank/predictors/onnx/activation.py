"""Find out whether a graph returns logits or probabilities, as is done for a torch module."""

from gridrank.models.onnx_file import OnnxFile
from gridrank.predictors import activation
from gridrank.predictors.activation import ANY, FIXED, Range, Returns

_FIXED = {"Sigmoid": "sigmoid", "HardSigmoid": "hardsigmoid", "Softmax": "softmax"}
_FIXED |= {"LogSoftmax": "log_softmax", "Tanh": "tanh"}
_LAYERS = {"Gemm", "MatMul", "Conv", "ConvTranspose", "BatchNormalization"}
_KEEPING_RANGE = {
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout"),
    *("Gather", "Slice", "Split", "Expand", "Tile", "Resize", "Upsample", "DepthToSpace"),
    *("ReduceMean", "ReduceMax", "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"),
    *("QuantizeLinear", "DequantizeLinear"),
}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Neg", "Exp", "Log", "Reciprocal"}


def what_it_returns(file: OnnxFile, output: str) -> Returns | None:
    """None if the operators do not settle it."""
    ranges: dict[str, Range | None] = dict(file.constants)
    for node in file.nodes:  # a graph lists them in the order in which they run
        if node.inputs:
            found = _after(node.operator, [ranges.get(name) for name in node.inputs])
            ranges |= dict.fromkeys(node.outputs, found)
    return activation.returns_within(ranges.get(output))


def _after(operator: str, operands: list[Range | None]) -> Range | None:
    first = operands[0]
    if operator in _KEEPING_RANGE:
        return first
    if operator in _LAYERS:
        return activation.after_layer(first)
    if operator in ("Concat", "Max", "Min", "Mean"):
        parts = list(filter(None, operands))
        if len(parts) < len(operands):
            return None
        lows, highs = zip(*parts, strict=True)
        return (max if operator == "Max" else min)(lows), (min if operator == "Min" else max)(highs)
    if operator == "Clip":
        return activation.clamped(*[*operands, None, None][:3])
    if operator == "Add" and ANY in operands:  # the other may be a layer's biases
        return ANY
    if operator in _ARITHMETIC:
        return activation.computed(operator.lower(), operands)
    return FIXED.get(_FIXED.get(operator, ""))

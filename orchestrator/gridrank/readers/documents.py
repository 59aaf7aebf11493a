"""Read JSON, JSON Lines and YAML documents."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.text import decode, read_bytes, read_text, suffix

# On a wrong value or escape, such as `!!bool maybe`, PyYAML raises whatever it runs into.
_YAML_VALUE_ERRORS = (ValueError, LookupError, AttributeError, TypeError, OverflowError)


def json_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """The file as UTF-8 without a BOM, ready for a typed decoder. Usually nothing is copied."""
    data = read_bytes(path, limit)
    if json.detect_encoding(data) == "utf-8" and data.isascii():
        return data
    return decode(data, path).encode()


def parse_json(data: bytes, path: Path) -> Any:
    """One JSON value, or a list of them from JSON Lines. NaN is let through, to be named later."""
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            return _parse_leniently(data.decode(), path)
    except RecursionError:
        raise too_deep(path) from None


def read_json(path: Path, limit: int = limits.FILE_BYTES) -> Any:
    return parse_json(json_bytes(path, limit), path)


def parse_yaml(text: str, source: object) -> Any:
    """Plain YAML data. Aliases may not expand it beyond the limits."""
    import yaml

    try:
        parser = yaml.SafeLoader(text)
        root = parser.get_single_node()
        # Merge keys copy what they name while the value is built, so measure before that.
        _check_extent(root, source, _yaml_children)
        return None if root is None else parser.construct_document(root)
    except RecursionError:
        raise too_deep(source) from None
    except (yaml.YAMLError, *_YAML_VALUE_ERRORS) as error:
        detail = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{source}: not valid YAML: {detail}") from error


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, limits.CONFIG_BYTES), path)


def read_document(path: Path) -> Any:
    """A small hand-written file: YAML if its name says so, else JSON."""
    if suffix(path) in (".yaml", ".yml"):
        return read_yaml(path)
    value = read_json(path, limits.CONFIG_BYTES)
    check_extent(value, path)
    return value


def check_extent(value: Any, path: Path) -> None:
    """Refuse a document that is too deep or too large to walk."""
    _check_extent(value, path, _plain_children)


def _check_extent(root: Any, source: object, children: Callable[[Any], Collection[Any]]) -> None:
    level, seen = [root], 0
    for _ in range(limits.NESTING + 1):
        below: list[Any] = []
        for node in level:
            below += children(node)
            if seen + len(below) > limits.CONFIG_NODES:
                raise InputError(
                    f"{source}: holds over {limits.CONFIG_NODES:,} values. Shorten it."
                )
        if not below:
            return
        level, seen = below, seen + len(below)
    raise too_deep(source)


def _plain_children(value: Any) -> Collection[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _yaml_children(node: Any) -> Collection[Any]:
    if node is None or node.id == "scalar":
        return ()
    return [part for pair in node.value for part in pair] if node.id == "mapping" else node.value


def too_deep(source: object) -> InputError:
    return InputError(f"{source}: nested over {limits.NESTING} levels deep. Flatten it.")


def _parse_leniently(text: str, path: Path) -> Any:
    decoder, blank = json.JSONDecoder(), re.compile(r"\s*")
    values, position = [], 0
    try:
        while (position := blank.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}, "
            f"found {text[error.pos : error.pos + 20]!r}). Is the file complete?"
        ) from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from error
    if not values:
        raise InputError(f"{path}: the file is empty, where JSON is expected.")
    return values[0] if len(values) == 1 else values

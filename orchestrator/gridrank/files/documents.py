"""Read JSON, JSON Lines and YAML documents."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from gridrank.errors import InputError
from gridrank.files import limits
from gridrank.files.text import decode, read_bytes, read_text, suffix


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
        raise _too_deep(path) from None


def read_json(path: Path, limit: int = limits.FILE_BYTES) -> Any:
    return parse_json(json_bytes(path, limit), path)


def read_yaml(path: Path, loader: Any = None) -> Any:
    """Plain YAML data. Aliases may not expand it beyond the limits."""
    import yaml

    try:
        text = read_text(path, limits.CONFIG_BYTES)
        value = yaml.load(text, loader or yaml.SafeLoader)
    except RecursionError:
        raise _too_deep(path) from None
    except (yaml.YAMLError, ValueError) as error:
        detail = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{path}: not valid YAML: {detail}") from error
    check_extent(value, path)
    return value


def read_document(path: Path) -> Any:
    """A small hand-written file: YAML if its name says so, else JSON."""
    if suffix(path) in (".yaml", ".yml"):
        return read_yaml(path)
    value = read_json(path, limits.CONFIG_BYTES)
    check_extent(value, path)
    return value


def check_extent(value: Any, path: Path) -> None:
    """Refuse a document that is too deep or too large to walk."""
    level, seen = [value], 0
    for _ in range(limits.NESTING):
        containers = [node for node in level if isinstance(node, dict | list)]
        seen += sum(map(len, containers))
        if seen > limits.CONFIG_NODES:
            raise InputError(f"{path}: holds over {limits.CONFIG_NODES:,} values. Shorten it.")
        level = [v for n in containers for v in (n.values() if isinstance(n, dict) else n)]
        if not level:
            return
    raise _too_deep(path)


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path}: nested over {limits.NESTING} levels deep. Flatten it.")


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

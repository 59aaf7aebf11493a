"""Read JSON, JSON Lines and YAML documents."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridrank.errors import InputError
from gridrank.readers import limits
from gridrank.readers.text import read_text, suffix

_NOT_BLANK = re.compile(r"\S")
# On a wrong value or escape, such as `!!bool maybe`, PyYAML raises whatever it runs into.
_YAML_VALUE_ERRORS = (ValueError, LookupError, AttributeError, TypeError, OverflowError)


def parse_json(text: str, path: Path) -> Any:
    """One JSON value, or a list of them from JSON Lines. NaN is let through, to be named later."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while start := _NOT_BLANK.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}, "
            f"found {text[error.pos : error.pos + 20]!r}). Is the file complete?"
        ) from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from error
    except RecursionError:
        raise too_deep(path) from None
    if not values:
        raise InputError(f"{path}: the file is empty, where JSON is expected.")
    return values[0] if len(values) == 1 else values


def read_json(path: Path, limit: int = limits.FILE_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def parse_yaml(text: str, source: object) -> Any:
    """Plain YAML data. Aliases may not expand it beyond the limits."""
    import yaml

    if len(text) > limits.CONFIG_NODES:
        _check_yaml_events(text, source)
    try:
        parser = yaml.SafeLoader(text)
        root = parser.get_single_node()
        # Merge keys copy what they name while the value is built, so measure before that.
        check_extent(root, source)
        return None if root is None else parser.construct_document(root)
    except RecursionError:
        raise too_deep(source) from None
    except (yaml.YAMLError, *_YAML_VALUE_ERRORS) as error:
        detail = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{source}: not valid YAML: {detail}") from error


def _check_yaml_events(text: str, source: object) -> None:
    """Count what is written out with libyaml, which is many times as fast as building it."""
    import yaml

    values, depth = -1, 0  # the root does not count
    with suppress(yaml.YAMLError):  # parsing will say so
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if values > limits.CONFIG_NODES:
                raise _too_many_values(source)
            if depth > limits.NESTING + 1:
                raise too_deep(source)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, limits.CONFIG_BYTES), path)


def read_document(path: Path) -> Any:
    """A small hand-written file: YAML if its name says so, else JSON."""
    if suffix(path) in (".yaml", ".yml"):
        return read_yaml(path)
    value = read_json(path, limits.CONFIG_BYTES)
    check_extent(value, path)
    return value


def check_extent(root: Any, source: object) -> None:
    """Refuse plain data, or a tree of YAML nodes, that is too deep or too large to walk."""
    level, seen = [root], 0
    for _ in range(limits.NESTING + 1):
        below: list[Any] = []
        for node in level:
            below += _children(node)
            if seen + len(below) > limits.CONFIG_NODES:
                raise _too_many_values(source)
        if not below:
            return
        level, seen = below, seen + len(below)
    raise too_deep(source)


def _children(node: Any) -> Collection[Any]:
    if isinstance(node, dict | list):
        return node.values() if isinstance(node, dict) else node
    kind = getattr(node, "id", None)
    if kind == "mapping":
        return [part for pair in node.value for part in pair]
    return node.value if kind == "sequence" else ()


def _too_many_values(source: object) -> InputError:
    return InputError(f"{source}: holds over {limits.CONFIG_NODES:,} values. Shorten it.")


def too_deep(source: object) -> InputError:
    return InputError(f"{source}: nested over {limits.NESTING} levels deep. Flatten it.")

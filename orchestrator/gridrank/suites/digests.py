"""A suite's two digests, byte for byte as Visin computes them."""

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from gridrank.digests import digest_bytes
from gridrank.suites.format import Protocol


def manifest_digest(samples: Mapping[str, Sequence[str]]) -> str:
    """Digest the sample names of each condition."""
    document = {"conditions": {name: sorted(ids) for name, ids in samples.items()}, "version": 1}
    return digest_bytes(json.dumps(document, sort_keys=True, separators=(",", ":")).encode())


def protocol_digest(protocol: Protocol) -> str:
    document = msgspec.to_builtins(protocol)
    for field, key in (("conditions", "name"), ("classes", "id"), ("metrics", "key")):
        document[field] = sorted(document[field], key=lambda item: _utf16(item[key]))
    document["ignoredClasses"] = sorted(document["ignoredClasses"], key=_utf16)
    if "sensors" in document["input"]:
        document["input"]["sensors"] = sorted(document["input"]["sensors"], key=_utf16)
    return digest_bytes(_javascript_json(document).encode(errors="backslashreplace"))


def _utf16(text: object) -> bytes:
    return str(text).encode("utf-16-be", errors="surrogatepass")


def _javascript_json(value: Any) -> str:
    if isinstance(value, dict):
        keys = sorted(value, key=_utf16)
        members = (f"{_javascript_json(str(key))}:{_javascript_json(value[key])}" for key in keys)
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_javascript_json, value)) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _javascript_number(float(value))
    return json.dumps(value, ensure_ascii=False)


def _javascript_number(number: float) -> str:
    if not math.isfinite(number):
        return "null"
    if number == 0:
        return "0"
    shortest = Decimal(repr(number)).normalize()
    return format(shortest, "f" if 1e-6 <= abs(number) < 1e21 else "e")

"""Turn a file into bytes or text, however it was compressed or encoded."""

import gzip
import io
import json
import zlib
from pathlib import Path

from gridrank.errors import InputError, log
from gridrank.readers import limits


def suffix(path: Path) -> str:
    """The lower-case extension, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem(path: Path) -> str:
    """The name without its extension, looking through `.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def check_size(path: Path, limit: int) -> int:
    """The file's size, if that is within the limit."""
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path}: {size:,} bytes is over the limit of {limit:,}. Split it.")
    return size


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """The file's content, unpacked if it is gzip."""
    try:
        size = check_size(path, limit)
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            if size and not packed:
                return file.read()
            # A pipe reports no size, so its limit too is applied while reading.
            limit = min(limit, limits.unpack_limit(size) if packed else limits.TABLE_BYTES)
            if packed and size and _unpacks_beyond(file, limit):
                raise _too_large_unpacked(path, limit)
            stream, data = gzip.GzipFile(fileobj=file) if packed else file, io.BytesIO()
            while data.tell() <= limit and (chunk := stream.read(limits.MIB)):
                data.write(chunk)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: damaged gzip data ({error}). Copy the file again.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if data.tell() > limit and packed:
        raise _too_large_unpacked(path, limit)
    if data.tell() > limit:
        raise InputError(f"{path}: the pipe gives over {limit:,} bytes. Save them to a file first.")
    return data.getvalue()


def _too_large_unpacked(path: Path, limit: int) -> InputError:
    return InputError(
        f"{path}: unpacks to over {limit:,} bytes, the limit for a file of its size. "
        "If it is genuine, unpack it first."
    )


def _unpacks_beyond(file: io.BufferedReader, limit: int) -> bool:
    """Gzip ends with its unpacked size. A cut file ends with anything, so try it, keeping none."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - 4))
    stated = int.from_bytes(file.read(), "little")
    file.seek(0)
    if stated > limit and gzip.GzipFile(fileobj=file).seek(limit + 1) > limit:
        return True
    file.seek(0)
    return False


def decode(data: bytes, path: Path, *, allow_cp1252: bool = True) -> str:
    """UTF-8, -16 or -32 with or without a BOM, or else Windows-1252, as Excel saves CSV.

    Statistical detectors are not used: on short files they turn valid UTF-8 into other letters.
    """
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if not allow_cp1252:
            line = data.count(b"\n", 0, error.start) + 1
            problem = f"the byte {data[error.start]:#x} is not valid in {error.encoding}"
            raise InputError(f"{path}, line {line}: {problem}. Save it as UTF-8.") from error
        if "\0" not in (text := data.decode("cp1252", errors="replace")):
            log.warning(f"{path}: not UTF-8, so read as Windows-1252. Check accented names.")
    if "\0" in text:
        raise InputError(f"{path}: holds binary data. Is it complete, and is it text in UTF-8?")
    return text


def read_text(path: Path, limit: int = limits.TABLE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)

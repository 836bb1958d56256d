"""Read a file of JSON or JSON Lines, within limits."""

import io
import json
import lzma
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from attncompress.errors import FormatError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_MEGABYTES = 512
DEEPEST_NESTING = 200
PACKED = ".zst"
XZ = ".xz"

_CHUNK_BYTES = 2**20
_NOT_SPACE = re.compile(r"\S")
_TOO_DEEP = f"its JSON is nested more than {DEEPEST_NESTING} levels deep"


def read_documents(path: Path | None, is_log: Callable[[list[Any]], bool]) -> tuple[list[Any], list[int]]:
    """Every JSON value in a file or, for None, in standard input; and the numbers of the lines that were left out.

    Broken lines are left out only if `is_log` accepts the others.
    """
    data = _read_bounded(path)
    documents = _parse_if_flawless(data)
    if documents:
        return documents, []
    try:
        documents, broken = _parse(data, is_log)
    except RecursionError:
        raise FormatError(_TOO_DEEP) from None
    if not documents:
        raise FormatError("it is empty")
    _check_nesting(documents)
    return documents, broken


def _read_bounded(path: Path | None) -> bytes:
    most, data = MOST_MEGABYTES * 2**20, io.BytesIO()
    too_large = FormatError(f"it is larger than {MOST_MEGABYTES} MB; split it into several files")
    try:
        with _open(path) if path else nullcontext(sys.stdin.buffer) as stream:
            if path and path.is_file() and path.stat().st_size <= most and isinstance(stream, io.BufferedReader):
                return stream.read(most)
            if path and path.is_file():
                # This finds a packed file's true size too, and holds none of it.
                stream.seek(most)
                if stream.read(1):
                    raise too_large
                stream.seek(0)
            while chunk := stream.read(_CHUNK_BYTES):
                data.write(chunk)
                if data.tell() > most:
                    raise too_large
    except OSError as error:
        raise FormatError(error.strerror) from None
    except (EOFError, zstd.ZstdError, lzma.LZMAError) as error:
        packing = "xz" if path and path.suffix.lower() == XZ else "Zstandard"
        raise FormatError(f"not a whole {packing} file: {error}") from None
    return data.getvalue()


def _open(path: Path) -> io.BufferedIOBase:
    if path.suffix.lower() == XZ:
        return lzma.LZMAFile(path)
    return zstd.ZstdFile(path) if path.suffix.lower() == PACKED else path.open("rb")


def _parse_if_flawless(data: bytes) -> list[Any]:
    """The values in UTF-8 that is one object, or a value on each line. Nothing, for any other data.

    This parser is much faster than the standard one and limits nesting by itself, but it refuses more.
    """
    if not data.startswith(b"{"):
        return []
    with suppress(ValueError):
        return [from_json(line) for line in io.BytesIO(data) if not line.isspace()]
    with suppress(ValueError):
        return [from_json(data)]
    return []


def _parse(data: bytes, is_log: Callable[[list[Any]], bool]) -> tuple[list[Any], list[int]]:
    try:
        return _decode(data.decode(json.detect_encoding(data))), []
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except UnicodeDecodeError as error:
        problem = f"not {error.encoding} text: {error.reason} at byte {error.start}"
    documents, broken = _whole_lines(data)
    # A broken document may have whole objects on some of its lines.
    if re.match(rb"\s*(\[|\{\s*\n)", data) or len(broken) > len(documents) or not is_log(documents):
        raise FormatError(problem)
    return documents, broken


def _whole_lines(data: bytes) -> tuple[list[Any], list[int]]:
    documents, broken = [], []
    for number, line in enumerate(io.BytesIO(data), 1):
        try:
            documents += _decode(line.decode("utf-8-sig"))
        except (json.JSONDecodeError, UnicodeDecodeError):
            broken.append(number)
    return documents, broken


def _decode(text: str) -> list[Any]:
    decoder = json.JSONDecoder(parse_int=_integer)
    documents, end = [], 0
    while start := _NOT_SPACE.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


def _integer(digits: str) -> int:
    try:
        return int(digits)
    except ValueError:
        raise FormatError(f"it holds a number of {len(digits)} digits") from None


def _check_nesting(documents: list[Any]) -> None:
    level = documents
    for _ in range(DEEPEST_NESTING + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    raise FormatError(_TOO_DEEP)

"""Read a file of JSON or JSON Lines, within limits."""

import json
import re
from typing import Any, BinaryIO

from attncompress.errors import FormatError

MOST_MEGABYTES = 512
DEEPEST_NESTING = 200

_CHUNK_BYTES = 2**20
_NOT_SPACE = re.compile(r"\S")
_TOO_DEEP = f"its JSON is nested more than {DEEPEST_NESTING} levels deep"


def read_documents(stream: BinaryIO) -> list[Any]:
    """Every JSON value in the stream, in order."""
    try:
        data = _read_bounded(stream)
        documents = _decode(data.decode(json.detect_encoding(data)))
    except json.JSONDecodeError as error:
        raise FormatError(f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise FormatError(f"not {error.encoding} text: {error.reason} at byte {error.start}") from None
    except RecursionError:
        raise FormatError(_TOO_DEEP) from None
    if not documents:
        raise FormatError("it is empty")
    _check_nesting(documents)
    return documents


def _read_bounded(stream: BinaryIO) -> bytearray:
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        data += chunk
        if len(data) > MOST_MEGABYTES * 2**20:
            raise FormatError(f"it is larger than {MOST_MEGABYTES} MB; split it into several files")
    return data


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

"""Request bodies: read within limits, and written back with nothing lost."""

import gzip
import io
import json
import math
import re
import sys
import zlib
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from starlette.requests import Request

from attncompress.proxy.apis import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_BYTES = 64 * 2**20
"""The largest request body that is accepted, both as sent and after decoding."""
MOST_NESTING = 256
"""The deepest nesting of JSON objects and arrays that is accepted."""

# A number that Python would round or refuse travels as a string behind this mark, which no valid text holds.
_EXACT = "\udfff\udfff"
_MARKED = re.compile(rb'"\\udfff\\udfff(-?\d[-+.\deE]*)"')


async def read(request: Request) -> bytes:
    """A request's whole body, as sent. One that is too large is refused as early as possible."""
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdigit() else 0)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def decode(data: bytes, content_encoding: str) -> bytes:
    """A body with its `Content-Encoding` undone."""
    coding = content_encoding.strip().lower()
    if coding in ("", "identity"):
        return data
    if coding not in _DECODERS:
        raise Refusal(415, f"the content encoding {coding!r} is not one of {', '.join(_DECODERS)}")
    try:
        decoded = _DECODERS[coding](data)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Refusal(400, f"the request body is not valid {coding}: {error}") from None
    _check_size(len(decoded))
    return decoded


def load(data: bytes) -> Any:
    """A body's JSON value, or None if it is not JSON. `dump` writes each number back with its exact value."""
    too_deep = Refusal(400, f"the request body is nested more than {MOST_NESTING} levels deep")
    try:
        value = json.loads(data, parse_int=_integer, parse_float=_fraction)
    except RecursionError:
        raise too_deep from None
    except ValueError:
        return None
    level = [value]
    for _ in range(MOST_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    raise too_deep


def dump(value: Any) -> bytes:
    """A value from `load` as compact JSON."""
    # Half a surrogate pair has no UTF-8; this handler writes the very escape that JSON uses for it.
    data = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")
    return _MARKED.sub(rb"\1", data)


def _integer(text: str) -> int | str:
    """A JSON integer as an int, or as marked text if it has more digits than Python is sure to convert."""
    if len(text) < sys.int_info.str_digits_check_threshold:
        return int(text)
    return _EXACT + text


def _fraction(text: str) -> float | str:
    """A JSON fraction as a float, or as marked text if a float would change its value."""
    value = float(text)
    if value == 0:
        # Decimal refuses a huge exponent, so a number too small for a float is told from zero by its digits.
        mantissa = text.lower().partition("e")[0]
        is_exact = not mantissa.strip("-.0")
    else:
        is_exact = math.isfinite(value) and Decimal(repr(value)) == Decimal(text)
    return value if is_exact else _EXACT + text


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(413, f"the request body is larger than {MOST_BYTES // 2**20} MB")


def _inflate(data: bytes) -> bytes:
    stream = zlib.decompressobj()
    decoded = stream.decompress(data, MOST_BYTES + 1)
    if not stream.eof and len(decoded) <= MOST_BYTES:
        raise EOFError("it ends early")
    return decoded


# Each stops one byte past the limit, so that a small body cannot unpack into a huge one.
_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1),
    "deflate": _inflate,
    "zstd": lambda data: zstd.ZstdFile(io.BytesIO(data)).read(MOST_BYTES + 1),
}

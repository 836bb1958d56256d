"""Read usage and lost reasoning from a reply as it passes. Nothing here can hold it up or change it."""

import json
import zlib
from base64 import b64decode
from collections.abc import Iterator

import httpx

from attncompress.billing.prices import Usage
from attncompress.formats.api import Api

MOST_HELD_BYTES = 32 * 2**20

_PRELUDE_BYTES, _CHECKSUM_BYTES = 12, 4


class ReplyReader:
    def __init__(self, api: Api, headers: httpx.Headers) -> None:
        self._api = api
        self.lost_reasoning = 0
        """Blocks that the provider dropped because something before them had changed."""
        self._usage: dict[str, int] = {}
        self._is_framed = "vnd.amazon.eventstream" in headers.get("content-type", "")
        self._is_document = "json" in headers.get("content-type", "")
        self._gzip = zlib.decompressobj(31) if headers.get("content-encoding") == "gzip" else None
        self._held = bytearray()
        self._readable = True

    def feed(self, chunk: bytes) -> None:
        if not self._readable:
            return
        try:
            chunk = self._gzip.decompress(chunk, MOST_HELD_BYTES) if self._gzip else chunk
        except zlib.error:
            self._readable = False
        self._held += chunk
        if self._is_framed:
            try:
                for payload in self._take_frames():
                    self._read(payload)
            except (ValueError, AttributeError, TypeError, RecursionError):
                self._readable = False
        elif self._is_document:
            # Most chunks that do not end the document do not end with its bracket either. Gemini can stream an array.
            if chunk.rstrip().endswith(b"]" if self._held.startswith(b"[") else b"}") and self._read(self._held):
                self._held.clear()
        elif b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))
        self._readable &= len(self._held) < MOST_HELD_BYTES

    @property
    def usage(self) -> Usage | None:
        return self._api.usage(self._usage)

    def _take_frames(self) -> Iterator[bytes | bytearray]:
        """The events of an AWS stream. A frame starts with its own length and that of its headers."""
        while len(self._held) >= _PRELUDE_BYTES and len(self._held) >= (size := int.from_bytes(self._held[:4])):
            if size < _PRELUDE_BYTES + _CHECKSUM_BYTES:
                raise ValueError("not a frame")
            payload = self._held[_PRELUDE_BYTES + int.from_bytes(self._held[4:8]) : size - _CHECKSUM_BYTES]
            del self._held[:size]
            # A model's own events come in base64.
            yield b64decode(json.loads(payload).get("bytes", "")) or payload if b'"bytes"' in payload else payload

    def _read(self, text: bytes | bytearray) -> bool:
        if b'"usage' not in text and b'"input_transformations"' not in text:
            return False
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return False
        # Counts are cumulative, but some gateways end a stream with zeros.
        events = event if isinstance(event, list) else [event]
        for name, count in (pair for one in events for pair in self._api.counts_in(one)):
            if isinstance(count, int) and count < 2**40:
                self._usage[name] = max(count, self._usage.get(name, 0))
        self.lost_reasoning = self._api.lost_reasoning(event) or self.lost_reasoning
        return True

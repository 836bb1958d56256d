"""Read usage and lost reasoning from a reply as it passes. Nothing here can hold it up or change it."""

import json
import zlib
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx

from attncompress.billing.prices import Iteration, Usage
from attncompress.formats.api import Api
from attncompress.formats.events import dig
from attncompress.formats.iterations import billed_iterations, writes_reply

MOST_HELD_BYTES = 32 * 2**20
"""Reading stops if one event or document grows to this size."""

# A frame of an AWS stream is a prelude, headers, a payload and a checksum.
_PRELUDE_BYTES = 12
_CHECKSUM_BYTES = 4


class ReplyReader:
    """Collects the token counts in one reply: a JSON document, server-sent events, or an AWS event stream."""

    def __init__(self, api: Api, headers: httpx.Headers) -> None:
        self._api = api
        self.lost_reasoning = 0
        """How many blocks of thinking the provider dropped because something before them had changed."""
        self._counts: dict[str, int] = {}
        self._iterations: Any = None
        self._is_aws_stream = "vnd.amazon.eventstream" in headers.get("content-type", "")
        self._is_document = "json" in headers.get("content-type", "")
        self._gzip = zlib.decompressobj(31) if headers.get("content-encoding") == "gzip" else None
        self._held = bytearray()
        """The start of an event or a document whose end has not come yet."""
        self._is_readable = True

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes of the reply's body. A reply that cannot be read is ignored from there on."""
        if not self._is_readable:
            return
        if self._gzip:
            try:
                chunk = self._gzip.decompress(chunk, MOST_HELD_BYTES)
            except zlib.error:
                self._is_readable = False
        self._held += chunk
        if self._is_aws_stream:
            try:
                for payload in self._take_frames():
                    self._read(payload)
            except (ValueError, AttributeError, TypeError, RecursionError):
                self._is_readable = False
        elif self._is_document:
            # Parsing is tried only when a chunk ends as the document would. Gemini can stream an array.
            closing_bracket = b"]" if self._held.startswith(b"[") else b"}"
            if chunk.rstrip().endswith(closing_bracket) and self._read(self._held):
                self._held.clear()
        elif b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))
        if len(self._held) >= MOST_HELD_BYTES:
            self._is_readable = False

    @property
    def usage(self) -> Usage | None:
        """The usage that the reply has reported so far, if any."""
        if not self._iterations:
            return self._api.usage(self._counts)
        own = None
        others = []
        for iteration in billed_iterations({**self._counts, "iterations": self._iterations}):
            usage = self._api.usage(dict(self._counts_in({"usage": iteration})))
            if usage and own is None and writes_reply(iteration):
                own = usage
            elif usage:
                model = iteration.get("model")
                others.append(Iteration(usage=usage, model=model if isinstance(model, str) else None))
        return replace(own, iterations=tuple(others)) if own else self._api.usage(self._counts)

    def _counts_in(self, event: Any) -> Iterator[tuple[str, int]]:
        for name, count in self._api.counts_in(event):
            if isinstance(count, int) and 0 <= count < 2**40:
                yield name, count

    def _take_frames(self) -> Iterator[bytes | bytearray]:
        """The events in the complete frames of an AWS stream. A frame starts with its length and its headers'."""
        while len(self._held) >= _PRELUDE_BYTES:
            frame_bytes = int.from_bytes(self._held[:4])
            if len(self._held) < frame_bytes:
                return
            if frame_bytes < _PRELUDE_BYTES + _CHECKSUM_BYTES:
                raise ValueError("not a frame")
            header_bytes = int.from_bytes(self._held[4:8])
            payload = self._held[_PRELUDE_BYTES + header_bytes : frame_bytes - _CHECKSUM_BYTES]
            del self._held[:frame_bytes]
            if b'"bytes"' in payload:
                # A model's own events come in base64.
                yield b64decode(json.loads(payload).get("bytes", "")) or payload
            else:
                yield payload

    def _read(self, text: bytes | bytearray) -> bool:
        """Note the counts in one event or document. False if it names none, or is not complete JSON."""
        # Most events of a stream hold only text, and are not worth parsing.
        if b'"usage' not in text and b'"input_transformations"' not in text:
            return False
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return False
        events = event if isinstance(event, list) else [event]
        for item in events:
            for name, count in self._counts_in(item):
                # Counts are cumulative, but some gateways end a stream with zeros.
                self._counts[name] = max(count, self._counts.get(name, 0))
            self._iterations = dig(item, "usage", "iterations") or self._iterations
        self.lost_reasoning = self._api.lost_reasoning(event) or self.lost_reasoning
        return True

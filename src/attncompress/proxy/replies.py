"""Read usage and lost reasoning from a reply as it passes. Nothing here can hold it up or change it."""

import json
import zlib
from typing import Any

import httpx

from attncompress.billing.prices import Usage
from attncompress.formats.events import parts

MOST_HELD_BYTES = 32 * 2**20


class ReplyReader:
    def __init__(self, headers: httpx.Headers) -> None:
        self.lost_reasoning = 0
        """Blocks that the provider dropped because something before them had changed."""
        self._usage: dict[str, int] = {}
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
        if self._is_document:
            # Most chunks that do not end the document do not end with a brace either.
            if chunk.rstrip().endswith(b"}") and self._read(self._held):
                self._held.clear()
        elif b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))
        self._readable &= len(self._held) < MOST_HELD_BYTES

    @property
    def usage(self) -> Usage | None:
        found = self._usage
        if (total := found.get("prompt_tokens", found.get("input_tokens"))) is None:
            return None
        if "prompt_tokens" not in found:
            total += found.get("cache_read_input_tokens", 0) + found.get("cache_creation_input_tokens", 0)
        reads = (found.get(name) for name in ("cache_read_input_tokens", "cached_tokens", "prompt_cache_hit_tokens"))
        written = found.get("cache_creation_input_tokens", found.get("cache_write_tokens", 0))
        output = found.get("completion_tokens", found.get("output_tokens", 0))
        return Usage(total, next((read for read in reads if read is not None), None), written, output)

    def _read(self, text: bytearray) -> bool:
        if b'"usage"' not in text and b'"input_transformations"' not in text:
            return False
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return False
        for holder in (_object(event), _object(event, "message"), _object(event, "response")):
            usage = _object(holder, "usage")
            for counts in (usage, _object(usage, "prompt_tokens_details"), _object(usage, "input_tokens_details")):
                # Counts are cumulative, but some gateways end a stream with zeros.
                for name, count in counts.items():
                    if isinstance(count, int) and count < 2**40:
                        self._usage[name] = max(count, self._usage.get(name, 0))
            if changes := holder.get("input_transformations"):
                self.lost_reasoning = sum(_is_loss(change) for _, change in parts(changes))
        return True


def _is_loss(change: dict[str, Any]) -> bool:
    mismatch = change.get("reason") in ("prefix_mismatch", "prefix_binding_mismatch")
    return mismatch and change.get("type") != "thinking_mismatch_allowed"


def _object(value: Any, key: str | None = None) -> dict[str, Any]:
    if key and isinstance(value, dict):
        value = value.get(key)
    return value if isinstance(value, dict) else {}

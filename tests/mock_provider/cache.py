"""The three kinds of prompt cache."""

import hashlib

from tests.mock_provider.prompt import BYTES_PER_TOKEN, encoded, text_of
from tests.mock_provider.script import Rejected, Usage, as_blocks, blocks_of

LIFETIMES = {"5m": 300, "1h": 3600}
MOST_BREAKPOINTS = 4
LOOK_BACK = 20
SHORTEST_ENTRY = 1024
STEP = 128
PREFIX_LIFETIME = 1800


def breakpoints(body, blocks):
    """The index of the block that each breakpoint ends, and its lifetime."""
    controls = []
    for index, block in enumerate(blocks):
        inner = blocks_of(block.value) if block.value.get("type") == "tool_result" else []
        controls += [(index, part["cache_control"]) for part in (*inner, block.value) if part.get("cache_control")]
    if body.get("cache_control"):
        controls.append((len(blocks) - 1, body["cache_control"]))
    if len(controls) > MOST_BREAKPOINTS:
        raise Rejected(f"A maximum of 4 blocks with cache_control may be provided. Found {len(controls)}.")
    lifetimes = [LIFETIMES.get(control.get("ttl", "5m"), 0) for _, control in controls]
    if not all(lifetimes):
        raise Rejected("cache_control.ttl: Input should be '5m' or '1h'")
    if lifetimes != sorted(lifetimes, reverse=True):
        raise Rejected("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.")
    return [(index, lifetime) for (index, _), lifetime in zip(controls, lifetimes, strict=True)]


def _has_explicit_breakpoint(item):
    return any("prompt_cache_breakpoint" in part for part in as_blocks(item.get("output") or item.get("content")))


class PromptCache:
    def __init__(self, clock):
        self._clock = clock
        self._entries = {}

    def at_breakpoints(self, blocks, marks):
        """Anthropic's: entries exist only at breakpoints, and each breakpoint looks back a short way."""
        marks = [(index, lifetime) for index, lifetime in marks if blocks[index].tokens >= SHORTEST_ENTRY]
        hits = [hit for index, _ in marks if (hit := self._look_back(blocks, index))]
        read = max((hit.tokens for hit in hits), default=0)
        long_end = max([read, *(blocks[index].tokens for index, lifetime in marks if lifetime == LIFETIMES["1h"])])
        end = max([long_end, *(blocks[index].tokens for index, _ in marks)])
        for hit in hits:
            self._keep(hit.prefix, self._entries[hit.prefix][1])
        for index, lifetime in marks:
            self._keep(blocks[index].prefix, lifetime)
        return Usage(blocks[-1].tokens - end, read, end - long_end, long_end - read)

    def at_message_ends(self, blocks):
        """OpenAI's from GPT-5.6: entries at the end and at explicit breakpoints. Only the end looks back."""
        explicit = [block for block in blocks if _has_explicit_breakpoint(block.value)]
        hits = [block for block in (*explicit, *blocks[-LOOK_BACK:]) if self._is_live(block.prefix)]
        hit = max(hits, key=lambda block: block.tokens, default=None)
        kept = [b for b in (hit, *explicit[1 - MOST_BREAKPOINTS :], blocks[-1]) if b and b.tokens >= SHORTEST_ENTRY]
        for block in kept:
            self._keep(block.prefix, PREFIX_LIFETIME)
        read, total = hit.tokens if hit else 0, blocks[-1].tokens
        return Usage(0, read, total - read) if kept else Usage(total)

    def by_prefix(self, model, prompt):
        """OpenAI's before that: any prefix that was sent before, in steps of 128 tokens."""
        data, step = encoded(text_of(prompt)), STEP * BYTES_PER_TOKEN
        state, read = hashlib.sha256(encoded(model)), 0
        for end in range(step, len(data) + 1, step):
            state.update(data[end - step : end])
            if self._is_live(key := state.digest()) and end >= SHORTEST_ENTRY * BYTES_PER_TOKEN:
                read = end // BYTES_PER_TOKEN
            self._keep(key, PREFIX_LIFETIME)
        return Usage(-(-len(data) // BYTES_PER_TOKEN) - read, read)

    def _look_back(self, blocks, index):
        near = (block for block in blocks[index::-1] if blocks[index].position - block.position < LOOK_BACK)
        return next((block for block in near if self._is_live(block.prefix)), None)

    def _is_live(self, key):
        return key in self._entries and self._clock() < sum(self._entries[key])

    def _keep(self, key, lifetime):
        self._entries[key] = (self._clock(), max(lifetime, self._entries[key][1] if self._is_live(key) else 0))

"""A request as the model reads it: a run of blocks, each with the hash and the size of all that leads up to it."""

import hashlib
import json
import re
from dataclasses import dataclass

from tests.mock_provider.script import as_blocks, blocks_of

BYTES_PER_TOKEN = 4
IMAGE_TEXT = " " * 1000 * BYTES_PER_TOKEN
ATTRIBUTION = "x-anthropic-billing-header:"
THINKING = ("thinking", "redacted_thinking", "reasoning")
_NOT_READ = {
    "type", "role", "id", "call_id", "tool_use_id", "tool_call_id", "status",
    "signature", "encrypted_content", "cache_control", "prompt_cache_breakpoint",
}  # fmt: skip


@dataclass(frozen=True)
class Block:
    """One block of a Messages request, or one item of a Responses request."""

    path: str
    value: dict
    position: int
    """What the cache's look-back counts: a run of calls, or of results, is one position."""
    prefix: str
    bound_to: str
    """Like `prefix`, but blind to thinking, which may be removed from the front."""
    tokens: int

    @property
    def signature(self):
        """None unless this is thinking."""
        field = {"thinking": "signature", "reasoning": "encrypted_content"}.get(self.value.get("type"))
        return field and (self.value.get(field) or "")


def blocks(body, without=()):
    found, prefix, bound_to, tokens, position, last_type = [], str(body.get("model")), "", 0, 0, None
    thinking = body.get("thinking") or {}
    parameters = [thinking.get("type"), (body.get("output_config") or {}).get("effort"), body.get("speed")]
    for path, role, value in _walk(body) if "messages" in body else _walk_items(body):
        if path in without:
            continue
        if path == "messages.0.content.0":
            prefix = hashed(prefix, repr(parameters))
        kind = value.get("type")
        content = json.dumps([role, _normalised(value) if "messages" in body else text_of(value)], sort_keys=True)
        position += not (kind == last_type and kind in ("tool_use", "tool_result"))
        prefix, last_type = hashed(prefix, content), kind
        bound_to = bound_to if kind in THINKING else hashed(bound_to, content)
        tokens += count_tokens(value)
        found.append(Block(path, value, position, prefix, bound_to, tokens))
    return found


def text_of(value):
    if isinstance(value, dict):
        if value.get("type") in ("image", "image_url", "input_image"):
            return IMAGE_TEXT
        return "".join(text_of(value[key]) for key in sorted(value) if key not in _NOT_READ)
    if isinstance(value, list):
        return "".join(map(text_of, value))
    return "" if value is None else str(value)


def encoded(text):
    return text.encode("utf-8", "surrogatepass")


def count_tokens(value):
    return -(-len(encoded(text_of(value))) // BYTES_PER_TOKEN)


def hashed(*parts):
    return hashlib.sha256(encoded("\0".join(parts))).hexdigest()[:32]


def _walk(body):
    # A deferred tool joins the prompt where a result refers to it, so it is no part of the prefix.
    tools = enumerate(body.get("tools") or ())
    yield from ((f"tools.{i}", "tool", tool) for i, tool in tools if not tool.get("defer_loading"))
    system = enumerate(as_blocks(body.get("system")))
    yield from ((f"system.{i}", "system", block) for i, block in system if not block["text"].startswith(ATTRIBUTION))
    for i, message in enumerate(body["messages"]):
        yield from ((f"messages.{i}.content.{j}", message["role"], b) for j, b in enumerate(blocks_of(message)))


def _walk_items(body):
    # From GPT-6.2 the instructions are read after the history, outside the cache and the binding.
    instructions = body.get("instructions") if gpt_version(body["model"]) < (6, 2) else None
    yield "instructions", "system", {"text": text_of([body.get("tools"), instructions])}
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    yield from ((f"input.{i}", item.get("role") or item.get("type"), item) for i, item in enumerate(items))


def gpt_version(model):
    found = re.search(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _normalised(block):
    """Neither a breakpoint nor a string written as one text block changes the prompt."""
    block = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if block.get("type") == "tool_result":
        block["content"] = [_normalised(part) for part in blocks_of(block)]
    return block

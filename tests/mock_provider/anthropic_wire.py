"""Replies of the Messages API."""

import json
from uuid import uuid4

from tests.mock_provider.prompt import count_tokens


def error(message, kind="invalid_request_error"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def whole(seen, reply, signature):
    content = []
    if reply.thinking is not None:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls]
    usage = seen.usage
    dropped = [{"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"} for path in seen.dropped]
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": seen.body["model"],
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.fresh,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written + usage.written_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.written,
                "ephemeral_1h_input_tokens": usage.written_1h,
            },
            "output_tokens": count_tokens(content),
        },
        **({"input_transformations": dropped} if dropped else {}),
        **reply.extra,
    }


def events(seen, message):
    usage = message["usage"]
    so_far = {name: value for name, value in usage.items() if name != "iterations"} | {"output_tokens": 1}
    opening = {**message, "content": [], "stop_reason": None, "usage": so_far}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    totals = {name: usage[name] for name in ("output_tokens", "iterations") if name in usage}
    yield {"type": "message_delta", "delta": ending, "usage": totals}
    yield {"type": "message_stop"}


def _in_pieces(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        return {"thinking": "", "signature": ""}, deltas
    text = json.dumps(block["input"])
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:1], text[1:])]

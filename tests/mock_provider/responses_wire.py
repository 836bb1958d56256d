"""Replies of the Responses API."""

import json
import time
from uuid import uuid4

from tests.mock_provider.chat_wire import error
from tests.mock_provider.prompt import count_tokens

__all__ = ["error", "events", "overflow", "whole"]


def whole(seen, reply, signature):
    output = []
    if reply.thinking is not None:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append({"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": signature})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed"}
        output.append({**message, "content": content})
    output += map(_call, reply.calls)
    written = count_tokens(output)
    dropped = [{"type": "reasoning", "path": path, "reason": "prefix_mismatch"} for path in seen.dropped]
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": seen.body["model"],
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": seen.usage.total,
            "input_tokens_details": {"cached_tokens": seen.usage.read, "cache_write_tokens": seen.usage.written},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": count_tokens(reply.thinking)},
            "total_tokens": seen.usage.total + written,
        },
        **({"input_transformations": dropped} if dropped else {}),
        **reply.extra,
    }


def events(seen, response):
    return ({**event, "sequence_number": number} for number, event in enumerate(_events(response)))


def overflow():
    """The stream for a request that is too long: it opens as usual, and then fails."""
    response = {"id": _id("resp"), "object": "response", "output": []}
    failure = {"code": "context_length_exceeded", "message": "The input is larger than this model can read."}
    yield {"type": "response.created", "response": {**response, "status": "in_progress"}}
    yield {"type": "response.failed", "response": {**response, "status": "failed", "error": failure}}


def _events(response):
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        empty = {key: type(item[key])() for key in ("content", "summary", "arguments", "input") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        yield from ({**event, "output_index": index, "item_id": item["id"]} for event in _deltas(item))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _deltas(item):
    if item["type"] == "message":
        [part] = item["content"]
        yield {"type": "response.content_part.added", "content_index": 0, "part": {**part, "text": ""}}
        yield {"type": "response.output_text.delta", "content_index": 0, "delta": part["text"], "logprobs": []}
        yield {"type": "response.output_text.done", "content_index": 0, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", "content_index": 0, "part": part}
    elif item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"], "name": item["name"]}


def _call(call):
    item = {"id": _id("fc"), "call_id": call.id, "name": call.name, "status": "completed"}
    if call.namespace:
        item["namespace"] = call.namespace
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", **item, "input": call.arguments}
    return {"type": "function_call", **item, "arguments": json.dumps(call.arguments)}


def _id(kind):
    return f"{kind}_{uuid4().hex}"

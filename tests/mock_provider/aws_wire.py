"""Bedrock: its signatures, its event streams, and Converse as a spelling of Messages."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from itertools import pairwise
from urllib.parse import quote

from tests.mock_provider import anthropic_wire
from tests.mock_provider.script import Rejected

KEY_ID, SECRET, BEARER = "AKIDDUMMY", "dummy-secret", "dummy-key"
STREAM = "application/vnd.amazon.eventstream"
_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")


def is_authentic(seen):
    """SigV4, written from its specification so that botocore is not its own judge."""
    given = seen.headers.get("authorization", "")
    if not (found := _AUTHORIZATION.fullmatch(given)):
        return given == f"Bearer {BEARER}"
    key_id, scope, names, signature = found.groups()
    headers = "".join(f"{name}:{' '.join(seen.headers.get(name, '').split())}\n" for name in names.split(";"))
    query = "&".join(sorted(seen.query.split("&")))
    request = "\n".join([seen.method, quote(seen.path), query, headers, names, hashlib.sha256(seen.raw).hexdigest()])
    lines = ["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), "\n".join(lines)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key_id == KEY_ID and "host" in names.split(";") and key.hex() == signature


def frame(kind, payload):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def invoke_frames(seen, message):
    events = (json.dumps(event).encode() for event in anthropic_wire.events(seen, message))
    return [frame("chunk", {"bytes": base64.b64encode(event).decode()}) for event in events]


def as_messages(body):
    tools = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
    messages = [{"role": message["role"], "content": _blocks(message["content"])} for message in body["messages"]]
    if any(one["role"] == following["role"] for one, following in pairwise(messages)):
        raise Rejected("A conversation must alternate between user and assistant roles.")
    return {"system": _blocks(body.get("system", ())), "tools": tools, "messages": messages}


def _blocks(given):
    blocks = []
    for block in given:
        match block:
            case _ if len(block) != 1:
                raise Rejected(f"A content block must have exactly one member: {list(block)}")
            case {"cachePoint": point}:
                blocks[-1]["cache_control"] = {**point, "type": "ephemeral"}
            case {"toolUse": use}:
                blocks.append({"type": "tool_use", "id": use["toolUseId"], "name": use["name"], "input": use["input"]})
            case {"toolResult": {"toolUseId": id, "content": content}}:
                blocks.append({"type": "tool_result", "tool_use_id": id, "content": _blocks(content)})
            case {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}:
                blocks.append({"type": "thinking", "thinking": text, "signature": signature})
            case _:
                blocks.append({"type": "text", "text": block.get("text") or json.dumps(block)})
    return blocks


def converse(message):
    usage, content = message["usage"], []
    for block in message["content"]:
        if block["type"] == "thinking":
            thought = {"text": block["thinking"], "signature": block["signature"]}
            content.append({"reasoningContent": {"reasoningText": thought}})
        elif block["type"] == "tool_use":
            content.append({"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}})
        else:
            content.append({"text": block["text"]})
    counts = {
        "inputTokens": usage["input_tokens"],
        "cacheReadInputTokens": usage["cache_read_input_tokens"],
        "cacheWriteInputTokens": usage["cache_creation_input_tokens"],
        "outputTokens": usage["output_tokens"],
    }
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": message["stop_reason"],
        "usage": {**counts, "totalTokens": sum(counts.values())},
    }


def converse_frames(reply):
    """Only text is streamed."""
    texts = [block for block in reply["output"]["message"]["content"] if "text" in block]
    return [
        frame("messageStart", {"role": "assistant"}),
        *(frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": text}) for text in texts),
        frame("messageStop", {"stopReason": reply["stopReason"]}),
        frame("metadata", {"usage": reply["usage"], "metrics": {"latencyMs": 1}}),
    ]

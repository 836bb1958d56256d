"""Recorded sessions, written out as Claude Code would have logged them."""

import json
import lzma
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 5, 12, tzinfo=UTC)


def load(file):
    return json.loads(lzma.decompress(file.read_bytes()))


def as_claude_code(*sessions, name="session"):
    """The entries of one log. Each later session follows a compaction that the user asked for."""
    entries = []
    start = START

    def add(**entry):
        parent = entries[-1]["uuid"] if entries else None
        place = {"uuid": f"{name}-{len(entries)}", "parentUuid": parent, "sessionId": name, "isSidechain": False}
        entries.append(place | entry)

    for session in sessions:
        if entries:
            add(type="system", subtype="compact_boundary", parentUuid=None, compactMetadata={"trigger": "manual"})
            add(type="user", isCompactSummary=True, message={"role": "user", "content": "The work so far."})
        time = start
        for message in session["messages"]:
            if message["role"] == "assistant":
                time = start + timedelta(seconds=message["time"])
                reply = _reply(message, model=session["model"], id=f"msg_{name}_{len(entries)}")
                add(type="assistant", timestamp=time.isoformat(), message=reply)
            elif message["role"] == "tool":
                result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
                add(type="user", message={"role": "user", "content": [result]})
            else:
                add(type="user", message={"role": "user", "content": message["content"]})
        start = time + timedelta(seconds=60)
    return entries


def _reply(message, **fields):
    content = []
    if message["thinks"]:
        content.append({"type": "thinking", "thinking": "", "signature": "recorded"})
    if message.get("content"):
        content.append({"type": "text", "text": message["content"]})
    for call in message.get("tool_calls") or ():
        arguments = json.loads(call["function"]["arguments"])
        content.append({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments})
    counts = message["usage"]
    usage = {
        "input_tokens": counts["input"],
        "cache_read_input_tokens": counts["cache_read"],
        "cache_creation_input_tokens": counts["cache_write_5m"] + counts["cache_write_1h"],
        "cache_creation": {"ephemeral_1h_input_tokens": counts["cache_write_1h"]},
        "output_tokens": counts["output"],
    }
    return {"role": "assistant", "content": content, "usage": usage, **fields}

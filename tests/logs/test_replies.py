"""Each reply's usage is read once, in counts that do not overlap."""

import json
import lzma

import pytest

from attncompress import FormatError
from attncompress.logs import Reply, read_log
from tests.logs.clients import entry, line, said, write

NOON, NOON_SECONDS = "2026-01-01T12:00:00.000Z", 1767268800


def claude(uuid, parent, reply, block, output):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 50}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 40}, "output_tokens": output}
    message = {"role": "assistant", "id": reply, "model": "m", "content": [block], "usage": usage}
    return entry(uuid, parent, "") | {"type": "assistant", "message": message, "timestamp": NOON, "cwd": "/app"}


def test_claude_code_counts_a_reply_once_with_its_last_output_and_a_rewound_one_too(tmp_path):
    text, thinking = {"type": "text", "text": "Done."}, {"type": "thinking", "thinking": "", "signature": "s"}
    entries = [
        entry("task", None, "task"),
        claude("a", "task", "undone", text, 7),
        claude("b", "task", "live", thinking, 1),
        claude("c", "b", "live", text, 90),
    ]
    log = read_log(write(tmp_path / "a.jsonl", entries))
    assert (log.client, log.project) == ("Claude Code", "/app")
    assert log.replies == (
        Reply(None, 3, 100, 10, 40, 7, time=NOON_SECONDS, model="m", id="undone"),
        Reply(1, 3, 100, 10, 40, 90, thinks=True, time=NOON_SECONDS, model="m", id="live"),
    )


def codex(number):
    usage = {"input_tokens": 1000, "cached_input_tokens": 600, "output_tokens": 50, "reasoning_output_tokens": 20}
    info = {"last_token_usage": usage, "total_token_usage": {"input_tokens": 1000 * number}}
    counted = line("event_msg", type="token_count", info=info)
    reply = line("response_item", **said("assistant", "Done."), id=f"r{number}") | {"timestamp": NOON}
    return [line("response_item", **said("user", "Go.")), reply, counted, counted]


def test_codex_counts_a_repeated_count_once_and_a_rolled_back_reply_too(tmp_path):
    rollback = line("event_msg", type="thread_rolled_back", num_turns=1)
    lines = [line("turn_context", model="m", cwd="/app"), *codex(1), *codex(2), rollback, *codex(3)]
    log = read_log(write(tmp_path / "a.jsonl", lines))
    assert (log.client, log.project) == ("Codex", "/app")
    assert log.replies == tuple(
        Reply(position, 400, 600, output=50, reasoning=20, thinks=True, time=NOON_SECONDS, model="m", id=name)
        for position, name in [(1, "r1"), (None, "r2"), (3, "r3")]
    )


def test_a_packed_session_gives_its_usage_apart_from_its_messages(tmp_path):
    usage = {"input": 1, "cache_read": 2, "cache_write_5m": 3, "cache_write_1h": 4, "output": 5, "reasoning": None}
    reply = {"role": "assistant", "content": "Done."}
    messages = [{"role": "user", "content": "Go.", "person": True}, reply | {"usage": usage, "time": 9, "thinks": True}]
    packed = lzma.compress(json.dumps({"agent": "codex", "model": "m", "messages": messages}).encode())
    (path := tmp_path / "a.json.xz").write_bytes(packed)
    log = read_log(path)
    assert (log.client, log.payload[1]) == ("Codex", reply)
    assert log.replies == (Reply(1, 1, 2, 3, 4, 5, thinks=True, elapsed=9, model="m"),)
    path.write_bytes(packed[:-20])
    with pytest.raises(FormatError, match="not a whole xz file"):
        read_log(path)


def test_the_openhands_sdks_running_totals_become_replies(tmp_path):
    def totals(prompt, read, output):
        usage = {"prompt_tokens": prompt, "cache_read_tokens": read, "completion_tokens": output}
        metrics = {"default": {"model_name": "m", "accumulated_token_usage": usage}}
        return {"kind": "ConversationStateUpdateEvent", "value": {"usage_to_metrics": metrics}}

    def message(source, role):
        content = [{"type": "text", "text": "Hello."}]
        return {"id": role, "kind": "MessageEvent", "source": source, "llm_message": {"role": role, "content": content}}

    title, reply = totals(50, 0, 5), totals(1050, 600, 25)
    events = [message("user", "user"), title, reply, reply, message("agent", "assistant")]
    assert read_log(write(tmp_path / "a.jsonl", events)).replies == (
        Reply(None, 50, output=5, model="m"),
        Reply(1, 400, 600, output=20, model="m"),
    )

"""Files as people save them, and files that are wrong."""

import io
import json
import sys
import tracemalloc

import pytest

from attncompress import FormatError
from attncompress.logs import documents, read_log, read_logs
from attncompress.logs.documents import zstd
from tests.histories import FORMATS, build, run
from tests.logs.clients import calls, entry, rollout, turns, write

MESSAGES = build([run("ls", "naïve\u2028line")])


def saved(tmp_path, content):
    (path := tmp_path / "log.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_a_message_list_or_body_keeps_its_shape(tmp_path, format):
    messages = build([run("ls", "a")], format)
    body = {"model": "m", "input" if format == "responses" else "messages": messages, "seed": 1}
    for payload, model in ((messages, None), (body, "m")):
        log = read_log(saved(tmp_path, json.dumps(payload)))
        assert (log.payload, log.format, log.model) == (payload, format, model)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
def test_line_ends_and_byte_order_marks_make_no_difference(tmp_path, encoding, newline):
    lines = newline.join(json.dumps(message, ensure_ascii=False) for message in MESSAGES)
    indented = json.dumps(MESSAGES, indent=1, ensure_ascii=False).replace("\n", newline)
    for text in (lines, indented):
        assert read_log(saved(tmp_path, f"{newline}{text}{newline}".encode(encoding))).payload == MESSAGES


def test_a_file_may_hold_one_run_to_a_line(tmp_path):
    logs = read_logs(saved(tmp_path, "\n".join(json.dumps({"model": m, "messages": MESSAGES}) for m in "ab")))
    assert [(log.model, log.name[-2:]) for log in logs] == [("a", "#1"), ("b", "#2")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "it is empty"),
        ('{"role": "user"}\n{"role": ', "not valid JSON at line 2, column 10"),
        (b'["caf\xe9"]', "not utf-8 text"),
        ('{"theme": "dark"}', "unknown format"),
        ("42", "unknown format"),
        ("[" * 201 + "]" * 201, "more than 200 levels"),
        ("[" * 100_000, "more than 200 levels"),
        ("9" * 5000, "a number of 5000 digits"),
        ('{"llm_interactions": [{}]}', "Trae-Agent, but the field 'input_messages' is missing"),
        ('{"schema_version": "ATIF-v1.5", "steps": 3}', "ATIF, but a field has the wrong type"),
        ('[\n{"type": "response_item", "payload": {"role": "user"}}\n{"type": "session_meta"}\n]', "line 3, column 1"),
        ('{"sessionId": "s", "folder": "p"}\n{"type": "user", "content": "hi"}', "nor a log of Claude Code"),
        ('{"sessionId": "s", "uuid": "1", "type": "user", "message": {"parts": []}}', "nor a log of Claude Code"),
        ('{"role": "user", "message": {"content": "hi"}}\n' * 2, "nor a log of Claude Code"),
        ('{"llm_interactions": []}', "holds no messages"),
        ('{"type": "summary", "leafUuid": "a"}', "holds no messages"),
        ('{"type": "ai-title", "sessionId": "s"}', "holds no messages"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(FormatError, match=f"cannot read .*log.json: .*{message}"):
        read_logs(saved(tmp_path, content))


def test_the_limits_are_where_they_are_stated(tmp_path, monkeypatch):
    deep = f'[{{"role": "user", "extra": {"[" * 198}{"]" * 198}}}]'
    assert read_log(saved(tmp_path, deep)).format == "chat"
    monkeypatch.setattr(documents, "MOST_MEGABYTES", 1)
    assert read_log(saved(tmp_path, deep.ljust(2**20))).format == "chat"
    with pytest.raises(FormatError, match="larger than 1 MB"):
        read_log(saved(tmp_path, deep.ljust(2**20 + 1)))


LOGS = {
    "codex": rollout(turns(1, 2)),
    "claude code": [entry("task", None, "task"), *calls("task", "ab")],
    "runs": [{"model": model, "messages": MESSAGES} for model in "abc"],
}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("torn", [b'{"type": "resp', b'{"payload": ', b'{"text": "caf\xc3', b"\0\0\0"])
@pytest.mark.parametrize("place", [0, 2, 99])
def test_a_torn_line_is_named_and_costs_nothing_else(tmp_path, caplog, kind, torn, place):
    whole = read_logs(path := write(tmp_path / "log.jsonl", LOGS[kind]))
    lines = path.read_bytes().splitlines()
    lines.insert(place, torn)
    path.write_bytes(b"\n".join(lines))
    assert read_logs(path) == whole
    assert f"line {lines.index(torn) + 1} of {path} is not valid JSON" in caplog.text


def test_a_packed_file_is_read_unless_it_is_cut_short(tmp_path):
    (path := tmp_path / "log.json.zst").write_bytes(zstd.compress(json.dumps(MESSAGES).encode()))
    assert read_log(path).payload == MESSAGES
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(FormatError, match="not a whole Zstandard file"):
        read_log(path)


@pytest.fixture
def peak():
    def since_last():
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.clear_traces()
        return most

    tracemalloc.start()
    yield since_last
    tracemalloc.stop()


@pytest.mark.parametrize(("name", "pack"), [("log.json", bytes), ("log.json.zst", zstd.compress)])
def test_a_file_past_the_limit_is_never_loaded(tmp_path, monkeypatch, peak, name, pack):
    monkeypatch.setattr(documents, "MOST_MEGABYTES", 8)
    (path := tmp_path / name).write_bytes(pack(b" " * 9 * 2**20))
    peak()
    with pytest.raises(FormatError, match="larger than 8 MB"):
        read_log(path)
    assert peak() < 2**20


def test_standard_input_is_read_no_further_than_the_limit(monkeypatch):
    monkeypatch.setattr(documents, "MOST_MEGABYTES", 1)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b" " * 9 * 2**20)))
    with pytest.raises(FormatError, match="standard input: it is larger than 1 MB"):
        read_log("-")
    assert sys.stdin.buffer.tell() <= 2 * 2**20

"""Files as people save them, and files that are wrong."""

import json

import pytest

from attncompress import FormatError
from attncompress.logs import documents, read_log, read_logs
from tests.histories import FORMATS, build, run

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
        ('{"llm_interactions": []}', "holds no messages"),
        ('{"type": "summary", "leafUuid": "a"}', "holds no messages"),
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

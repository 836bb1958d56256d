import json

from attncompress.formats import parse
from attncompress.logs import client_files, read_logs

HEADER = {"sessionId": "s", "projectHash": "p", "startTime": "2026-01-01T00:00:00Z"}


def user(id, text):
    return {"id": id, "type": "user", "content": [{"text": text}]}


def turn(id, size):
    """As it is written: the reply, the same with its call and result, and the result again."""
    tokens = {"input": size, "cached": 100, "output": 5, "thoughts": 2}
    reply = {"id": id, "type": "gemini", "content": "", "tokens": tokens, "model": "gemini-3-pro-preview"}
    result = [{"functionResponse": {"id": f"c{id}", "name": "run_shell_command", "response": {"output": f"of {id}"}}}]
    call = {"id": f"c{id}", "name": "run_shell_command", "args": {"command": id}, "result": result}
    return [reply, reply | {"toolCalls": [call]}, {"id": f"r{id}", "type": "user", "content": result}]


def outputs(log):
    return [(output.call.command, output.text) for output in parse(log.payload).history.outputs]


def test_rewinds_and_compactions_leave_each_reply_paid_once(tmp_path):
    compaction = [user("sum", "So far."), {"$patch": {"removeIds": ["u", "a", "ra"], "orderIds": ["sum", "c", "rc"]}}]
    lines = [HEADER, user("u", "Go."), *turn("a", 200), *turn("b", 300), {"$rewindTo": "b"}, *turn("c", 400)]
    (file := tmp_path / "session.jsonl").write_text("\n".join(map(json.dumps, [*lines, *compaction, *turn("d", 150)])))
    first, second = read_logs(file)
    assert outputs(first) == [("a", "of a"), ("c", "of c")] and "So far." not in str(first.payload)
    assert [(reply.position, reply.context) for reply in first.replies] == [(1, 200), (None, 300), (3, 400)]
    assert outputs(second) == [("c", "of c"), ("d", "of d")] and second.kept == 3
    assert [(reply.input, reply.cache_read, reply.output) for reply in second.replies] == [(50, 100, 7)]


def test_an_older_session_is_read_unless_a_resume_has_copied_it(tmp_path):
    (chats := tmp_path / ".gemini/tmp/p/chats").mkdir(parents=True)
    for name in ("a.json", "b.json", "b.jsonl"):
        (chats / name).write_text(json.dumps(HEADER | {"messages": [user("u", "Go."), turn("a", 200)[1]]}))
    assert client_files(tmp_path, {})["Gemini CLI"] == [chats / "a.json", chats / "b.jsonl"]
    assert outputs(read_logs(chats / "a.json")[0]) == [("a", "of a")]

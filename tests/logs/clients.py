"""Small logs as Codex and Claude Code write them."""

import json


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def ordered_id(time):
    return f"{time:08x}-0000-7000-8000-000000000000"


def line(kind, **payload):
    return {"type": kind, "payload": payload}


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def turns(*numbers):
    """Each is a person's message and two requests."""
    return [
        found
        for n in numbers
        for found in (
            line("event_msg", type="task_started", turn_id=ordered_id(n * 10)),
            line("response_item", **said("user", f"ask {n}")),
            line("response_item", type="function_call", name="sh", call_id=f"c{n}", arguments=f'{{"c": "make {n}"}}'),
            line("response_item", type="function_call_output", call_id=f"c{n}", output=f"built {n}\n" * 900),
            line("response_item", **said("user", "<environment_context>cwd</environment_context>")),
            line("response_item", **said("assistant", f"done {n}")),
        )
    ]


def rollout(lines, id="first", start=0, **meta):
    return [each | {"ordinal": n} for n, each in enumerate([line("session_meta", id=id, **meta), *lines], start)]


def entry(uuid, parent, content, reply=None, **rest):
    role = "assistant" if reply else "user"
    message = {"role": role, "content": content, **({"id": reply, "model": "claude-x"} if reply else {})}
    return {"sessionId": "s", "uuid": uuid, "parentUuid": parent, "type": role, "message": message, **rest}


def use(name):
    return [{"type": "tool_use", "id": name, "name": "Bash", "input": {"command": name}}]


def result(name):
    return [{"type": "tool_result", "tool_use_id": name, "content": f"{name} out"}]


def calls(parent, names):
    """One request for each letter. Its entries are `a` and `a-out`."""
    entries = []
    for name in names:
        entries += [entry(name, parent, use(name), f"reply-{name}"), entry(parent := f"{name}-out", name, result(name))]
    return entries

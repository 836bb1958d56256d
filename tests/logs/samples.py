"""One invented run, as each client would log it, bookkeeping included."""

import json

from tests.logs.clients import entry, line, said, write

MODEL = "model-1"
RULES = "You are a careful engineer."
TASK = "The kiln's timer rings a minute late."
STEPS = [("grep -rn 61 kiln", "kiln/timer.py:4:MINUTE = 61"), ("sed -i s/61/60/ kiln/timer.py && make", "3 passed")]
END = "A minute had 61 seconds."

_CALLS = [(f"call_{n}", {"command": command}, output) for n, (command, output) in enumerate(STEPS)]
_OPENING = [{"role": "system", "content": RULES}, {"role": "user", "content": TASK}]


def _text(text):
    return [{"type": "text", "text": text}]


def _reply(id, arguments):
    call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _chat(result):
    pairs = ((_reply(id, arguments), {"role": "tool", "content": out, **result(id)}) for id, arguments, out in _CALLS)
    return [*_OPENING, *(message for pair in pairs for message in pair), {"role": "assistant", "content": END}]


def _fenced(envelope):
    """Without tool calls, a command is in the reply's text and its output comes back as a user's message."""
    messages = list(_OPENING)
    for command, output in STEPS:
        messages.append({"role": "assistant", "content": f"```bash\n{command}\n```"})
        messages.append({"role": "user", "content": envelope.format(output)})
    return [*messages, {"role": "assistant", "content": END}]


def claude_code():
    lines = [{"type": "file-history-snapshot", "messageId": "u", "snapshot": {}}, entry(last := "u", None, TASK)]
    for id, arguments, output in _CALLS:
        use = {"type": "tool_use", "id": id, "name": "Bash", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": False}
        lines.append(entry(id, last, [use], f"msg_{id}", cwd="/kiln", isSidechain=False))
        lines.append(entry(last := f"{id}-out", id, [result], toolUseResult={"stdout": output, "stderr": ""}))
    lines.append(entry("end", last, _text(END), "msg_end"))
    lines[-1]["message"]["model"] = MODEL
    return [*lines, {"type": "summary", "summary": "Timer", "leafUuid": "end"}]


def codex():
    lines = [
        line("session_meta", id="s", cwd="/kiln", base_instructions={"text": RULES}),
        line("turn_context", model=MODEL, approval_policy="never"),
        line("response_item", **said("user", TASK)),
        line("event_msg", type="user_message", message=TASK),
    ]
    for id, arguments, output in _CALLS:
        lines += [
            line("response_item", type="reasoning", summary=[], encrypted_content="opaque"),
            line("response_item", type="function_call", name="shell", call_id=id, arguments=json.dumps(arguments)),
            line("event_msg", type="token_count", info=None),
            line("response_item", type="function_call_output", call_id=id, output=output),
        ]
    return [
        *lines,
        line("response_item", type="message", role="assistant", content=[{"type": "output_text", "text": END}]),
    ]


def _mini(version, messages):
    info = {"exit_status": "Submitted", "config": {"model": {"model_name": MODEL}}}
    return {"info": info, "messages": messages, "trajectory_format": f"mini-swe-agent-{version}"}


def mini_with_text():
    return _mini("1", _fenced(ENVELOPES[mini_with_text]))


def mini_with_tools():
    messages = _chat(lambda id: {"tool_call_id": id, "extra": {"returncode": 0}})
    return _mini("1.1", [*messages, {"role": "exit", "content": "", "extra": {"exit_status": "Submitted"}}])


def _swe_agent(messages):
    history = [message | {"agent": "main"} for message in messages]
    return {"trajectory": [], "history": history, "info": {}, "replay_config": {"agent": {"model": {"name": MODEL}}}}


def swe_agent_with_text():
    return _swe_agent(_fenced(ENVELOPES[swe_agent_with_text]))


def swe_agent_with_tools():
    return _swe_agent(_chat(lambda id: {"tool_call_ids": [id], "message_type": "observation"}))


def trae():
    interactions, new = [], _OPENING
    for id, arguments, output in _CALLS:
        reply = {"content": "", "tool_calls": [{"call_id": id, "name": "bash", "arguments": arguments, "id": None}]}
        interactions.append({"input_messages": new, "response": reply, "tools_available": ["bash"]})
        result = {"call_id": id, "success": True, "result": output, "error": None}
        new = [{"role": "user", "content": None, "tool_result": result}]
    interactions.append({"input_messages": new, "response": {"content": END, "tool_calls": None}})
    return {"task": TASK, "model": MODEL, "llm_interactions": interactions, "agent_steps": [], "success": True}


def openhands():
    events = [
        {"source": "agent", "action": "system", "args": {"content": RULES, "tools": []}},
        {"source": "user", "action": "message", "args": {"content": TASK}},
        {"source": "environment", "observation": "agent_state_changed", "content": "", "extras": {}},
    ]
    for id, arguments, output in _CALLS:
        response = {"model": MODEL, "choices": [{"message": _reply(id, arguments)}]}
        common = {"source": "agent", "tool_call_metadata": {"tool_call_id": id, "model_response": response}}
        extras = {"metadata": {"exit_code": 0, "prefix": output[:2], "suffix": output[-2:]}}
        events.append({**common, "action": "run", "args": arguments})
        events.append({**common, "observation": "run", "content": output[2:-2], "extras": extras})
    return [*events, {"source": "agent", "action": "message", "args": {"content": END}}]


def openhands_evaluation():
    return [{"instance_id": "kiln-1", "test_result": {"git_patch": ""}, "history": openhands()}]


def openhands_sdk():
    events = [
        {"kind": "SystemPromptEvent", "system_prompt": _text(RULES)[0], "tools": []},
        {"kind": "MessageEvent", "llm_message": {"role": "user", "content": _text(TASK)}},
    ]
    for id, arguments, output in _CALLS:
        call = {"id": id, "name": "terminal", "arguments": json.dumps(arguments), "origin": "completion"}
        events.append({"kind": "ActionEvent", "llm_response_id": f"reply_{id}", "thought": [], "tool_call": call})
        events.append({"kind": "ObservationEvent", "tool_call_id": id, "observation": {"content": _text(output)}})
    events.append({"kind": "MessageEvent", "llm_message": {"role": "assistant", "content": _text(END)}})
    stats = {"usage_to_metrics": {"default": {"model_name": MODEL}}}
    return [*events, {"kind": "ConversationStateUpdateEvent", "key": "stats", "value": stats}]


def atif():
    steps = [{"source": message["role"], "message": message["content"]} for message in _OPENING]
    for id, arguments, output in _CALLS:
        calls = [{"tool_call_id": id, "function_name": "bash", "arguments": arguments}]
        observation = {"results": [{"source_call_id": id, "content": output}]}
        steps.append({"source": "agent", "message": "", "tool_calls": calls, "observation": observation})
    steps.append({"source": "agent", "message": END})
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "potter", "model_name": MODEL}, "steps": steps}


ENVELOPES = {
    mini_with_text: "<returncode>0</returncode>\n<output>\n{}\n</output>",
    swe_agent_with_text: "{}\n(Open file: n/a)\n(Current directory: /kiln)\nbash-$",
}


def save(sample, path):
    if path.suffix == ".jsonl":
        return write(path, sample())
    path.write_text(json.dumps(sample(), indent=2))
    return path

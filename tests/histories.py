"""Small synthetic histories, written in any of the wire formats."""

import json
import random
from dataclasses import dataclass, field

FORMATS = ("chat", "responses", "anthropic")
"""Those that frameworks and gateways speak."""
ALL_FORMATS = (*FORMATS, "gemini", "converse")
TASK = "The parser drops the last row of a file. Find the cause and fix it."
IMAGE = {
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    "converse": {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
}
SYSTEM_FIELDS = {"anthropic": "system", "converse": "system", "gemini": "systemInstruction"}
"""Of the formats that keep the system prompt out of the history."""
_WORDS = "row cell header buffer stream index reader column batch offset cursor chunk".split()  # noqa: SIM905


def log(lines=400, name="job", newline="\n"):
    """A numbered log of progress, cut on arrival from about 150 lines. Logs with different names share no line."""
    pick = random.Random(name).choice
    return "".join(
        f"Building {name} step {n}: moved {pick(_WORDS)} via {pick(_WORDS)} in {n * 7 % 90} ms{newline}"
        for n in range(1, lines + 1)
    )


def source(functions=40, name="parser"):
    """A Python file of eight lines to a function."""
    return "".join(
        f"def {name}_stage_{n}(rows):\n"
        f'    """Apply rule {n} of the {name} to every row."""\n'
        f"    kept = [row for row in rows if len(row) > {n}]  # {name}\n"
        f"    kept.sort(key=lambda row: row[{n}])  # {name}\n"
        f"    if len(kept) > {n} * {len(name)}:\n"
        f"        kept = kept[: {n} * {len(name)}]\n"
        f"    return kept + ['{name} {n}']\n\n"
        for n in range(functions)
    )


@dataclass
class Use:
    """One tool call and its result. `output` is a text, or a list of texts with None for an image."""

    output: object
    arguments: dict = field(default_factory=lambda: {"command": "make check"})
    tool: str = "bash"


@dataclass
class Step:
    uses: list
    said: str = ""
    thinking: bool = False
    note: str = ""
    system: str = ""
    """A system message after the step, in the formats that have one."""


def run(command, output, **rest):
    return Step([Use(output, {"command": command})], **rest)


def new_task(words="Now the next thing.", **rest):
    """The agent ends its task, and the person gives another."""
    return Step([], said="Done.", note=words, **rest)


def small_steps(count, name="s", **rest):
    return [run(f"echo {name}{n}", f"{name}{n}", **rest) for n in range(count)]


def build(steps, format="chat", task=TASK, system="You are a coding agent."):
    """The request that follows these steps. Call ids repeat from turn to turn, as some clients' do."""
    messages = [] if format in SYSTEM_FIELDS else [{"role": "system", "content": system}]
    messages.append(_user(task, format))
    for step in steps:
        messages += _WRITERS[format](step)
        if step.note:
            messages.append(_user(step.note, format))
        if step.system and format in FORMATS:
            messages.append({"role": "system", "content": step.system})
    return messages


def with_system(steps, format, system):
    """A body, where the history alone cannot hold it."""
    messages = build(steps, format, system=system)
    if format not in SYSTEM_FIELDS:
        return messages
    given = _user(system, format)
    return {
        SYSTEM_FIELDS[format]: given.get("content", given),
        "contents" if format == "gemini" else "messages": messages,
    }


def with_breakpoint(steps, format):
    """After the task. Gemini has none."""
    messages = build(steps, format)
    first = messages[format not in SYSTEM_FIELDS]
    if format == "converse":
        first["content"].append({"cachePoint": {"type": "default"}})
    elif format != "gemini":
        first["content"] = [{"type": "text", "text": first["content"], "cache_control": {"type": "ephemeral"}}]
    return messages


def is_result_text(messages, path):
    """Whether these keys lead to the text of a tool's result."""
    holder, kinds = messages, set(path)
    for key in path[:-1]:
        holder = holder[key]
        kinds |= {holder.get("type"), holder.get("role")} if isinstance(holder, dict) else set()
    results = {"tool", "tool_result", "function_call_output", "toolResult", "functionResponse"}
    return bool(kinds & results) and path[-1] in ("content", "output", "text")


def requests(steps, format="chat", **rest):
    return [build(steps[:count], format, **rest) for count in range(1, len(steps) + 1)]


def _user(text, format):
    if format == "gemini":
        return {"role": "user", "parts": [{"text": text}]}
    return {"role": "user", "content": [{"text": text}] if format == "converse" else text}


def _content(output, format):
    if isinstance(output, str):
        return output
    kind = "input_text" if format == "responses" else "text"
    parts = [IMAGE.get(format) if text is None else {"type": kind, "text": text} for text in output]
    return [dict(part) for part in parts if part]


def _chat(step):
    calls = [
        {"id": f"call_{n}", "type": "function", "function": {"name": use.tool, "arguments": json.dumps(use.arguments)}}
        for n, use in enumerate(step.uses)
    ]
    reply = {"role": "assistant", "content": step.said or None, **({"tool_calls": calls} if calls else {})}
    if step.thinking:
        reply["thinking_blocks"] = [{"type": "thinking", "thinking": "Hm.", "signature": "sig"}]
    results = [
        {"role": "tool", "tool_call_id": f"call_{n}", "content": _content(use.output, "chat")}
        for n, use in enumerate(step.uses)
    ]
    return [reply, *results]


def _responses(step):
    items = [{"type": "reasoning", "summary": [], "encrypted_content": "opaque"}] if step.thinking else []
    if step.said:
        items.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.said}]})
    items += [
        {"type": "function_call", "call_id": f"call_{n}", "name": use.tool, "arguments": json.dumps(use.arguments)}
        for n, use in enumerate(step.uses)
    ]
    return items + [
        {"type": "function_call_output", "call_id": f"call_{n}", "output": _content(use.output, "responses")}
        for n, use in enumerate(step.uses)
    ]


def _anthropic(step):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "sig"}] if step.thinking else []
    if step.said:
        blocks.append({"type": "text", "text": step.said})
    blocks += [
        {"type": "tool_use", "id": f"call_{n}", "name": use.tool, "input": use.arguments}
        for n, use in enumerate(step.uses)
    ]
    results = [
        {"type": "tool_result", "tool_use_id": f"call_{n}", "content": _content(use.output, "anthropic")}
        for n, use in enumerate(step.uses)
    ]
    return [{"role": "assistant", "content": blocks}, *([{"role": "user", "content": results}] if results else [])]


def _gemini(step):
    """Calls have no ids, and a result is any JSON object."""
    parts = [{"text": step.said}] if step.said else []
    parts += [{"functionCall": {"name": use.tool, "args": use.arguments}} for use in step.uses]
    if step.thinking:
        parts = [{"text": "Hm.", "thought": True}, *({**part, "thoughtSignature": "c2ln"} for part in parts)]
    results = [
        {"functionResponse": {"name": use.tool, "response": {"output": _content(use.output, "gemini")}}}
        for use in step.uses
    ]
    return [{"role": "model", "parts": parts}, *([{"role": "user", "parts": results}] if results else [])]


def _converse(step):
    blocks = [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "sig"}}}] if step.thinking else []
    if step.said:
        blocks.append({"text": step.said})
    results = []
    for n, use in enumerate(step.uses):
        blocks.append({"toolUse": {"toolUseId": f"call_{n}", "name": use.tool, "input": use.arguments}})
        texts = [use.output] if isinstance(use.output, str) else use.output
        content = [dict(IMAGE["converse"]) if text is None else {"text": text} for text in texts]
        results.append({"toolResult": {"toolUseId": f"call_{n}", "content": content}})
    return [{"role": "assistant", "content": blocks}, *([{"role": "user", "content": results}] if results else [])]


_WRITERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini, "converse": _converse}

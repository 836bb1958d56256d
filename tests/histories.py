"""Small synthetic histories, written in any of the three wire formats."""

import json
import random
from dataclasses import dataclass, field

FORMATS = ("chat", "responses", "anthropic")
TASK = "The parser drops the last row of a file. Find the cause and fix it."
IMAGE = {
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
}
_WORDS = "row cell header buffer stream index reader column batch offset cursor chunk".split()  # noqa: SIM905


def log(lines=400, name="job", newline="\n"):
    """A numbered log. Logs with different names share no line."""
    pick = random.Random(name).choice
    return "".join(
        f"{name} step {n}: moved the {pick(_WORDS)} past the {pick(_WORDS)} in {n * 7 % 90} ms{newline}"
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


def run(command, output, **rest):
    return Step([Use(output, {"command": command})], **rest)


def new_task(words="Now the next thing.", **rest):
    """The agent ends its task, and the person gives another."""
    return Step([], said="Done.", note=words, **rest)


def small_steps(count, name="s", **rest):
    return [run(f"echo {name}{n}", f"{name}{n}", **rest) for n in range(count)]


def build(steps, format="chat", task=TASK, system="You are a coding agent."):
    """The request that follows these steps. Call ids repeat from turn to turn, as some clients' do."""
    messages = [] if format == "anthropic" else [{"role": "system", "content": system}]
    messages.append({"role": "user", "content": task})
    for step in steps:
        messages += {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[format](step)
        if step.note:
            messages.append({"role": "user", "content": step.note})
    return messages


def requests(steps, format="chat", **rest):
    return [build(steps[:count], format, **rest) for count in range(1, len(steps) + 1)]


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

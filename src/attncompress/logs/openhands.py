"""OpenHands before its SDK: a list of events, or a line of an evaluation's output.jsonl that holds one."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Log, assistant, chat_fields, objects, tool_result
from attncompress.logs.replies import openai_reply

NAME = "OpenHands"


def matches(value: Any) -> bool:
    events = objects(_events(value))
    return any(isinstance(event.get("action"), str) and "args" in event for event in events) or _is_failed_run(value)


def read(value: Any) -> Iterator[Log]:
    messages: list[Message] = []
    reply, model, replies = None, None, []
    for event in _events(value) or ():
        metadata = event.get("tool_call_metadata")
        if metadata and "observation" in event:
            messages.append(tool_result(metadata["tool_call_id"], _shown(event)))
        elif metadata and (this := metadata["model_response"]) != reply:
            # Each of several parallel actions carries the whole reply.
            reply, model = this, this.get("model")
            replies.append(openai_reply(len(messages), this, event.get("timestamp")))
            messages.append(chat_fields(this["choices"][0]["message"]))
        elif event.get("action") in ("system", "message"):
            messages.append(_spoken(event))
    yield Log(messages, "chat", model, replies=tuple(replies))


def _events(value: Any) -> Any:
    return value.get("history") if isinstance(value, dict) else value


def _is_failed_run(value: Any) -> bool:
    return isinstance(value, dict) and {"instance_id", "test_result", "history"} <= value.keys() and not _events(value)


def _spoken(event: Message) -> Message:
    text = event["args"]["content"]
    if event["action"] == "system":
        return {"role": "system", "content": text}
    return assistant(text, []) if event["source"] == "agent" else {"role": "user", "content": text}


def _shown(event: Message) -> str:
    """What the model read, which for an edit is not the diff in `content`."""
    text = dig(event, "extras", "formatted_output_and_error") or event.get("content") or ""
    prefix, suffix = (dig(event, "extras", "metadata", end) or "" for end in ("prefix", "suffix"))
    return f"{prefix}{text}{suffix}"

"""The OpenHands SDK's events, as a list or one to a line."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig, joined_text
from attncompress.history.turns import Message
from attncompress.logs.log import Log, assistant, objects, tool_call, tool_result

NAME = "the OpenHands SDK"

_ROOT = "__root__"
_OFF_THE_TREE = ("ConversationStateUpdateEvent", "StreamingDeltaEvent")


def matches(value: Any) -> bool:
    return any(event.get("kind") in ("ActionEvent", "MessageEvent") for event in objects(value))


def read(value: Any) -> Iterator[Log]:
    messages: list[Message] = []
    replies: dict[str, Message] = {}
    for event in _live_branch(objects(value)):
        match event.get("kind"):
            case "SystemPromptEvent":
                messages.append({"role": "system", "content": _text([event["system_prompt"]], event)})
            case "MessageEvent":
                message = event["llm_message"]
                messages.append({"role": message["role"], "content": _text(message["content"], event)})
            case "ActionEvent":
                if (reply_id := event["llm_response_id"]) not in replies:
                    replies[reply_id] = _reply(event)
                    messages.append(replies[reply_id])
                call = event["tool_call"]
                replies[reply_id]["tool_calls"].append(tool_call(call["id"], call["name"], call["arguments"]))
            case "ObservationEvent":
                messages.append(tool_result(event["tool_call_id"], _text(event["observation"].get("content"), event)))
            case "AgentErrorEvent" | "UserRejectObservation":
                messages.append(tool_result(event["tool_call_id"], event.get("error") or event.get("rejection_reason")))
    models = (dig(event, "value", "usage_to_metrics", "default", "model_name") for event in reversed(objects(value)))
    yield Log(messages, "chat", next(filter(None, models), None), forks=True)


def _live_branch(events: list[Message]) -> list[Message]:
    """The events that lead to the last one. One that names no parent in the file follows the one before it."""
    unique = {event.get("id", n): event for n, event in enumerate(events) if event.get("kind") not in _OFF_THE_TREE}
    places = {_ROOT: -1} | {name: n for n, name in enumerate(unique)}
    events, branch, place = list(unique.values()), [], len(unique) - 1
    while place >= 0:
        branch.append(events[place])
        place = min(places.get(events[place].get("parent_id", ""), place), place - 1)
    return branch[::-1]


def _reply(event: Message) -> Message:
    thinking = {"thinking_blocks": event["thinking_blocks"]} if event.get("thinking_blocks") else {}
    return {**assistant(joined_text(event.get("thought")), []), "tool_calls": [], **thinking}


def _text(parts: Any, event: Message) -> str:
    return joined_text(objects(parts) + objects(event.get("extended_content")))

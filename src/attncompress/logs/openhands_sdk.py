"""The OpenHands SDK's events, as a list or one to a line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from attncompress.formats.events import dig, joined_text
from attncompress.history.turns import Message
from attncompress.logs.log import Log, assistant, objects, tool_call, tool_result
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "the OpenHands SDK"

_ROOT = "__root__"
_OFF_THE_TREE = ("ConversationStateUpdateEvent", "StreamingDeltaEvent")
_COUNTS = ("prompt", "cache_read", "cache_write", "completion", "reasoning")


def matches(value: Any) -> bool:
    return any(event.get("kind") in ("ActionEvent", "MessageEvent") for event in objects(value))


def read(value: Any) -> Iterator[Log]:
    messages: list[Message] = []
    replies: dict[str, Message] = {}
    positions: dict[Any, int] = {}
    for event in _live_branch(objects(value)):
        positions[event.get("id")] = len(messages)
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
    yield Log(
        messages, "chat", next(filter(None, models), None), forks=True, replies=_counted(objects(value), positions)
    )


def _counted(events: list[Message], positions: dict[Any, int]) -> tuple[Reply, ...]:
    """Running totals come just before the reply that raised them. A title's or a condenser's has no place here."""
    found: list[Reply] = []
    totals: dict[str, list[int]] = {}
    waiting = None
    for event in events:
        if event.get("source") == "agent" and event.get("kind") in ("ActionEvent", "MessageEvent"):
            if waiting is not None:
                found[waiting], waiting = replace(found[waiting], position=positions.get(event.get("id"))), None
            continue
        for name, metrics in (dig(event, "value", "usage_to_metrics") or {}).items():
            now = [count(metrics, "accumulated_token_usage", f"{kind}_tokens") for kind in _COUNTS]
            before = totals.get(name, [0] * len(now))
            if now[0] > before[0]:
                prompt, read, written, output, reasoning = (max(a - b, 0) for a, b in zip(now, before, strict=True))
                totals[name], waiting = now, waiting if name == "condenser" else len(found)
                reply = Reply(None, max(prompt - read - written, 0), read, written, 0, output, reasoning or None)
                time, model = seconds(event.get("timestamp")), word(metrics.get("model_name"))
                found.append(replace(reply, thinks=reasoning > 0, time=time, model=model, id=word(event.get("id"))))
    return tuple(found)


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

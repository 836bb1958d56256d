"""The Agent Trajectory Interchange Format, which Harbor writes for many agents."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Compaction, Log, assistant, tool_call, tool_result
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "ATIF"


def matches(value: Any) -> bool:
    return str(dig(value, "schema_version")).startswith("ATIF")


def read(value: Any) -> Iterator[Log]:
    for number, subagent in enumerate(value.get("subagent_trajectories") or ()):
        for log in read(subagent):
            yield replace(log, subagent=f"{number}/{log.subagent or ''}")
    model = dig(value, "agent", "model_name")
    messages: list[Message] = []
    replies: list[Reply] = []
    kept = 0
    has_asked = False
    compaction = None
    for step in value["steps"]:
        model = step.get("model_name") or model
        if dig(step, "extra", "context_management", "boundary") == "replace":
            yield Log(messages, format="chat", model=model, kept=kept, replies=tuple(replies), compaction=compaction)
            messages = list(_results(step))
            replies = []
            kept = len(messages)
            has_asked = False
            compaction = Compaction(new_messages=())
            continue
        replies.append(_reply(len(messages), step, model))
        messages += [_spoken(step), *_results(step)]
        is_own = not step.get("is_copied_context")
        has_asked = has_asked or (is_own and step["source"] == "agent")
        if has_asked:
            continue
        kept = len(messages)
        if compaction and is_own:
            compaction = Compaction(new_messages=[*(compaction.new_messages or ()), _spoken(step)])
    yield Log(messages, format="chat", model=model, kept=kept, replies=tuple(replies), compaction=compaction)


def _reply(position: int, step: Message, model: Any) -> Reply:
    metrics = step.get("metrics")
    read, written = count(metrics, "cached_tokens"), count(metrics, "extra", "cache_creation_input_tokens")
    return Reply(
        position,
        input=max(count(metrics, "prompt_tokens") - read - written, 0),
        cache_read=read,
        cache_write_5m=written,
        output=count(metrics, "completion_tokens"),
        thinks=bool(step.get("reasoning_content")),
        time=seconds(step.get("timestamp")),
        model=word(model),
        copied=bool(step.get("is_copied_context")),
    )


def _spoken(step: Message) -> Message:
    if step["source"] != "agent":
        return {"role": step["source"], "content": step["message"]}
    calls = step.get("tool_calls") or ()
    return assistant(step["message"], [tool_call(c["tool_call_id"], c["function_name"], c["arguments"]) for c in calls])


def _results(step: Message) -> Iterator[Message]:
    calls = step.get("tool_calls")
    for result in dig(step, "observation", "results") or ():
        # A result need not name its call: one screen may answer several.
        if call_id := result.get("source_call_id") or (calls and calls[-1]["tool_call_id"]):
            yield tool_result(call_id, result.get("content"))
        elif result.get("content"):
            yield {"role": "user", "content": result["content"]}

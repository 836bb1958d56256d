"""Compress a history of a framework's own objects, by way of a Chat Completions view of each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from attncompress.history.turns import Message
from attncompress.integrations.adapter import Adapter
from attncompress.result import Result

Item = TypeVar("Item")

SEALED = {"type": "reasoning.encrypted"}
"""Among a view's thinking, it stands for a reasoning item of Responses."""

_POSITION = "attncompress_position"


def compress_items(
    adapter: Adapter,
    items: Sequence[Item],
    request: dict[str, Any],
    *,
    view: Callable[[Item], Message],
    with_content: Callable[[Item, Any], Item],
    without_thinking: Callable[[Item], Item],
    from_summary: Callable[[str], Item],
    can_recall: bool = True,
    headers: Mapping[str, str] | None = None,
) -> tuple[list[Item], Result | None]:
    """The items to send, with a copy in place of each that is cut, and the result that they come from.

    Args:
        request: The fields of the request's body other than its messages.
        view: Gives an item as a Chat Completions message.
        with_content: Copies a tool's result, with other content.
        without_thinking: Copies a reply, without its thinking.
        from_summary: Makes a user's message of a text that stands for turns which are left out.
        can_recall: False if this request's agent lacks the adapter's way to recall.
        headers: Those that name the request's session.
    """
    views = [{**view(item), _POSITION: position} for position, item in enumerate(items)]
    recall = adapter.recall if can_recall else "none"
    # OpenAI's reasoning cannot go without the ids of the calls after it, which the frameworks write themselves.
    is_claude = "claude" in request.get("model", "").lower()
    body = {**request, "messages": views}
    result = adapter.compress(
        body, headers=headers, format="chat", kind="main", recall=recall, _thinking_is_separable=is_claude
    )
    if result is None:
        return list(items), None

    def restored(message: Message) -> Item:
        # A message with no position is a fold's note, or a baseline's summary.
        position: int | None = message.get(_POSITION)
        if position is None:
            return from_summary(message["content"])
        item = items[position]
        if message is views[position]:
            return item
        if message["role"] == "assistant":
            return without_thinking(item)
        return with_content(item, message["content"])

    return [restored(message) for message in result.messages], result

"""Compress a history of a framework's own objects, by way of a Chat Completions view of each."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from attncompress.history.turns import Message
from attncompress.integrations.adapter import Adapter

Item = TypeVar("Item")

_POSITION = "attncompress_position"


def compress_items(
    adapter: Adapter,
    items: Sequence[Item],
    request: dict[str, Any],
    *,
    view: Callable[[Item], Message],
    with_content: Callable[[Item, Any], Item],
    from_summary: Callable[[str], Item],
    recall: bool = True,
) -> list[Item]:
    """A new list, with a copy in place of each item that is cut. `request` holds the body's other fields."""
    views = [{**view(item), _POSITION: position} for position, item in enumerate(items)]
    kind = adapter.recall if recall else "none"
    result = adapter.compress({**request, "messages": views}, format="chat", recall=kind)
    if result is None:
        return list(items)

    def restored(message: Message) -> Item:
        # Two baselines drop turns, and one of them writes a summary in their place.
        position: int | None = message.get(_POSITION)
        if position is None:
            return from_summary(message["content"])
        return items[position] if message is views[position] else with_content(items[position], message["content"])

    return [restored(message) for message in result.messages]

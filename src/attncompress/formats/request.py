"""A parsed request, and the way back from cuts to its wire format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.cuts.render import Cut
from attncompress.formats.caching import Caching, with_breakpoint
from attncompress.formats.events import parts
from attncompress.formats.thinking import without_thinking
from attncompress.formats.wrapped import rewrap
from attncompress.history.text import Span
from attncompress.history.turns import History, Message, Path, Slot


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    format: str
    history: History
    caching: Caching
    body: Mapping[str, Any] | None = None
    field: str = "messages"
    """The key of the body that holds the history."""

    @property
    def model(self) -> str | None:
        model = (self.body or {}).get("model")
        return model if isinstance(model, str) else None

    @property
    def is_held_by_server(self) -> bool:
        """The provider has earlier turns that this request only names."""
        body = self.body or {}
        thread = body.get("thread")
        continues = thread and not (isinstance(thread, dict) and thread.get("type") == "create")
        # A reference may leave out its type.
        refers = (item.get("type") == "item_reference" or item.keys() == {"id"} for item in self.messages)
        return bool(continues or body.get("previous_response_id") or body.get("conversation")) or any(refers)

    @property
    def is_compacting(self) -> bool:
        """The reply will replace the history, so a new cut would only spoil the cache hit."""
        return any(item.get("type") == "compaction_trigger" for item in self.messages[-1:])

    @property
    def may_lose_outputs(self) -> bool:
        """The provider may clear or summarise old outputs, without any later request showing it."""
        management = (self.body or {}).get("context_management")
        edits = parts(management.get("edits") if isinstance(management, dict) else management)
        named = any(str(edit.get("type")).startswith(("clear_tool_uses", "compact")) for _, edit in edits)
        return named or (self.body or {}).get("truncation") == "auto"

    def rewritten(
        self,
        cuts: Mapping[Slot, Cut],
        anchors: Sequence[int] = (),
        dropped_turns: int = 0,
        summary: str = "",
        thinking_from: int = 0,
    ) -> list[Message]:
        """A new list. Messages that change are copies; the others are shared with the caller's."""
        messages, turns = list(self.messages), self.history.turns
        for path, text in self._new_texts(cuts).items():
            messages[int(path[0])] = _replaced(messages[int(path[0])], path[1:], text)
        for turn in anchors[: self.caching.spare]:
            messages[turns[turn].start] = with_breakpoint(messages, turns[turn].start, self.body)
        starts = [*(turn.start for turn in turns), len(messages)]
        if thinking_from > dropped_turns:
            early = slice(starts[dropped_turns], starts[thinking_from])
            messages[early] = without_thinking(messages[early], stored=(self.body or {}).get("store") is not False)
        if dropped_turns:
            messages[starts[0] : starts[dropped_turns]] = [{"role": "user", "content": summary}] if summary else []
        return messages

    def body_with(self, messages: list[Message]) -> Any:
        if self.body is None:
            return messages
        return dict(self.body) if isinstance(self.body[self.field], str) else {**self.body, self.field: messages}

    def _new_texts(self, cuts: Mapping[Slot, Cut]) -> dict[Path, str]:
        texts: dict[Path, str] = {}
        literals: dict[Path, list[tuple[Span, str]]] = defaultdict(list)
        for (turn, index), cut in cuts.items():
            output = self.history.turns[turn].outputs[index]
            if output.literal:
                literals[output.path].append((output.literal, cut.text))
            else:
                texts[output.path] = cut.text
        for path, replacements in literals.items():
            texts[path] = rewrap(_value_at(self.messages, path), replacements)
        return texts


def _value_at(container: Any, path: Path) -> Any:
    return _value_at(container[path[0]], path[1:]) if path else container


def _replaced(container: Any, path: Path, text: str) -> Any:
    if not path:
        return text
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], text)
    return copy

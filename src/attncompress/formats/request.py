"""A parsed request, and the way back from cuts to its wire format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.formats.caching import Caching, with_breakpoint
from attncompress.formats.wrapped import rewrap
from attncompress.history import History, Message, Path, Slot
from attncompress.render import Cut
from attncompress.text import Span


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

    def rewritten(
        self, cuts: Mapping[Slot, Cut], anchors: Sequence[int] = (), dropped_turns: int = 0, summary: str = ""
    ) -> list[Message]:
        """A new list. Messages that change are copies; the others are shared with the caller's."""
        messages, turns = list(self.messages), self.history.turns
        for path, text in self._new_texts(cuts).items():
            messages[int(path[0])] = _replaced(messages[int(path[0])], path[1:], text)
        for turn in anchors[: self.caching.spare]:
            messages[turns[turn].start] = with_breakpoint(messages, turns[turn].start, self.body)
        if dropped_turns:
            end = turns[dropped_turns].start if dropped_turns < len(turns) else len(messages)
            messages[turns[0].start : end] = [{"role": "user", "content": summary}] if summary else []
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

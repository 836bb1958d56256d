"""A parsed request, and the way back from cuts to its wire format."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from attncompress.cuts.decision import Decision
from attncompress.cuts.render import Cut
from attncompress.formats.api import MESSAGES, Api, Caching, Place
from attncompress.formats.wrapped import rewrap
from attncompress.history.prompts import is_side_request
from attncompress.history.text import Span, digest
from attncompress.history.turns import History, Message, Path, Slot


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    api: Api
    history: History
    breakpoints: list[dict[str, Any]]
    """Those that the client has set in the history."""
    body: Mapping[str, Any] | None = None
    place: Place = MESSAGES

    @property
    def model(self) -> str | None:
        model = (self.body or {}).get("model")
        return model if isinstance(model, str) else None

    @property
    def format(self) -> str:
        return self.api.name

    @property
    def is_held_by_server(self) -> bool:
        return self.api.is_held_by_server(self.messages, self.body or {})

    @property
    def is_side_request(self) -> bool:
        """Whether its last message shows that the client only asks about the conversation, or compacts it."""
        if self.api.is_compacting(self.messages):
            return True
        return any(is_side_request(turn.user_texts) for turn in self.history.turns[-1:])

    def cached_prefix(self, model: str | None) -> str:
        """A digest of all that the provider's cache depends on ahead of the messages. A change loses the cache."""
        body = self.body or {}
        system = self.history.system.removeprefix(self.api.uncached_system(body, model)).strip()
        return digest(model or "", self.api.cached_tools(body), system, self.api.cached_parameters(body))

    def caching(self, model: str | None) -> Caching:
        return self.api.caching(self.breakpoints, self.body or {}, model)

    def rewritten(self, decision: Decision) -> list[Message]:
        """A new list. Messages that change are copies; the others are shared with the caller's."""
        messages, body, dropped = list(self.messages), self.body or {}, decision.dropped_turns
        starts = [*(turn.start for turn in self.history.turns), len(messages)]
        for path, text in self._new_texts(decision.cuts).items():
            messages[int(path[0])] = _replaced(messages[int(path[0])], path[1:], text)
        for turn in (turn for turn in decision.anchors if starts[turn]):
            self.api.add_breakpoint(messages, starts[turn] - 1, body)
        if decision.thinking_from > dropped:
            # The message before the first reply decides whether that reply may be left out.
            early = slice(max(starts[dropped] - 1, 0), starts[decision.thinking_from])
            messages[early] = self.api.without_thinking(messages[early], body)
        if dropped:
            summary = [self.api.user_message(decision.summary)] if decision.summary else []
            messages[starts[0] : starts[dropped]] = summary
        return messages

    def body_with(self, messages: list[Message]) -> Any:
        if self.body is None:
            return messages
        body = dict(self.body)
        return body if isinstance(_value_at(body, self.place), str) else _replaced(body, self.place, messages)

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


def _replaced(container: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy

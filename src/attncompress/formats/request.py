"""A parsed request, and the way back from cuts to its wire format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.cuts.decision import Cut, View
from attncompress.formats.api import MESSAGES, Api, Caching, Place
from attncompress.formats.wrapped import rewrap
from attncompress.history.prompts import is_side_request
from attncompress.history.text import Span, digest
from attncompress.history.turns import History, Message, Path, Slot


@dataclass(frozen=True)
class Request:
    """A request as the client sent it, and its history in the terms that all APIs share."""

    messages: list[Message]
    api: Api
    history: History
    breakpoints: list[dict[str, Any]]
    """The cache breakpoints that the client has set in the history."""
    body: Mapping[str, Any] | None = None
    """None if the caller gave only a list of messages."""
    place: Place = MESSAGES
    """The keys that lead from the body to the messages."""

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

    def prefix_hash(self, model: str | None) -> str:
        """A hash of all that the provider's cache depends on ahead of the messages."""
        body = self.body or {}
        system = self.history.system.removeprefix(self.api.uncached_system(body, model)).strip()
        return digest(model or "", self.api.cached_tools(body), system, self.api.cached_parameters(body))

    def caching(self, model: str | None) -> Caching:
        return self.api.caching(self.breakpoints, self.body or {}, model)

    def rewritten(self, view: View, breakpoints: Sequence[int] = ()) -> list[Message]:
        """The messages that give the agent this view, with a cache breakpoint before each of these turns.

        The list is new. Messages that change are copies, and the others are the caller's own objects.
        """
        messages = list(self.messages)
        body = self.body or {}
        starts = [*(turn.start for turn in self.history.turns), len(messages)]
        for path, text in self._new_texts(view.cuts).items():
            position = int(path[0])
            messages[position] = _replaced(messages[position], path[1:], text)
        for turn in breakpoints:
            if starts[turn]:
                self.api.add_breakpoint(messages, starts[turn] - 1, body)
        # The two steps below remove messages. They come last, and back to front, so that `starts` stays true.
        if view.thinking_from > view.first_turn:
            # The message before the first reply decides whether that reply may be left out.
            early = slice(max(starts[view.first_turn] - 1, 0), starts[view.thinking_from])
            messages[early] = self.api.without_thinking(messages[early], body)
        if view.first_turn:
            messages[starts[0] : starts[view.first_turn]] = [self.api.user_message(view.note)] if view.note else []
        return messages

    def body_with(self, messages: list[Message]) -> Any:
        """These messages in the shape that the caller gave: a list, or a copy of the body around it."""
        if self.body is None:
            return messages
        body = dict(self.body)
        # A history that is a bare string holds no output, so it has not changed.
        if isinstance(_value_at(body, self.place), str):
            return body
        return _replaced(body, self.place, messages)

    def _new_texts(self, cuts: Mapping[Slot, Cut]) -> dict[Path, str]:
        """The new text for each place in the messages. Several cuts may lie in one JSON document."""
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
    """A copy of the container with this value at the path. Only the containers along the path are copied."""
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy

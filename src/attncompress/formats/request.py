"""A parsed request, and the way back from cuts to its wire format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.cuts.decision import Cut, Fold, View
from attncompress.formats.api import MESSAGES, SYSTEM_ROLES, Api, Caching, Place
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

    def follows_system_message(self, turn: int) -> bool:
        """Whether the message before this turn is a system message, or there is none."""
        start = self.history.turns[turn].start
        return not start or self.messages[start - 1].get("role") in SYSTEM_ROLES

    def may_follow_fold(self, turn: int) -> bool:
        """Whether this turn is valid without the turn before it."""
        return self.api.may_follow_fold(self.messages[self.history.turns[turn].start], self.body or {})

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
        if view.folds:
            messages, starts = self._folded(messages, starts, view.folds)
        for turn in breakpoints:
            # A later fold's note would go before the system messages, and so spoil a breakpoint on them.
            if position := _before_system_messages(messages, starts[turn]):
                self.api.add_breakpoint(messages, position - 1, body)
        # The two steps below remove messages. They come last, and back to front, so that `starts` stays true.
        if view.thinking_from > view.first_turn:
            # The message before the first reply decides whether that reply may be left out.
            early = slice(max(starts[view.first_turn] - 1, 0), starts[view.thinking_from])
            messages[early] = self.api.without_thinking(messages[early], body)
        if view.first_turn:
            messages[starts[0] : starts[view.first_turn]] = [self.api.user_message(view.note)] if view.note else []
        return self.api.alternating(messages) if view.folds else messages

    def body_with(self, messages: list[Message]) -> Any:
        """These messages in the shape that the caller gave: a list, or a copy of the body around it."""
        if self.body is None:
            return messages
        body = dict(self.body)
        # A history that is a bare string holds no output, so it has not changed.
        if isinstance(_value_at(body, self.place), str):
            return body
        return _replaced(body, self.place, messages)

    def _folded(
        self, messages: list[Message], starts: list[int], folds: Sequence[Fold]
    ) -> tuple[list[Message], list[int]]:
        """The messages with each fold's note in place of its turns, and where each turn then starts."""
        turns = self.history.turns
        sent: list[Message] = []
        new_starts: list[int] = []
        copied_until = 0
        for fold in folds:
            shift = len(sent) - copied_until
            new_starts += [start + shift for start in starts[len(new_starts) : fold.start]]
            sent += messages[copied_until : starts[fold.start]]
            # Only a reply may follow a system message, so the note goes before any, and they go last.
            note_at = _before_system_messages(sent, len(sent))
            new_starts += [note_at] * len(fold.turns)
            # Few turns have a user or system message, and this runs over the whole history on every request.
            with_messages = (n for n in fold.turns if turns[n].user_texts or turns[n].instructions)
            kept = self.api.without_work([one for n in with_messages for one in messages[starts[n] : starts[n + 1]]])
            of_user = [message for message in kept if message.get("role") not in SYSTEM_ROLES]
            of_system = sent[note_at:] + [message for message in kept if message.get("role") in SYSTEM_ROLES]
            sent[note_at:] = [self.api.user_message(fold.note), *of_user, *self.api.joined_system_messages(of_system)]
            copied_until = starts[fold.end]
        shift = len(sent) - copied_until
        new_starts += [start + shift for start in starts[len(new_starts) :]]
        return sent + messages[copied_until:], new_starts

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


def _before_system_messages(messages: Sequence[Message], position: int) -> int:
    """The position of the first of the system messages that end just before this position."""
    while position and messages[position - 1].get("role") in SYSTEM_ROLES:
        position -= 1
    return position


def _value_at(container: Any, path: Path) -> Any:
    return _value_at(container[path[0]], path[1:]) if path else container


def _replaced(container: Any, path: Path, value: Any) -> Any:
    """A copy of the container with this value at the path. Only the containers along the path are copied."""
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy

"""A recorded conversation, as the one history that it would have been had its client never compacted it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

from attncompress import formats
from attncompress.billing.models import UNKNOWN, family_of
from attncompress.formats.request import Request
from attncompress.history.prompts import RequestKind
from attncompress.history.turns import History, Message
from attncompress.logs import Log, Reply
from attncompress.logs.log import Compaction, signed, summary_message

GO_ON = "Go on."
"""Parts two replies between which there was only a compaction."""


@dataclass(frozen=True)
class Run:
    """Request t of a run is the one that its turn t answered."""

    messages: list[Message]
    format: str
    _: KW_ONLY
    system: str = ""
    """The system prompt, where it is a field of the body."""
    model: str | None = None
    """The model of any request whose reply names none."""
    priced_as: str | None = None
    """The model that every request is taken to have gone to, in place of the recorded ones."""
    kind: RequestKind = "main"
    unrecorded_tokens: int = 0
    """System prompt and tools that the provider counted and the log leaves out."""
    inherited: int = 0
    """Leading turns that are history only: their requests are replayed, and not counted."""
    kept: int = 0
    """Those of them that were never requests of this conversation, and so left nothing in the cache."""
    replies: Mapping[int, Reply] = field(default_factory=dict)
    """The recorded usage, by turn."""
    other_replies: Mapping[int, Sequence[Reply]] = field(default_factory=dict)
    """What else was paid for, such as a rewound reply, by the turn that came before it."""
    compactions: Mapping[int, Compaction] = field(default_factory=dict)
    """The client's compactions, by the first turn after each."""

    @classmethod
    def of(cls, first: Log, *later: Log) -> "Run":
        """The run of one conversation, from its stretches between compactions."""
        request = formats.parse(first.payload, first.format)
        starts = [turn.start for turn in request.history.turns]
        kept = bisect_left(starts, first.kept)
        inherited = max(kept, bisect_left(starts, first.copied))
        joined = _Joined(request)
        joined.add(first, request, first_turn=0, inherited=inherited)
        for log in later:
            joined.add_after_compaction(log)
        # The log's own breakpoints show only where they stood on its last request.
        messages = [_without_breakpoints(message) for message in joined.messages]
        if request.format == "chat" and _would_sign(first):
            messages = [signed(message) if message.get("role") == "assistant" else message for message in messages]
        return cls(
            messages,
            request.format,
            system=request.api.system(request.body or {}),
            model=first.model,
            priced_as=first.priced_as,
            kind="main" if first.subagent is None else "subagent",
            unrecorded_tokens=max(first.first_input_tokens - request.history.until(kept).tokens, 0),
            inherited=inherited,
            kept=kept,
            replies=joined.replies,
            other_replies=dict(joined.other_replies),
            compactions=joined.compactions,
        )

    @cached_property
    def history(self) -> History:
        return formats.parse({"system": self.system, "messages": self.messages}, self.format).history

    def model_at(self, turn: int) -> str | None:
        """The model that a request is priced as."""
        return self._models[turn]

    def is_counted(self, turn: int) -> bool:
        """Whether this run paid for a request. In a log with usage, a reply that has none was never billed."""
        if turn < self.inherited:
            return False
        if not self.replies:
            return True
        return turn in self.replies and not self.replies[turn].copied

    def requests(self) -> Iterator[dict[str, Any]]:
        """The body of each request, with no compaction."""
        return (self.body(turn) for turn in range(len(self.history.turns)))

    def body(self, turn: int, *, compacted_at: int = 0) -> dict[str, Any]:
        """The body of a request, had the client last compacted just before the request `compacted_at`."""
        turns = self.history.turns
        messages = self.messages[turns[compacted_at].start : turns[turn].start]
        opening = self.messages[: turns[0].start]
        if compacted_at:
            api = formats.APIS[self.format]
            prompts = [text for earlier in turns[:compacted_at] if earlier.ends_task for text in earlier.user_texts]
            opening += [*map(api.user_message, prompts), summary_message()]
        return {"system": self.system, "messages": opening + messages}

    @cached_property
    def _models(self) -> list[str | None]:
        models = []
        model = next((reply.model for reply in self.replies.values() if reply.model), self.model)
        for turn in range(len(self.history.turns)):
            if turn in self.replies:
                model = self.replies[turn].model or model
            models.append(self.priced_as or model)
        return models


class _Joined:
    """A history that grows by one stretch at a time."""

    def __init__(self, first: Request) -> None:
        self.messages = list(first.messages)
        self.replies: dict[int, Reply] = {}
        self.other_replies: dict[int, list[Reply]] = defaultdict(list)
        self.compactions: dict[int, Compaction] = {}
        self._turns = 0
        self._ends_with_reply = False

    def add_after_compaction(self, log: Log) -> None:
        """Add what is new in a stretch: neither its summary, nor the turns that the compaction kept."""
        request = formats.parse(log.payload, log.format)
        starts = [turn.start for turn in request.history.turns]
        first_turn = bisect_left(starts, log.kept)
        if first_turn < len(starts):
            compaction = log.compaction or Compaction()
            between = compaction.new_messages
            if between is None:
                between = request.messages[log.kept : starts[first_turn]]
            if self._ends_with_reply and not any(message.get("role") == "user" for message in between):
                between = [*between, request.api.user_message(GO_ON)]
            self.messages += [*between, *request.messages[starts[first_turn] :]]
            if self._turns:
                self.compactions[self._turns] = compaction
        self.add(log, request, first_turn=first_turn, inherited=0)

    def add(self, log: Log, request: Request, *, first_turn: int, inherited: int) -> None:
        """Enter the replies of a stretch whose turns from `first_turn` on are now at the end of the history."""
        turns = request.history.turns
        starts = [turn.start for turn in turns]
        latest = max(self._turns - 1, 0)
        for recorded in log.replies:
            reply = recorded if recorded.model else replace(recorded, model=log.model)
            turn = reply.turn_among(starts)
            if turn is not None and turn >= first_turn:
                latest = self._turns + turn - first_turn
                if self.replies.setdefault(latest, reply) is reply:
                    continue
            if not reply.copied and latest >= inherited - 1:
                self.other_replies[max(latest, inherited)].append(reply)
        if first_turn < len(turns):
            self._turns += len(turns) - first_turn
            self._ends_with_reply = not (turns[-1].outputs or turns[-1].user_texts)


def _would_sign(log: Log) -> bool:
    """Whether a log is replayed as another model that binds its thinking. Those models think by default."""
    family = family_of(log.priced_as)
    if family is UNKNOWN or not family.binds or not log.replies:
        return False
    return all(family_of(reply.model) != family for reply in log.replies)


def _without_breakpoints(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_breakpoints(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: item for key, item in value.items() if key != "cache_control"}
    if "content" in copy:
        copy["content"] = _without_breakpoints(copy["content"])
    return copy

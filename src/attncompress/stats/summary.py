"""Tallies added up by day and by session, for `stats`, the page, the closing line and the status line."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from attncompress.cuts.reasons import Reason
from attncompress.display.words import plural
from attncompress.stats.causes import CAUSES, count_of
from attncompress.stats.counts import SHADOW, Counts, sum_of
from attncompress.stats.names import figures_in, is_named, shadow_of, without_namespace
from attncompress.stats.trial import is_of_trial
from attncompress.store.base import DAY, TALLY_DETAIL_SECONDS, Store, Tally

DETAIL_DAYS = TALLY_DETAIL_SECONDS // DAY
AGEING = f"Sessions are listed for {DETAIL_DAYS} days. After that they count only in their days' sums."
BASIS = (
    "Saved is a share of the whole bill at list prices, net of edits, recalls, the rereads that we caused "
    "and our tool's definition. On a subscription, dollars stand for quota."
)
IN_SHADOW = "In shadow, requests go unchanged and no agent recalls. The figures say what cuts would have saved."
UNLISTED = f"In no session, or over {DETAIL_DAYS} days old"
"""The label of the row that makes the sessions add up to the total."""

_MCP_SERVER = re.compile(r"mcp__(.+?)(?:__|\.)")
_LABEL_KINDS = ("at:", "client:", "project:", "model:", "session:")


class Cost(NamedTuple):
    """A row in a list of avoidable costs."""

    name: str
    usd: float
    """0 if the model has no listed price."""
    remark: str


class Conversation(NamedTuple):
    """One history within a session: the user's own, a subagent's, or the one that follows a compaction."""

    id: str
    is_subagent: bool


@dataclass
class Names:
    """The names in some tallies, each with its count."""

    by_kind: dict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))

    def add(self, tally: Tally) -> None:
        for key, value in tally.counts.items():
            if is_named(key):
                kind, _, name = key.partition(":")
                self.by_kind[kind][name] += value

    def commonest(self, kind: str) -> str:
        counts = self.by_kind[kind]
        return max(counts, key=counts.__getitem__, default="")


@dataclass(kw_only=True)
class Session:
    """All that the tallies hold about one session."""

    id: str
    """The client's own id, or the conversation's if the client sends none."""
    counts: Counts = field(default_factory=Counts)
    names: Names = field(default_factory=Names)
    times: list[str] = field(default_factory=list)
    """Each day on which it ran, with the server's local time at which a run began, where that is known."""
    conversations: list[Conversation] = field(default_factory=list)
    """In the order in which they began."""

    def add(self, tally: Tally) -> None:
        """Add a tally. Those of earlier days must come first."""
        own = _names_in([tally])
        self.counts.add(figures_in(tally.counts))
        self.names.add(tally)
        self.times += [f"{tally.day} {time}" for time in own.by_kind["at"]] or [tally.day]
        # Each is `TIME KIND ID`.
        entries = [name.split() for name in sorted(own.by_kind["conversation"])]
        found = [Conversation(id, is_subagent=kind == "subagent") for _, kind, id in entries]
        if not found and (tally.conversation != self.id or not self.conversations):
            # An earlier release named none, and had one tally for each conversation.
            found = [Conversation(tally.conversation, is_subagent=False)]
        for conversation in found:
            if conversation not in self.conversations:
                self.conversations.append(conversation)

    def labels(self) -> dict[str, str]:
        """The start, the client, the project and the model. One that is not known is empty."""
        labels = {kind: self.names.commonest(kind) for kind in ("client", "project", "model")}
        return {"started": min(self.times), **labels}

    @property
    def title(self) -> str:
        return " · ".join(label for label in self.labels().values() if label)

    @property
    def last_began(self) -> float:
        """When it was last started or resumed, in seconds since the epoch. 0 if an earlier release counted it."""
        # Each name is `TIME`, or under `wrap` `TIME FOLDER`.
        return max((float(name.split()[0]) for name in self.names.by_kind["run"]), default=0)

    @property
    def folders(self) -> set[str]:
        """The `folder_key` of each folder in which it has run under `wrap`."""
        return {key for name in self.names.by_kind["run"] for key in name.split()[1:]}

    @property
    def tools_of_cuts(self) -> dict[str, str]:
        """For the id of each output that was ever cut, the name of the tool that gave it."""
        entries = (name.partition(" ") for name in self.names.by_kind["cut"])
        return {cut_id: tool for cut_id, _, tool in entries}

    @property
    def obstacles(self) -> list[tuple[Reason, int]]:
        """Why the user's own requests got no more cuts, each with its number of requests. The commonest is first."""
        counts = self.names.by_kind["obstacle"]
        known = [(Reason[name], round(count)) for name, count in counts.items() if name in Reason.__members__]
        return sorted(known, key=lambda entry: -entry[1])


class Summary:
    """Tallies added up: those of real requests, or with `shadow` those of requests in shadow. The latest come first."""

    def __init__(self, tallies: Iterable[Tally], *, shadow: bool = False) -> None:
        self.shadow = shadow
        parts = (_part_of(tally, shadow=shadow) for tally in tallies)
        chosen = sorted((part for part in parts if part), key=lambda tally: tally.day)
        self._names = _names_in(chosen)
        self.total = sum_of(figures_in(tally.counts) for tally in chosen)
        self.unlisted = Counts()
        """What belongs to no session, or to one that is no longer listed."""
        days: dict[str, Counts] = defaultdict(Counts)
        sessions: dict[str, Session] = {}
        for tally in chosen:
            days[tally.day].add(figures_in(tally.counts))
            session_id = session_of(tally)
            if session_id:
                sessions.setdefault(session_id, Session(id=session_id)).add(tally)
            else:
                self.unlisted.add(figures_in(tally.counts))
        self.days = dict(reversed(days.items()))
        latest_first = sorted(sessions.values(), key=lambda session: max(session.times), reverse=True)
        self.sessions = {session.id: session for session in latest_first}

    def of_session(self, session_id: str) -> Counts:
        """The counts of the session with this id. Empty if there is none."""
        session = self.sessions.get(session_id)
        return session.counts if session else Counts()

    def remainder(self, shown: Iterable[Session]) -> list[tuple[str, Counts]]:
        """The rows which, with these sessions, add up to the total."""
        shown_ids = {session.id for session in shown}
        others = [session.counts for session in self.sessions.values() if session.id not in shown_ids]
        rows = []
        if others:
            rows.append((plural(len(others), "other session"), sum_of(others)))
        if self.unlisted["requests"]:
            rows.append((UNLISTED, self.unlisted))
        return rows

    @property
    def misses(self) -> list[Cost]:
        """The cache misses by cause, the dearest first."""
        found = []
        for cause, meaning in CAUSES.items():
            count = round(self.total[count_of(cause)])
            if count:
                usd = self.total[f"{count_of(cause)}_usd"]
                found.append(Cost(name=cause, usd=usd, remark=f"{plural(count, 'request')}. {meaning}"))
        return sorted(found, key=lambda cost: -cost.usd)

    @property
    def unused_tools(self) -> list[Cost]:
        """The tools that were never called, the dearest first. An MCP server is one row if none of its tools was."""
        called = set(map(without_namespace, self._names.by_kind["called"]))
        by_server: dict[str, dict[str, float]] = defaultdict(dict)
        for name, usd in self._names.by_kind["defined"].items():
            server = _MCP_SERVER.match(name)
            by_server[server[1] if server else ""][name] = usd
        found = []
        for server_name, tools in by_server.items():
            unused = {name: usd for name, usd in tools.items() if without_namespace(name) not in called}
            if server_name and unused == tools:
                remark = f"MCP server with {plural(len(tools), 'tool')}"
                found.append(Cost(name=server_name, usd=sum(tools.values()), remark=remark))
            else:
                found += [Cost(name=name, usd=usd, remark="") for name, usd in unused.items()]
        return sorted(found, key=lambda cost: (-cost.usd, cost.name))

    def as_json(self) -> dict[str, Any]:
        return {
            "total": self.total.with_saving(),
            "days": {day: counts.with_saving() for day, counts in self.days.items()},
            "conversations": {id: session.counts.with_saving() for id, session in self.sessions.items()},
            "unlisted": self.unlisted.with_saving(),
            "names": {id: {**session.labels(), "session": id} for id, session in self.sessions.items()},
            "cache_misses": {cost.name: cost.usd for cost in self.misses},
            "unused_tools": {cost.name: cost.usd for cost in self.unused_tools},
        }


def tallies_of(store: Store, owner: str) -> list[Tally]:
    """One owner's tallies, of real requests and of those in shadow."""
    return store.tallies(owner) + store.tallies(shadow_of(owner))


def session_of(tally: Tally) -> str:
    """The id of a tally's session, or "". An earlier release kept it among the names of a conversation's tally."""
    named_ids = (key.removeprefix("session:") for key in tally.counts if key.startswith("session:"))
    return next(named_ids, tally.conversation)


def _part_of(tally: Tally, *, shadow: bool) -> Tally | None:
    """The part of a tally that is of requests in shadow, or of real ones. None if it has no such part."""
    if is_of_trial(tally):
        return None
    counts = Counts(tally.counts)
    if not counts["shadow_requests"]:
        return None if shadow else tally
    if counts["shadow_requests"] >= counts["requests"]:
        return tally if shadow else None
    # An earlier release added both kinds up. It kept the requests and the bills apart; the rest counts as real.
    in_shadow = {key: value for key, value in counts.items() if key.startswith(SHADOW)}
    if shadow:
        labels = {key: value for key, value in counts.items() if key.startswith(_LABEL_KINDS)}
        return replace(tally, counts={**labels, **in_shadow, "requests": counts["shadow_requests"]})
    real = {key: value for key, value in counts.items() if key not in in_shadow}
    return replace(tally, counts={**real, "requests": counts["requests"] - counts["shadow_requests"]})


def _names_in(tallies: Iterable[Tally]) -> Names:
    names = Names()
    for tally in tallies:
        names.add(tally)
    return names

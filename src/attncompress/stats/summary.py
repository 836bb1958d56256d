"""Tallies added up, for `stats` and the page."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from attncompress.display.words import plural
from attncompress.stats.causes import CAUSES, count_of
from attncompress.stats.counts import Counts
from attncompress.stats.names import Names
from attncompress.store.base import DAY, TALLY_DETAIL_SECONDS, Tally

DETAIL_DAYS = TALLY_DETAIL_SECONDS // DAY
AGEING = f"Sessions are listed for {DETAIL_DAYS} days. After that they count only in their days' sums."
BASIS = (
    "Saved is a share of the whole bill at list prices, net of edits, recalls and our tool's definition. "
    "On a subscription, dollars stand for quota."
)

_SERVER = re.compile(r"mcp__(.+?)(?:__|\.)")


class Cost(NamedTuple):
    name: str
    usd: float
    remark: str


class Summary:
    """The latest come first."""

    def __init__(self, tallies: Iterable[Tally]) -> None:
        self.total = Counts()
        self.days: dict[str, Counts] = defaultdict(Counts)
        self.conversations: dict[str, Counts] = defaultdict(Counts)
        self.names: dict[str, Names] = {}
        self._named: dict[str, Counts] = defaultdict(Counts)
        for tally in sorted(tallies, key=lambda t: (t.day, _of_kind(t, "at"), t.counts.get("raw_tokens", 0)))[::-1]:
            plain = {name: value for name, value in tally.counts.items() if ":" not in name}
            for key in tally.counts.keys() - plain.keys():
                kind, _, name = key.partition(":")
                self._named[kind][name] += tally.counts[key]
            self.total.add(plain)
            self.days[tally.day].add(plain)
            if tally.conversation:
                self.conversations[tally.conversation].add(plain)
                started = " ".join([tally.day, *sorted(_of_kind(tally, "at"))[:1]])
                names = ("".join(_of_kind(tally, kind)[:1]) for kind in ("client", "project", "model", "session"))
                self.names[tally.conversation] = Names(started, *names)

    def of_session(self, session: str) -> Counts:
        """By the id that the client sends in its session header."""
        counts = Counts()
        for conversation in (one for one, names in self.names.items() if names.session == session):
            counts.add(self.conversations[conversation])
        return counts

    @property
    def tools_of_cuts(self) -> dict[str, str]:
        return {cut_id: tool for cut_id, _, tool in (name.partition(" ") for name in self._named["cut"])}

    @property
    def misses(self) -> list[Cost]:
        found = (
            Cost(cause, self.total[f"{count_of(cause)}_usd"], f"{plural(round(count), 'request')}. {meaning}")
            for cause, meaning in CAUSES.items()
            if (count := self.total[count_of(cause)])
        )
        return sorted(found, key=lambda cost: -cost.usd)

    @property
    def unused_tools(self) -> list[Cost]:
        """An MCP server is one entry if none of its tools was called."""
        called = {name.rpartition(".")[2] for name in self._named["called"]}
        groups: dict[str, dict[str, float]] = defaultdict(dict)
        for name, usd in self._named["defined"].items():
            groups[server[1] if (server := _SERVER.match(name)) else ""][name] = usd
        found = []
        for group, tools in groups.items():
            unused = {name: usd for name, usd in tools.items() if name.rpartition(".")[2] not in called}
            if group and unused == tools:
                found.append(Cost(group, sum(tools.values()), f"MCP server with {plural(len(tools), 'tool')}"))
            else:
                found += (Cost(name, usd, "") for name, usd in unused.items())
        return sorted(found, key=lambda cost: (-cost.usd, cost.name))

    def as_json(self) -> dict[str, Any]:
        return {
            "total": self.total.with_saving(),
            "days": {day: counts.with_saving() for day, counts in self.days.items()},
            "conversations": {name: counts.with_saving() for name, counts in self.conversations.items()},
            "names": {conversation: vars(names) for conversation, names in self.names.items()},
            "cache_misses": {cost.name: cost.usd for cost in self.misses},
            "unused_tools": {cost.name: cost.usd for cost in self.unused_tools},
        }


def _of_kind(tally: Tally, kind: str) -> list[str]:
    """The commonest first."""
    keys = sorted((key for key in tally.counts if key.startswith(f"{kind}:")), key=lambda key: -tally.counts[key])
    return [key.partition(":")[2] for key in keys]

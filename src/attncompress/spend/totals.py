"""Add up the logs, one conversation at a time. Only sums and a key for each request are kept."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from attncompress.history.recalls import is_recall_tool
from attncompress.logs import Log, Reply
from attncompress.logs.extras import Name
from attncompress.spend.context import OTHER_REQUESTS, Amounts, add
from attncompress.spend.reading import ChargedLog
from attncompress.spend.rules import RULES, Rule
from attncompress.spend.savings import cost_of_extras
from attncompress.spend.selection import Selection
from attncompress.spend.split import Charge

UNKNOWN = "unknown"
"""Stands for a day, project, model or client that a log does not name."""

_LATEST_TIME = datetime(9999, 1, 1).timestamp()


@dataclass(kw_only=True)
class Sum:
    """The dollars and tokens of some requests."""

    usd: float = 0
    requests: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def add(self, reply: Reply, usd: float) -> None:
        self.usd += usd
        self.requests += 1
        self.input += reply.input
        self.cache_read += reply.cache_read
        self.cache_write += reply.cache_write_5m + reply.cache_write_1h
        self.output += reply.output


@dataclass(frozen=True)
class Conversation:
    """A history that can be replayed: a subagent's, or a session's own between two compactions."""

    file: Path
    index: int
    """Its place among the file's conversations."""
    start: int
    """The position of its first reply that was counted."""
    usd: float
    """What the counted replies in its history cost."""
    requests: int


@dataclass(kw_only=True)
class Session:
    """All that a client logged under one id, subagents and compactions included."""

    client: str
    project: str
    file: Path
    """The file that holds its earliest request, which is the main conversation's."""
    subagents: set[str] = field(default_factory=set)
    compactions: int = 0
    first_time: float | None = None
    """The time of its earliest request, counted or not, in seconds since the epoch."""
    sum: Sum = field(default_factory=Sum)
    usd_by_model: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    conversations: list[Conversation] = field(default_factory=list)
    is_compressed: bool = False
    """Whether it is known to have gone through attncompress."""


@dataclass(kw_only=True)
class ClientTotals:
    """The sums that one client's advice is made from."""

    parts: Amounts = field(default_factory=dict)
    savings: dict[Rule, float] = field(default_factory=lambda: defaultdict(float))
    usd_by_extra: dict[Name, float] = field(default_factory=lambda: defaultdict(float))
    last_day_by_extra: dict[Name, str] = field(default_factory=dict)
    """The last day on which a request carried each extra. Empty text if the logs have no dates."""
    used: set[Name] = field(default_factory=set)
    """What was used in any log that was read, selected or not: a setting holds for the other projects too."""


class SpendTotals:
    """The sums over all the selected requests in the files that were read."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.total = Sum()
        self.parts: Amounts = {}
        self.by: dict[str, dict[str, Sum]] = {kind: defaultdict(Sum) for kind in ("day", "project", "model", "client")}
        self.clients: dict[str, ClientTotals] = defaultdict(ClientTotals)
        self.unpriced_models: set[str] = set()
        self.copied_requests = 0
        self.conversations_without_usage = 0
        self._sessions: dict[str, Session] = {}
        self._seen_requests: set[int] = set()

    @property
    def sessions(self) -> dict[str, Session]:
        """The sessions with a selected request, by the client's id or else by their file."""
        return {key: session for key, session in self._sessions.items() if session.sum.requests}

    def replayable(self) -> list[Conversation]:
        """The conversations whose bill compression could still lower."""
        uncompressed = (session for session in self.sessions.values() if not session.is_compressed)
        return [conversation for session in uncompressed for conversation in session.conversations]

    def add(self, file: Path, logs: Sequence[ChargedLog]) -> None:
        """Count a file's requests. Add the oldest file first, so that an original comes before its copies."""
        for index, charged in enumerate(logs):
            self._add_conversation(charged, file=file, index=index)

    def _add_conversation(self, charged: ChargedLog, *, file: Path, index: int) -> None:
        log = charged.log
        client = log.client or UNKNOWN
        project = log.project or UNKNOWN
        self.clients[client].used.update(log.extras_used, (Name("tool", name) for name in charged.called_tools))
        is_original = self._mark_seen(log.replies)
        key = log.session or str(file)
        if not (self.selection.has_session(key) and self.selection.has_project(project)):
            return
        if not log.replies:
            self.conversations_without_usage += 1
            return

        session = self._sessions.setdefault(key, Session(client=client, project=project, file=file))
        originals = [reply for reply, original in zip(log.replies, is_original, strict=True) if original]
        self.copied_requests += len(log.replies) - len(originals)
        first_time = min((reply.time for reply in originals if reply.time), default=None)
        if first_time and (session.first_time is None or first_time < session.first_time):
            session.first_time = first_time
            session.file = file
            session.project = project
        tools = charged.called_tools | {extra.name.name for extra in log.extras if extra.name.kind == "tool"}
        if any(is_recall_tool(tool, "") for tool in tools):
            session.is_compressed = True

        if not any(self.selection.has_time(reply.time) for reply in originals):
            return
        counted = [
            charge
            for charge, original in zip(charged.charges, is_original, strict=True)
            if original and self.selection.has_time(charge.reply.time)
        ]
        for charge in counted:
            self._add_request(charge, session=session, client=client, project=project)
        if log.subagent is not None:
            session.subagents.add(log.subagent or f"{file} {index}")
        if log.compaction:
            session.compactions += 1
        self._add_advice_sums(log, counted, client=client)
        in_history = [charge for charge in counted if OTHER_REQUESTS not in charge.parts]
        usd = sum(charge.rates.total(charge.reply) for charge in in_history)
        if usd:
            start = in_history[0].reply.position or 0
            conversation = Conversation(file=file, index=index, start=start, usd=usd, requests=len(in_history))
            session.conversations.append(conversation)

    def _mark_seen(self, replies: Sequence[Reply]) -> list[bool]:
        """Remember these replies. Returns for each whether it is an original: forks and resumes hold copies."""
        is_original = []
        key = None
        for reply in replies:
            if reply.id:
                # Some providers only number their ids, so the size must match too.
                key = hash((reply.id, reply.context))
            else:
                # A copy may have new times, so a reply with no id goes by the one before it.
                key = hash((key or reply.time, reply.context, reply.output))
            is_identifiable = bool(reply.id or reply.time)
            is_copy = reply.copied or (is_identifiable and key in self._seen_requests)
            if not is_copy:
                self._seen_requests.add(key)
            is_original.append(not is_copy)
        return is_original

    def _add_request(self, charge: Charge, *, session: Session, client: str, project: str) -> None:
        reply = charge.reply
        usd = charge.rates.total(reply)
        model = reply.model or UNKNOWN
        self.total.add(reply, usd)
        self.by["day"][_local_day(reply.time) or UNKNOWN].add(reply, usd)
        self.by["project"][project].add(reply, usd)
        self.by["model"][model].add(reply, usd)
        self.by["client"][client].add(reply, usd)
        session.sum.add(reply, usd)
        session.usd_by_model[model] += usd
        add(self.parts, charge.parts)
        add(self.clients[client].parts, charge.parts)
        if not charge.rates.input:
            self.unpriced_models.add(model)

    def _add_advice_sums(self, log: Log, counted: Sequence[Charge], *, client: str) -> None:
        totals = self.clients[client]
        for rule in RULES:
            if rule.setting_for(client):
                totals.savings[rule] += rule.saving(counted)
        day = _local_day(counted[-1].reply.time)
        for name, usd in cost_of_extras(log.extras, counted).items():
            totals.usd_by_extra[name] += usd
            totals.last_day_by_extra[name] = max(day, totals.last_day_by_extra.get(name, ""))


def local_minute(time: float | None) -> str | None:
    """Seconds since the epoch as local `YYYY-MM-DD HH:MM`. None if there is no such time."""
    if not time or not 0 < time < _LATEST_TIME:
        return None
    return datetime.fromtimestamp(time).isoformat(" ", "minutes")


def _local_day(time: float | None) -> str:
    return (local_minute(time) or "").partition(" ")[0]

"""Add up the logs, one conversation at a time. Only sums and a key for each request are kept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from attncompress.logs import Log, Reply, each_log
from attncompress.spend.advice import REMEDIES
from attncompress.spend.context import OTHER_REQUESTS, Amounts, add
from attncompress.spend.split import Charge, charges

UNKNOWN = "unknown"
_LATEST = datetime(9999, 1, 1).timestamp()


@dataclass
class Sum:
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


@dataclass
class Session:
    client: str
    project: str
    file: Path
    started: str | None = None
    models: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    sum: Sum = field(default_factory=Sum)


@dataclass(frozen=True)
class Conversation:
    """Enough to find it again."""

    file: Path
    index: int
    start: int
    """Position of its first reply that was counted."""
    usd: float
    """Of the replies in its history."""
    requests: int


class Ledger:
    def __init__(self, since: float | None = None) -> None:
        self.total, self.parts = Sum(), Amounts()
        self.by: dict[str, dict[str, Sum]] = {key: defaultdict(Sum) for key in ("day", "project", "model", "client")}
        self.sessions: dict[str, Session] = {}
        self.conversations: list[Conversation] = []
        self.savings: dict[tuple[int, str], float] = defaultdict(float)
        """By the remedy's index and the client."""
        self.unpriced: set[str] = set()
        self.left_out = Counter[str](copies=0, without_usage=0)
        self._since, self._seen = since, set[int]()

    def read(self, file: Path, skip: Callable[[str], None]) -> None:
        for index, (log, history) in enumerate(each_log(file, skip=skip)):
            if not log.replies:
                self.left_out["without_usage"] += 1
            elif own := list(self._own(charges(log, history.turns))):
                self._add(file, index, log, own)

    def _own(self, found: Iterator[Charge]) -> Iterator[Charge]:
        anchor: object = None
        for charge in found:
            reply = charge.reply
            # Some providers only number their ids, so the size must match too. A reply with no id goes by the one
            # before it, because a copy may have new times.
            anchor = (
                (reply.id, reply.context) if reply.id else hash((anchor or reply.time, reply.context, reply.output))
            )
            is_known = reply.id or reply.time
            if reply.copied or (is_known and hash(anchor) in self._seen):
                self.left_out["copies"] += 1
                continue
            self._seen.add(hash(anchor))
            if self._since is None or (reply.time or 0) >= self._since:
                yield charge

    def _add(self, file: Path, index: int, log: Log, own: list[Charge]) -> None:
        client, project = log.client or UNKNOWN, log.project or UNKNOWN
        session = self.sessions.setdefault(log.session or str(file), Session(client, project, file))
        for charge in own:
            reply, usd = charge.reply, charge.rates.total(charge.reply)
            model, time = reply.model or UNKNOWN, _local(reply.time)
            keys = {"day": time[:10] if time else UNKNOWN, "project": project, "model": model, "client": client}
            for sums in (self.total, session.sum, *(self.by[kind][key] for kind, key in keys.items())):
                sums.add(reply, usd)
            add(self.parts, charge.parts)
            session.models[model] += usd
            if time and time < (session.started or "9"):
                session.started, session.file, session.project = time, file, project
            if not charge.rates.input:
                self.unpriced.add(model)
        for number, remedy in enumerate(REMEDIES):
            if client in remedy.settings:
                self.savings[number, client] += remedy.saving(own)
        live = [charge for charge in own if OTHER_REQUESTS not in charge.parts]
        if usd := sum(charge.rates.total(charge.reply) for charge in live):
            self.conversations.append(Conversation(file, index, live[0].reply.position or 0, usd, len(live)))


def _local(time: float | None) -> str | None:
    return datetime.fromtimestamp(time).isoformat(" ", "minutes") if time and 0 < time < _LATEST else None

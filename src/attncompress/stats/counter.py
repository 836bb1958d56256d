"""Count each request once it is over. The proxy and the adapters both count through this."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache

from attncompress.billing.prices import Usage
from attncompress.compressor import Compressor
from attncompress.errors import StoreError
from attncompress.result import Result
from attncompress.stats.arms import OUTSIDE, Place
from attncompress.stats.bill import Bill, earlier_notes_key, notes_key, passed_through
from attncompress.stats.counts import Counts
from attncompress.stats.edits import Changes
from attncompress.stats.names import client_in, figures_in, folder_key, is_named, named, shadow_of
from attncompress.stats.outlook import Outlook, Run
from attncompress.stats.sessions import REMEMBERED_SESSIONS, Membership, SessionFinder
from attncompress.stats.signs import Signs
from attncompress.stats.trial import trial_counts, trial_of
from attncompress.store.base import Tally

RECENT_NOTES = 4096
MOST_WAITING = 64
"""The most requests that wait under one link for their sessions to be known."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """A request that is over, and what came back."""

    owner: str
    arrived: float
    """Seconds since the epoch."""
    result: Result | None
    """What was sent, or in shadow what would have been. None if the history went as it came."""
    model: str = ""
    """The model that the request names. It is needed only where there is no result."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The client's headers, which name it and its session."""
    is_answered: bool = True
    usage: Usage | None = None
    events: Mapping[str, float] = field(default_factory=dict)
    """What else has happened to it, by the names in `counts.MEANINGS`."""
    place: Place = OUTSIDE


@dataclass
class _LiveSession:
    """What this process remembers of a session."""

    conversations: set[str] = field(default_factory=set)
    outlook: Outlook = field(default_factory=Outlook)


class _Waiting(NamedTuple):
    """A request that is tallied under no session until a later one shows which session it began."""

    day: str
    arrived: float
    counts: Counts


class RequestCounter:
    """Counts either real requests or those in shadow, and adds them to the store's tallies on `save`.

    Safe to share between threads.
    """

    def __init__(
        self, compressor: Compressor, *, shadow: bool, client: str = "", project: str = "", folder: str = ""
    ) -> None:
        """`client` names a client whose headers do not. `project` and `folder` are those of `ProxyConfig`."""
        self._compressor = compressor
        self._shadow = shadow
        self._client = client
        self._project = project
        self._folder = folder
        self._lock = Lock()
        self._finder = SessionFinder()
        self._sessions: LRUCache[tuple[str, str], _LiveSession] = LRUCache(REMEMBERED_SESSIONS)
        self._waiting: LRUCache[tuple[str, str], list[_Waiting]] = LRUCache(REMEMBERED_SESSIONS)
        self._notes: LRUCache[tuple[str, str], Mapping[str, Any]] = LRUCache(RECENT_NOTES)
        """The notes of recent requests. The next request may have been decided before they were written."""
        self._totals = Counts()
        self._unlisted = Counts()
        self._unsaved: dict[tuple[str, str, str], Counts] = defaultdict(Counts)
        """By owner, day and session."""
        self._unsaved_trial: dict[tuple[str, str], Counts] = defaultdict(Counts)
        """By owner and day."""
        self._unsaved_replies: list[Callable[[], None]] = []
        self.outgrown: str | None = None
        """The latest main conversation, if its uncut history no longer fits the model's context window."""

    def count(self, exchange: Exchange) -> str:
        """Count a request, and hand its usage back to the compressor. Returns its session, or "" if it has none yet."""
        result = exchange.result
        with self._lock:
            counts, bill = self._counts_of(exchange)
            self._totals.add(figures_in(counts))
            if exchange.place.session:
                self._unsaved_trial[exchange.owner, date.today().isoformat()].add(trial_counts(exchange.place, counts))
            membership = self._finder.find(
                owner=exchange.owner, headers=exchange.headers, result=result, arrived=exchange.arrived
            )
            self._add_to_session(exchange, membership, counts)
            if result and bill and exchange.is_answered:
                self._hand_back(result, bill, has_usage=exchange.usage is not None)
                if membership.session and result.context.kind == "main":
                    session = self._sessions[exchange.owner, membership.session]
                    self._note_main_request(session, result, bill, counts)
        return membership.session

    def save(self) -> None:
        """Write what has been counted to the store. If that fails, those requests are missing from `stats`."""
        with self._lock:
            replies = self._unsaved_replies
            unsaved = {(trial_of(owner), day, ""): counts for (owner, day), counts in self._unsaved_trial.items()}
            for (owner, day, session), counts in self._unsaved.items():
                unsaved[shadow_of(owner) if self._shadow else owner, day, session] = counts
            self._unsaved_replies = []
            self._unsaved = defaultdict(Counts)
            self._unsaved_trial = defaultdict(Counts)
        for save_reply in replies:
            save_reply()
        try:
            for (holder, day, session), counts in unsaved.items():
                # A name is kept at 0 too: a tool costs no dollars on a model that has no listed price.
                kept = {key: value for key, value in counts.items() if value or is_named(key)}
                self._compressor.store.add_to_tally(holder, Tally(day=day, conversation=session, counts=kept))
        except StoreError as error:
            log.warning("some requests will be missing from `stats`: %s", error)

    def run(self) -> Run:
        """A copy of what has been counted so far."""
        with self._lock:
            outlooks = {session_id: session.outlook for (_, session_id), session in self._sessions.items()}
            return Run(totals=Counts(self._totals), unlisted=Counts(self._unlisted), outlooks=outlooks)

    def _counts_of(self, exchange: Exchange) -> tuple[Counts, Bill | None]:
        """A request's counts, and its bill if we could read its history."""
        counts = Counts(requests=1, shadow_requests=int(self._shadow), unanswered=int(not exchange.is_answered))
        counts["holdout_requests"] = int(bool(exchange.place.session))
        usage = exchange.usage
        if usage:
            billed = usage.with_iterations
            counts.update(
                input_tokens=billed.input,
                cache_read_tokens=billed.read or 0,
                cache_write_tokens=billed.written,
                output_tokens=billed.output,
            )
        counts.add(exchange.events)
        result = exchange.result
        if result is None:
            if usage:
                counts.add(passed_through(exchange.model, usage, self._compressor.settings, self._shadow))
            return counts, None

        signs = Signs(result.context)
        changes = Changes(result)
        bill = Bill(result, usage, earlier=self._earlier_notes(result), signs=signs, shadow=self._shadow)
        for more in (_compression_counts(result), signs.counts(), changes.counts()):
            counts.add(more)
        if exchange.is_answered:
            counts.add(bill.counts())
        if changes.are_an_edit:
            # The retry of an edit that got no answer is no edit itself, so the price is estimated now.
            counts.add(changes.as_edit(bill).as_counts())
        return counts, bill

    def _add_to_session(self, exchange: Exchange, membership: Membership, counts: Counts) -> None:
        owner = exchange.owner
        today = date.today().isoformat()
        if not membership.session:
            self._unsaved[owner, today, ""].add(counts)
            self._unlisted.add(figures_in(counts))
            if membership.link:
                waiting = self._waiting.setdefault((owner, membership.link), [])
                waiting.append(_Waiting(day=today, arrived=exchange.arrived, counts=counts))
                del waiting[:-MOST_WAITING]
            return

        tally = self._unsaved[owner, today, membership.session]
        tally.add(counts)
        began = exchange.arrived
        if self._waiting.get((owner, membership.link)):
            earlier = self._waiting[owner, membership.link].pop()
            self._move(earlier, owner=owner, session=membership.session)
            if earlier.day == today:
                began = earlier.arrived
        if (owner, membership.session) not in self._sessions:
            self._sessions[owner, membership.session] = _LiveSession()
            tally[named("at", f"{datetime.fromtimestamp(began):%H:%M}")] += 1
            tally[named("run", f"{began:.3f} {folder_key(self._folder)}".strip())] += 1
        session = self._sessions[owner, membership.session]
        tally.add(dict.fromkeys(self._names(exchange, session), 1))

    def _move(self, earlier: _Waiting, *, owner: str, session: str) -> None:
        """Move a request from the tally of no session to a session's. A tally can only be added to."""
        negated = Counts({key: -value for key, value in earlier.counts.items()})
        self._unsaved[owner, earlier.day, ""].add(negated)
        self._unlisted.add(figures_in(negated))
        self._unsaved[owner, earlier.day, session].add(earlier.counts)

    def _names(self, exchange: Exchange, session: _LiveSession) -> list[str]:
        """The keys of the names that a request adds to its session. None comes from a prompt or a call's arguments."""
        names = [("client", client_in(exchange.headers) or self._client), ("project", self._project)]
        result = exchange.result
        if result is None:
            names.append(("model", exchange.model))
        else:
            context = result.context
            if context.kind == "main":
                names.append(("model", context.model or ""))
            if context.kind == "main" and context.history.turns:
                names += [("obstacle", reason.name) for reason in result.decision.obstacles]
            is_new = result.conversation not in session.conversations
            if is_new and context.kind != "side" and context.history.turns:
                session.conversations.add(result.conversation)
                time = f"{datetime.fromtimestamp(exchange.arrived):%H:%M:%S.%f}"
                names.append(("conversation", f"{time} {context.kind} {result.conversation}"))
            for cut in result.cuts:
                if cut.slot not in context.inherited.cuts:
                    turn, index = cut.slot
                    names.append(("cut", f"{cut.id} {context.history.turns[turn].outputs[index].call.name}"))
        return [named(kind, name) for kind, name in names if name]

    def _hand_back(self, result: Result, bill: Bill, *, has_usage: bool) -> None:
        """Let the conversation's next request know this one's usage and notes."""
        self._notes[result.context.owner, notes_key(result)] = bill.notes
        if has_usage:
            record = partial(self._compressor.record_reply, result, bill.usage_as_cut, notes=bill.notes)
            record(in_store=False)
            self._unsaved_replies.append(record)

    def _earlier_notes(self, result: Result) -> Mapping[str, Any]:
        previous = result.context.previous
        stored = previous.notes if previous else {}
        return self._notes.get((result.context.owner, earlier_notes_key(result)), stored)

    def _note_main_request(self, session: _LiveSession, result: Result, bill: Bill, counts: Counts) -> None:
        if not result.request.history.turns:
            # A client's unmarked request for a title looks like a first request, and must not replace the outlook.
            if not session.outlook.at:
                session.outlook = _outlook_after(session.outlook, result, bill, counts)
            return
        session.outlook = _outlook_after(session.outlook, result, bill, counts)
        if bill.needs_cuts:
            self.outgrown = result.conversation
        elif result.conversation != self.outgrown:
            # The client has compacted its history, or begun another.
            self.outgrown = None


def _compression_counts(result: Result) -> Counts:
    stats = result.stats
    context = result.context
    counts = Counts(
        raw_tokens=stats.raw_tokens,
        sent_tokens=stats.sent_tokens,
        rewritten_tokens=stats.rewritten_tokens,
        edits=int(stats.edited),
        over_context=int(stats.over_context),
    )
    if context.settings.uses_model:
        counts.update(scored_tokens=stats.scored_tokens, unread_tokens=stats.unread_tokens)
    turns = context.history.turns
    if context.kind == "main" and context.seen_turns < len(turns):
        counts["new_tasks"] = int(turns[-1].ends_task)
    return counts


def _outlook_after(before: Outlook, result: Result, bill: Bill, counts: Counts) -> Outlook:
    """A session's outlook after one more request of its main conversation, whose own counts are `counts`."""
    unrepaid_usd = 0.0
    if result.stats.edited or before.unrepaid_usd:
        unrepaid_usd = max(before.unrepaid_usd - counts.saved_usd, 0)
    return Outlook(
        at=result.context.now,
        obstacles=result.decision.obstacles,
        unrepaid_usd=unrepaid_usd,
        usd_per_request=bill.usd_to_resend(bill.notes["spared"] or 0),
    )

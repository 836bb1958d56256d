"""Keep plans and originals in a store, and find the plan that a request continues."""

import json
import logging
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock

from cachetools import LRUCache

from attncompress.errors import StoreError, UnknownIdError
from attncompress.render import Cut
from attncompress.schedule.base import Decision
from attncompress.store.base import Record, Store
from attncompress.store.lineage import Lineage, Plan
from attncompress.text import digest, from_bytes, to_bytes

__all__ = ["Plan", "Plans"]

RECENT_CHARS = 64_000_000
RECENT_CONVERSATIONS = 4096

log = logging.getLogger(__name__)


class Plans:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The last plan of each live conversation, so that its cuts outlast a store that is down or deleted.
        self._recent: LRUCache[tuple[str, str], tuple[str, Plan]] = LRUCache(RECENT_CHARS, getsizeof=_weight)
        self._lock = Lock()

    def find(self, lineage: Lineage) -> Plan | None:
        """The plan of the previous request, or of this very request if it is a retry."""
        spines = lineage.spines[1:]
        if not spines:
            return None
        stored = self._outlines(lineage.owner, spines[-2:])
        chosen = lineage.choose(plan for plan, _ in stored)
        if not (chosen and lineage.directly_follows(chosen)):
            stored += self._outlines(lineage.owner, spines[:-2])
            chosen = lineage.choose([*(plan for plan, _ in stored), *self.remembered(lineage.owner, lineage.spines)])
        record = next((record for plan, record in stored if plan is chosen), None)
        plan = self._load(lineage.owner, record) if record else chosen
        return plan and lineage.aligned(plan)

    def find_despite_failure(self, lineage: Lineage) -> Plan | None:
        try:
            return self.find(lineage)
        except StoreError as error:
            log.warning("using the cuts that this process remembers: %s", error)
            plan = lineage.choose(self.remembered(lineage.owner, lineage.spines))
            return plan and lineage.aligned(plan)

    def save(self, lineage: Lineage, plan: Plan, *, overrule: bool = False) -> Plan:
        """Store the plan with its originals, and return the one that stands: another replica may have been first."""
        if not plan.turns:
            return plan
        record, blobs = _encode(lineage, plan)
        standing = self._store.save(lineage.owner, record, blobs, replace=overrule)
        if standing != record:
            plan = self._load(lineage.owner, standing)
        self._remember(lineage, plan)
        return plan

    def save_despite_failure(self, lineage: Lineage, plan: Plan, *, overrule: bool) -> Plan:
        """Only for a plan with no new cut, whose originals were stored when its cuts were made."""
        try:
            return self.save(lineage, plan, overrule=overrule)
        except StoreError as error:
            log.warning("this request is remembered by this process only: %s", error)
            self._remember(lineage, plan)
            return plan

    def original(self, owner: str, output_id: str) -> str:
        key = f"text:{output_id.strip()}"
        if not key.isascii() or (blob := self._store.blobs(owner, [key]).get(key)) is None:
            raise UnknownIdError(f"no stored output has the id {output_id!r}; it may have expired: run the tool again")
        with _reporting_damage():
            text = from_bytes(blob)
            if key != f"text:{digest(text)}":
                raise ValueError("an original does not match its id")
        return text

    def latest_cuts(self, owner: str, conversation: str) -> list[Cut]:
        record = self._store.latest(owner, conversation)
        return list(self._load(owner, record).decision.cuts.values()) if record else []

    def _outlines(self, owner: str, spines: Sequence[str]) -> list[tuple[Plan, Record]]:
        return [(_decode(record)[0], record) for record in self._store.records(owner, spines)] if spines else []

    def _load(self, owner: str, record: Record) -> Plan:
        plan, keys = _decode(record)
        blobs = self._store.blobs(owner, list(keys.values())) if keys else {}
        with _reporting_damage():
            cuts = {slot: _decode_cut(slot, key, blobs[key]) for slot, key in keys.items()}
        return replace(plan, decision=replace(plan.decision, cuts=cuts))

    def _remember(self, lineage: Lineage, plan: Plan) -> None:
        cuts = {slot: replace(cut, scores=()) for slot, cut in plan.decision.cuts.items()}
        old = plan.decision
        decision = Decision(cuts, old.memo, anchors=old.anchors, dropped_turns=old.dropped_turns, summary=old.summary)
        entry = (lineage.spines[-1], replace(plan, decision=decision))
        if _weight(entry) <= RECENT_CHARS:
            with self._lock:
                self._recent[lineage.owner, plan.conversation] = entry

    def remembered(self, owner: str, spines: Collection[str]) -> list[Plan]:
        """The plans on these spines that this process holds in memory."""
        wanted = set(spines)
        with self._lock:
            entries = list(self._recent.items())
        return [plan for (holder, _), (spine, plan) in entries if holder == owner and spine in wanted]


def _weight(entry: tuple[str, Plan]) -> int:
    return RECENT_CHARS // RECENT_CONVERSATIONS + sum(len(cut.text) for cut in entry[1].decision.cuts.values())


def _encode(lineage: Lineage, plan: Plan) -> tuple[Record, dict[str, bytes]]:
    decision = plan.decision
    blobs, cuts = {}, []
    for (turn, index), cut in sorted(decision.cuts.items()):
        key = _cut_key(cut)
        blobs[key] = json.dumps({"id": cut.id, "text": cut.text, "kept": cut.kept, "spans": cut.spans}).encode()
        blobs[f"text:{cut.id}"] = to_bytes(lineage.history.turns[turn].outputs[index].text)
        cuts.append([turn, index, key])
    body = {
        "exact": plan.exact,
        "policy": plan.policy,
        "output_ids": plan.output_ids,
        "sent_at": plan.sent_at,
        "cuts": cuts,
        "memo": decision.memo,
        "anchors": decision.anchors,
        "dropped_turns": decision.dropped_turns,
        "summary": decision.summary,
    }
    packed = zlib.compress(json.dumps(body).encode(), 1)
    return Record(lineage.spines[-1], digest(plan.exact, plan.policy), plan.conversation, packed), blobs


def _decode(record: Record) -> tuple[Plan, dict[tuple[int, int], str]]:
    """The plan without its cuts, and the keys of the blobs that hold them."""
    with _reporting_damage():
        body = json.loads(zlib.decompress(record.body))
        decision = Decision(
            memo=body["memo"],
            anchors=tuple(body["anchors"]),
            dropped_turns=body["dropped_turns"],
            summary=body["summary"],
        )
        plan = Plan(record.conversation, body["exact"], body["policy"], body["output_ids"], body["sent_at"], decision)
        return plan, {(turn, index): key for turn, index, key in body["cuts"]}


def _decode_cut(slot: tuple[int, int], key: str, blob: bytes) -> Cut:
    stored = json.loads(blob)
    kept, spans = (tuple(map(tuple, stored[name])) for name in ("kept", "spans"))
    cut = Cut(stored["id"], slot, stored["text"], kept, spans)
    if _cut_key(cut) != key:
        raise ValueError("a cut does not match its key")
    return cut


def _cut_key(cut: Cut) -> str:
    return f"cut:{digest(cut.id, cut.text)}"


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        raise StoreError(f"the store is damaged ({error}); `attncompress purge` empties it") from error

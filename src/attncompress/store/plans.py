"""Keep plans and originals in a store, and find the plan that a request continues."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock

from cachetools import LRUCache

from attncompress.cuts.decision import Decision
from attncompress.cuts.render import Cut
from attncompress.errors import StoreError, UnknownIdError
from attncompress.store.base import Store
from attncompress.store.encoding import Outline, checked, encode, record_of, reporting_damage
from attncompress.store.lineage import Lineage, turn_key
from attncompress.store.plan import Plan

RECENT_CHARS = 64_000_000
RECENT_CONVERSATIONS = 4096

log = logging.getLogger(__name__)


class Plans:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The last plan of each live conversation. It spares loading, and outlasts a store that is down or deleted.
        self._recent: LRUCache[tuple[str, str, str], Plan] = LRUCache(RECENT_CHARS, getsizeof=_weight)
        self._lock = Lock()

    def find(self, lineage: Lineage) -> Plan | None:
        """The plan that this request goes on from: of the request before it, of a sibling, or its own on a retry."""
        if not (spines := lineage.spines[1:]):
            return None
        found = self._stored(lineage.owner, spines[-2:])
        if not any(map(lineage.directly_follows, lineage.ranked(found))):
            found += self._stored(lineage.owner, spines[:-2])
            found += (replace(plan, is_stored=False) for plan in self.remembered(lineage.owner, spines))
        return self._choose_with_siblings(lineage, found) or self._find_before_compaction(lineage)

    def find_despite_failure(self, lineage: Lineage) -> Plan | None:
        try:
            return self.find(lineage)
        except StoreError as error:
            log.warning("using the cuts that this process remembers: %s", error)
            remembered = self.remembered(lineage.owner, lineage.spines)
            return self._choose_with_siblings(lineage, [replace(plan, is_stored=False) for plan in remembered])

    def save(self, lineage: Lineage, plan: Plan, previous: Plan | None, *, overrule: bool = False) -> Plan:
        """Store the plan with its originals, and return the one that stands: another replica may have been first."""
        if not plan.turns:
            return plan
        base = previous if previous and previous.is_stored and lineage.extends(previous) else None
        blobs = encode(plan, lineage.history, base)
        blobs[f"turn:{turn_key(lineage.history.turns[-1])}"] = plan.spine.encode()
        record = record_of(plan)
        standing = self._store.save(lineage.owner, record, blobs, replace=overrule)
        if standing != record:
            plan = self._choose(lineage, [Outline.of(standing)]) or plan
        elif base and not self._store.records(lineage.owner, [base.spine]):
            # The store was emptied a moment ago, and has only what was new.
            return self.save(lineage, plan, None, overrule=True)
        plan.is_stored = True
        self._remember(lineage.owner, plan, previous)
        return plan

    def save_despite_failure(self, lineage: Lineage, plan: Plan, previous: Plan | None, *, overrule: bool) -> Plan:
        """Only for a plan with no new cut, whose originals were stored when its cuts were made."""
        try:
            return self.save(lineage, plan, previous, overrule=overrule)
        except StoreError as error:
            log.warning("this request is remembered by this process only: %s", error)
            self._remember(lineage.owner, plan, previous)
            return plan

    def save_usage(self, owner: str, plan: Plan) -> None:
        """Unless a retry has taken the plan's place."""
        if any(found.stamp == plan.stamp and found.is_stored for found in self._stored(owner, [plan.spine])):
            self._store.save(owner, record_of(plan), {}, replace=True)

    def original(self, owner: str, output_id: str) -> str:
        """With its secrets masked."""
        key = f"text:{output_id.strip()}"
        if not key.isascii() or (blob := self._store.blobs(owner, [key]).get(key)) is None:
            raise UnknownIdError(f"no stored output has the id {output_id!r}; it is mistyped or has expired")
        with reporting_damage():
            return checked(key, blob)

    def latest_cuts(self, owner: str, conversation: str) -> list[Cut]:
        record = self._store.latest(owner, conversation)
        plan = Outline.of(record).load(partial(self._blobs, owner)) if record else None
        return list(plan.decision.cuts.values()) if plan else []

    def remembered(self, owner: str, spines: Collection[str]) -> list[Plan]:
        """The plans on these spines that this process holds in memory."""
        wanted = set(spines)
        with self._lock:
            return [self._recent[key] for key in list(self._recent) if key[0] == owner and key[1] in wanted]

    def _stored(self, owner: str, spines: Sequence[str]) -> list[Plan]:
        """Outlines, or in their place what we remember, if that is the same or is newer and could not be saved."""
        found: list[Plan] = []
        for record in self._store.records(owner, spines) if spines else ():
            outline = Outline.of(record)
            with self._lock:
                own = self._recent.get((owner, record.action_hash, record.key))
            usable = own and (own.stamp == outline.stamp or (not own.is_stored and own.sent_at >= outline.sent_at))
            found.append(own if own and usable else outline)
        return found

    def _choose_with_siblings(self, lineage: Lineage, candidates: Sequence[Plan]) -> Plan | None:
        """The latest sibling that made a change, since the provider has cached that. Otherwise the usual choice."""
        previous = self._choose(lineage, [plan for plan in candidates if not lineage.is_sibling_of(plan)])
        siblings = [plan for plan in candidates if lineage.is_sibling_of(plan)]
        if not siblings or (previous and lineage.is_retry_of(previous)):
            return previous
        before = previous.decision if previous else Decision()
        for candidate in lineage.ranked(siblings):
            sibling = self._choose(lineage, [candidate])
            if sibling and sibling.decision.first_change(before, lineage.history, sibling.turns) is not None:
                return sibling
        if previous is None:
            return None
        # The siblings have kept the cache alive.
        return replace(previous, sent_at=max(plan.sent_at for plan in (previous, *siblings)))

    def _choose(self, lineage: Lineage, candidates: Iterable[Plan]) -> Plan | None:
        seen: dict[str, bytes] = {}

        def fetch(keys: Sequence[str]) -> Mapping[str, bytes]:
            seen.update(self._blobs(lineage.owner, [key for key in keys if key not in seen]))
            return seen

        for candidate in lineage.ranked(candidates):
            is_exact = lineage.extends(candidate)
            if isinstance(candidate, Outline):
                if plan := candidate.load(fetch) if is_exact else candidate.load(fetch, lineage.fits):
                    return lineage.aligned(plan)
            elif is_exact or lineage.fits(candidate.output_ids):
                return candidate if is_exact else lineage.aligned(candidate)
        return None

    def _find_before_compaction(self, lineage: Lineage) -> Plan | None:
        """A compaction may keep the latest turns. They have to go as before, or their thinking is void."""
        turns = lineage.history.turns
        keys = {f"turn:{turn_key(turn)}": index for index, turn in enumerate(turns) if turn.outputs}
        # A lone turn may well open another conversation, and no thinking follows it.
        spines = self._blobs(lineage.owner, list(keys) if len(turns) > 1 else [])
        for key in sorted(spines, key=keys.__getitem__, reverse=True)[:1]:
            spine = spines[key].decode(errors="replace")
            for found in sorted(self._stored(lineage.owner, [spine]), key=lambda plan: -plan.sent_at):
                plan = found.load(partial(self._blobs, lineage.owner)) if isinstance(found, Outline) else found
                if plan and (kept := lineage.after_compaction(plan, keys[key])):
                    return kept
        return None

    def _blobs(self, owner: str, keys: Sequence[str]) -> Mapping[str, bytes]:
        return self._store.blobs(owner, keys) if keys else {}

    def _remember(self, owner: str, plan: Plan, previous: Plan | None) -> None:
        with self._lock:
            key = owner, plan.spine, plan.variant
            plan.is_shared = key in self._recent or (previous is not None and previous.exact == plan.exact)
            # After a side request, the conversation goes on from the plan before it.
            if previous and not previous.is_shared and (previous.is_held or not plan.is_held):
                self._recent.pop((owner, previous.spine, previous.variant), None)
            if _weight(plan) <= RECENT_CHARS:
                self._recent[key] = plan


def _weight(plan: Plan) -> int:
    cuts = plan.decision.cuts.values()
    return RECENT_CHARS // RECENT_CONVERSATIONS + sum(len(cut.text) + 32 * len(cut.scores) for cut in cuts)

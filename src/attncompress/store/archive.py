"""Keep sent requests and the originals of their cuts, and find the request that a new one continues."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock

from cachetools import LRUCache

from attncompress.cuts.decision import Decision
from attncompress.cuts.excerpt import Place, excerpt
from attncompress.cuts.folded_outputs import FoldedOutputs
from attncompress.errors import StoreError, UnknownIdError
from attncompress.store.base import Store
from attncompress.store.codec import (
    Unloaded,
    checked_text,
    decode_record,
    encode_blobs,
    encode_record,
    reporting_damage,
)
from attncompress.store.keys import ConversationKeys, after_compaction, aligned, turn_key
from attncompress.store.sent import Entry, Header

RECENT_CHARS = 64_000_000
RECENT_CONVERSATIONS = 4096

Candidate = Entry | Unloaded
Peers = Callable[[str, Collection[str]], Iterable[Entry]]
"""Asks other replicas for the entries that they remember, by owner and action hashes."""

log = logging.getLogger(__name__)


class Archive:
    """Gives meaning to a store's records and blobs. Safe to share between threads.

    The latest request of each live conversation is also held in memory. That spares loading it, and outlasts a store
    that is down or has been deleted.
    """

    def __init__(self, store: Store, peers: Peers | None = None) -> None:
        self._store = store
        self._peers = peers
        self._recent: LRUCache[tuple[str, str, str], Entry] = LRUCache(RECENT_CHARS, getsizeof=_weight)
        self._lock = Lock()

    def find(self, keys: ConversationKeys) -> Entry | None:
        """What this request goes on from: the request before it, a sibling that made a change, or itself on a retry."""
        hashes = keys.action_hashes[1:]
        if not hashes:
            return None
        candidates = self._stored(keys.owner, hashes[-2:])
        headers = (candidate.header for candidate in candidates)
        if not any(keys.may_continue(header) and keys.directly_follows(header) for header in headers):
            candidates += self._stored(keys.owner, hashes[:-2])
            candidates += self._remembered_anywhere(keys.owner, hashes)
        return self._choose_with_siblings(keys, candidates) or self._find_before_compaction(keys)

    def find_despite_failure(self, keys: ConversationKeys) -> Entry | None:
        """As `find`, but from memory alone if the store fails."""
        try:
            return self.find(keys)
        except StoreError as error:
            log.warning("using the cuts that this process remembers: %s", error)
            return self._choose_with_siblings(keys, self._remembered_anywhere(keys.owner, keys.action_hashes))

    def save(self, keys: ConversationKeys, entry: Entry, previous: Entry | None, *, overwrite: bool) -> Entry:
        """Store a request with its originals, and return the entry that stands.

        Unless `overwrite` is set, the first decision that is stored for a request is final. That may be another
        replica's.
        """
        request = entry.request
        if not request.turns:
            return entry
        base = previous if previous and previous.is_stored and keys.extends(previous.request) else None
        pages, blobs = encode_blobs(request, keys.history, base)
        blobs[f"turn:{turn_key(keys.history.turns[-1])}"] = request.action_hash.encode()
        entry = replace(entry, pages=pages, is_stored=True)
        record = encode_record(entry)
        standing = self._store.save(keys.owner, record, blobs, replace=overwrite)
        if standing != record:
            entry = self._choose(keys, [decode_record(standing)]) or entry
        elif base and not self._store.records(keys.owner, [base.request.action_hash]):
            # The store was emptied a moment ago, so it holds only what was new in this request.
            return self.save(keys, entry, None, overwrite=True)
        return self._remember(keys.owner, entry, previous)

    def save_despite_failure(
        self, keys: ConversationKeys, entry: Entry, previous: Entry | None, *, overwrite: bool
    ) -> Entry:
        """As `save`, but in memory alone if the store fails. No new cut in the entry may promise a recall."""
        try:
            return self.save(keys, entry, previous, overwrite=overwrite)
        except StoreError as error:
            log.warning("this request is remembered by this process only: %s", error)
            return self._remember(keys.owner, replace(entry, is_stored=False), previous)

    def update(self, owner: str, entry: Entry, *, in_store: bool) -> None:
        """Replace an entry with a fuller copy of itself, unless another decision has taken its place since."""
        key = _memory_key(owner, entry.request)
        with self._lock:
            known = self._recent.get(key)
            if known and known.revision == entry.revision:
                self._recent[key] = replace(known, request=entry.request)
        if not (in_store and entry.is_stored):
            return
        records = self._store.records(owner, [entry.request.action_hash])
        if any(decode_record(record).revision == entry.revision for record in records):
            self._store.save(owner, encode_record(entry), {}, replace=True)

    def expand(
        self, owner: str, id: str, start: Place | None, end: Place | None, /, *, pattern: str | None, paged: bool
    ) -> str:
        """Answer a recall: of a cut output, of a fold, or of one output in a fold, whose id is as in `FOLD.3`."""
        name, _, number = id.strip().partition(".")
        keys = [f"fold:{name}"] if number else [f"text:{name}", f"fold:{name}"]
        found = self._texts(owner, keys if name.isascii() else [])
        if f"text:{name}" in found:
            return excerpt(found[f"text:{name}"], start, end, pattern, paged)
        if not found:
            raise UnknownIdError(f"no stored output has the id {id!r}; it is mistyped or has expired")
        outputs = FoldedOutputs(name, found[f"fold:{name}"], partial(self.original, owner))
        if number:
            return excerpt(outputs.text(number), start, end, pattern, paged)
        return outputs.overview(start, end, pattern, paged)

    def original(self, owner: str, output_id: str) -> str:
        """The whole text of an output, with its secrets masked."""
        key = f"text:{output_id}"
        found = self._texts(owner, [key])
        if not found:
            raise UnknownIdError(f"no stored output has the id {output_id!r}; it is mistyped or has expired")
        return found[key]

    def latest_decision(self, owner: str, conversation: str) -> Decision:
        """That of a conversation's latest request, as it is stored: its folds have no notes."""
        record = self._store.latest(owner, conversation)
        entry = decode_record(record).load(partial(self._blobs, owner)) if record else None
        return entry.request.decision if entry else Decision()

    def remembered(self, owner: str, action_hashes: Collection[str]) -> list[Entry]:
        """The entries with these action hashes that this process holds in memory."""
        wanted = set(action_hashes)
        with self._lock:
            return [self._recent[key] for key in list(self._recent) if key[0] == owner and key[1] in wanted]

    def _remembered_anywhere(self, owner: str, action_hashes: Collection[str]) -> list[Candidate]:
        """The entries in this replica's memory and in the others'. The store may have lost their blobs."""
        entries = self.remembered(owner, action_hashes)
        if self._peers:
            entries += self._peers(owner, action_hashes)
        return [replace(entry, is_stored=False) for entry in entries]

    def _stored(self, owner: str, action_hashes: Sequence[str]) -> list[Candidate]:
        """The stored requests with these action hashes. Where memory has the same one or a newer, that is given."""
        if not action_hashes:
            return []
        candidates: list[Candidate] = []
        for record in self._store.records(owner, action_hashes):
            stored = decode_record(record)
            with self._lock:
                own = self._recent.get((owner, record.action_hash, record.key))
            if own and (own.revision == stored.revision or _is_newer_but_unsaved(own, stored)):
                candidates.append(own)
            else:
                candidates.append(stored)
        return candidates

    def _choose_with_siblings(self, keys: ConversationKeys, candidates: Sequence[Candidate]) -> Entry | None:
        """The latest sibling that made a change, since the provider has cached that. Otherwise the likeliest parent."""
        siblings = [candidate for candidate in candidates if keys.is_sibling_of(candidate.header)]
        parent = self._choose(keys, [candidate for candidate in candidates if not keys.is_sibling_of(candidate.header)])
        if not siblings or (parent and keys.is_retry_of(parent.request)):
            return parent
        before = (parent.request.decision if parent else Decision()).view(keys.history)
        for candidate in sorted(siblings, key=lambda one: one.header.sent_at, reverse=True):
            sibling = self._choose(keys, [candidate])
            if sibling is None:
                continue
            view = sibling.request.decision.view(keys.history)
            if view.first_change(before, sibling.request.turns) is not None:
                return sibling
        if parent is None:
            return None
        # The siblings have kept the parent's cache alive.
        last_used = max(candidate.header.sent_at for candidate in [parent, *siblings])
        return replace(parent, request=replace(parent.request, sent_at=last_used))

    def _choose(self, keys: ConversationKeys, candidates: Iterable[Candidate]) -> Entry | None:
        """The likeliest candidate whose outputs are this request's, loaded and aligned with its history."""
        fetched: dict[str, bytes] = {}

        def fetch(blob_keys: Sequence[str]) -> Mapping[str, bytes]:
            # Candidates share most of their pages.
            fetched.update(self._blobs(keys.owner, [key for key in blob_keys if key not in fetched]))
            return fetched

        usable = [candidate for candidate in candidates if keys.may_continue(candidate.header)]
        for candidate in sorted(usable, key=lambda one: keys.likelihood(one.header), reverse=True):
            is_unchanged = keys.extends(candidate.header)
            if isinstance(candidate, Unloaded):
                entry = candidate.load(fetch, accepts=None if is_unchanged else keys.has_outputs)
            elif is_unchanged:
                return candidate
            else:
                entry = candidate if keys.has_outputs(candidate.request.output_ids) else None
            if entry:
                return replace(entry, request=aligned(keys.history, entry.request))
        return None

    def _find_before_compaction(self, keys: ConversationKeys) -> Entry | None:
        """The request whose last turns a compaction has kept. They must go as before, or their thinking is invalid."""
        turns = keys.history.turns
        # A lone turn may well open another conversation, and no thinking follows it.
        if len(turns) < 2:
            return None
        positions = {f"turn:{turn_key(turn)}": index for index, turn in enumerate(turns) if turn.outputs}
        known = self._blobs(keys.owner, list(positions))
        if not known:
            return None
        newest = max(known, key=positions.__getitem__)
        candidates = self._stored(keys.owner, [known[newest].decode(errors="replace")])
        for candidate in sorted(candidates, key=lambda one: one.header.sent_at, reverse=True):
            entry = candidate.load(partial(self._blobs, keys.owner)) if isinstance(candidate, Unloaded) else candidate
            if entry and (kept := after_compaction(keys.history, entry.request, positions[newest])):
                return Entry(request=kept)
        return None

    def _texts(self, owner: str, keys: Sequence[str]) -> dict[str, str]:
        blobs = self._blobs(owner, keys)
        with reporting_damage():
            return {key: checked_text(key, blob) for key, blob in blobs.items()}

    def _blobs(self, owner: str, keys: Sequence[str]) -> Mapping[str, bytes]:
        return self._store.blobs(owner, keys) if keys else {}

    def _remember(self, owner: str, entry: Entry, previous: Entry | None) -> Entry:
        """Hold the entry in memory, in place of the previous one unless something else may go on from that."""
        key = _memory_key(owner, entry.request)
        with self._lock:
            is_repeat = previous is not None and previous.request.content_hash == entry.request.content_hash
            entry = replace(entry, is_shared=is_repeat or key in self._recent)
            if previous:
                # After a side request, the conversation goes on from the request before it.
                branches_off = entry.is_held and not previous.is_held
                if not (previous.is_shared or branches_off):
                    self._recent.pop(_memory_key(owner, previous.request), None)
            if _weight(entry) <= RECENT_CHARS:
                self._recent[key] = entry
        return entry


def _memory_key(owner: str, header: Header) -> tuple[str, str, str]:
    return owner, header.action_hash, header.record_key


def _is_newer_but_unsaved(own: Entry, stored: Unloaded) -> bool:
    return not own.is_stored and own.request.sent_at >= stored.header.sent_at


def _weight(entry: Entry) -> int:
    """About the characters of memory that an entry takes, and no less than one conversation's share."""
    cuts = entry.request.decision.cuts.values()
    sizes = (len(cut.text) + 32 * len(cut.scores) + 64 * len(cut.line_reasons) for cut in cuts)
    notes = (len(fold.note) for fold in entry.request.decision.folds)
    return RECENT_CHARS // RECENT_CONVERSATIONS + sum(sizes) + sum(notes)

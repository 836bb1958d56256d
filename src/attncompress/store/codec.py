"""Write a sent request as a record and blobs, and read it back.

The record holds the newest turns. Older ones are in *pages*, each a blob that is named after its content, so a request
writes only what differs from the one before it. The JSON keys are those of the first release, and never change.
"""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import (
    AskProviderToDrop,
    Breakpoint,
    Change,
    Cut,
    Decision,
    DropThinking,
    Fold,
    ReplaceTurns,
    Source,
    changed_slots,
)
from attncompress.cuts.folds import stored_texts
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import has_placeholders, originals, readable
from attncompress.errors import StoreError
from attncompress.history.text import digest, from_bytes, to_bytes
from attncompress.history.turns import History, Slot
from attncompress.store.base import Record
from attncompress.store.sent import Entry, Header, SentRequest

PAGE_TURNS = 16
LONGEST_MENDED = 1_000_000
"""An output with more characters is written only when its cut changes. Checking it would slow every request."""

Fetch = Callable[[Sequence[str]], Mapping[str, bytes]]
"""Gives those of the named blobs that exist."""
Json = dict[str, Any]


def encode_blobs(
    request: SentRequest, history: History, base: Entry | None
) -> tuple[tuple[str, ...], dict[str, bytes]]:
    """The keys of the request's pages, and the blobs that it needs beyond those of `base`, which is stored already."""
    cuts = request.decision.cuts
    changed = changed_slots(base.request.decision.cuts if base else {}, cuts)
    stale_pages = {turn // PAGE_TURNS for turn, _ in changed}
    pages = list(base.pages) if base else []
    blobs: dict[str, bytes] = {}
    for number in range(request.turns // PAGE_TURNS):
        if number in stale_pages or number >= len(pages):
            page = json.dumps(_page(request, number * PAGE_TURNS, (number + 1) * PAGE_TURNS))
            key = f"page:{digest(page)}"
            pages[number : number + 1] = [key]
            blobs[key] = page.encode()
    slots = [slot for slot in changed if slot in cuts]
    if cuts:
        # One more cut is written each time, in turn, so that damage to the store does not last.
        turn, index = list(cuts)[request.turns % len(cuts)]
        if len(history.turns[turn].outputs[index].text) <= LONGEST_MENDED:
            slots.append((turn, index))
    for turn, index in slots:
        cut = cuts[turn, index]
        blobs[_cut_key(cut)] = _encode_cut(cut)
        for text in originals(history.turns[turn].outputs[index]):
            if digest(text) == cut.id:
                blobs[f"text:{cut.id}"] = to_bytes(text)
                break
    stored_folds = {fold.id for fold in base.request.decision.folds} if base else set()
    for fold in request.decision.folds:
        if fold.id not in stored_folds:
            blobs |= {key: to_bytes(text) for key, text in stored_texts(fold, history).items()}
    return tuple(pages), blobs


def encode_record(entry: Entry) -> Record:
    request = entry.request
    usage = request.usage
    decision = request.decision
    dropped = decision.find(DropThinking) or DropThinking(until_turn=0, reason=Reason.UNKNOWN)
    replaced = decision.find(ReplaceTurns) or ReplaceTurns(until_turn=0)
    body = {
        "exact": request.content_hash,
        "stem": request.stem_hash,
        "policy": request.settings_hash,
        "sent_at": request.sent_at,
        "stamp": entry.revision,
        "cache_misses": request.cache_misses,
        "usage": usage and (usage.input, usage.read, usage.written, usage.output),
        "notes": request.notes,
        "pages": entry.pages,
        **_page(request, len(entry.pages) * PAGE_TURNS, request.turns),
        "memo": decision.state,
        "token_ratio": decision.token_ratio,
        "obstacles": [reason.name for reason in decision.obstacles],
        "anchors": decision.breakpoints,
        "folds": [_encode_fold(fold) for fold in decision.folds],
        "dropped_turns": replaced.until_turn,
        "summary": replaced.note,
        "thinking_from": dropped.until_turn,
        "thinking_reason": dropped.reason.name,
        "dropped_thinking": dropped.tokens,
        "provider_drops": decision.find(AskProviderToDrop) is not None,
    }
    packed = zlib.compress(json.dumps(body).encode(), level=1)
    return Record(request.action_hash, request.record_key, request.conversation, packed)


@dataclass(frozen=True, kw_only=True)
class Unloaded:
    """A stored request whose blobs have not been read. Its header is enough to choose among many."""

    header: Header
    revision: str
    body: Json

    def load(self, fetch: Fetch, accepts: Callable[[list[list[str]]], bool] | None = None) -> Entry | None:
        """The whole request, unless `accepts` rejects the ids of its outputs.

        Its cuts' placeholders are unfilled, and its folds have no notes.
        """
        body = self.body
        blobs = fetch(body["pages"])
        with reporting_damage():
            pages = [json.loads(checked_text(key, blobs[key])) for key in body["pages"]]
            pages.append(body)
            output_ids = [ids for page in pages for ids in page["output_ids"]]
            keys = {(turn, index): key for page in pages for turn, index, key in page["cuts"]}
            reasons = {key: name for page in pages for key, name in page.get("cut_reasons", {}).items()}
        if accepts and not accepts(output_ids):
            return None
        blobs = fetch(list(keys.values()))
        with reporting_damage():
            cuts = [_decode_cut(slot, key, blobs[key], _reason(reasons.get(key))) for slot, key in keys.items()]
            request = SentRequest(
                **{name: getattr(self.header, name) for name in Header.__dataclass_fields__},
                decision=_decode_decision(body, cuts),
                output_ids=output_ids,
                cache_misses=body["cache_misses"],
                usage=Usage(*body["usage"]) if body["usage"] else None,
                notes=body["notes"],
            )
        return Entry(request=request, revision=self.revision, pages=tuple(body["pages"]), is_stored=True)


def decode_record(record: Record) -> Unloaded:
    with reporting_damage():
        body = _upgraded(json.loads(zlib.decompress(record.body)))
        header = Header(
            conversation=record.conversation,
            action_hash=record.action_hash,
            content_hash=body["exact"],
            stem_hash=body["stem"],
            settings_hash=body["policy"],
            turns=len(body["pages"]) * PAGE_TURNS + len(body["output_ids"]),
            sent_at=body["sent_at"],
        )
    return Unloaded(header=header, revision=body["stamp"], body=body)


def checked_text(key: str, blob: bytes) -> str:
    """The text of a blob that is named after its content. Raises ValueError if the two do not match."""
    text = from_bytes(blob)
    if key.partition(":")[2] != digest(text):
        raise ValueError("a text does not match its id")
    return text


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turns any failure to decode stored data into a StoreError."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise StoreError(f"the store is damaged ({error}); `attncompress purge` empties it") from error


def _upgraded(body: Json) -> Json:
    """A record of any release, with a value for every key that later releases added."""
    state = body["memo"]
    of_auto = state.get("auto", {})
    added = {
        "pages": [],
        "stamp": "",
        "stem": "",
        "cache_misses": 0,
        "usage": None,
        "obstacles": [],
        "folds": [],
        "thinking_from": 0,
        "thinking_reason": None,
        "provider_drops": False,
        # These three were once a part of the method's state.
        "notes": state.get("bill", {}),
        "token_ratio": of_auto.get("real_tokens", 1.0) / of_auto.get("estimated_tokens", 1.0),
        "dropped_thinking": of_auto.get("dropped_thinking", 0.0),
    }
    return added | body


def _page(request: SentRequest, start: int, end: int) -> Json:
    """The ids of the outputs in these turns, and which of them are cut, and why."""
    entries = []
    reasons = {}
    for turn in range(start, end):
        for index in range(len(request.output_ids[turn])):
            if cut := request.decision.cuts.get((turn, index)):
                key = _cut_key(cut)
                entries.append([turn, index, key])
                reasons[key] = cut.reason.name
    return {"output_ids": request.output_ids[start:end], "cuts": entries, "cut_reasons": reasons}


def _decode_decision(body: Json, cuts: list[Cut]) -> Decision:
    changes: list[Change] = [*cuts, *(Breakpoint(turn=turn) for turn in body["anchors"])]
    changes += map(_decode_fold, body["folds"])
    if body["thinking_from"] or body["dropped_thinking"]:
        reason = _reason(body["thinking_reason"])
        changes.append(DropThinking(until_turn=body["thinking_from"], reason=reason, tokens=body["dropped_thinking"]))
    if body["dropped_turns"]:
        changes.append(ReplaceTurns(until_turn=body["dropped_turns"], note=body["summary"]))
    if body["provider_drops"]:
        changes.append(AskProviderToDrop())
    obstacles = list(map(_reason, body["obstacles"]))
    return Decision(changes, obstacles=obstacles, state=body["memo"], token_ratio=body["token_ratio"])


def _reason(name: str | None) -> Reason:
    return Reason.__members__.get(name or "", Reason.UNKNOWN)


def _encode_fold(fold: Fold) -> list[Any]:
    return [fold.id, fold.start, fold.end, fold.note_hash, fold.recall, fold.reason.name]


def _decode_fold(stored: list[Any]) -> Fold:
    id, start, end, note_hash, (kind, name), reason = stored
    return Fold(id=id, start=start, end=end, note="", note_hash=note_hash, recall=(kind, name), reason=_reason(reason))


def _encode_cut(cut: Cut) -> bytes:
    fields = {"id": cut.id, "text": cut.stored_text or cut.text, "kept": cut.kept, "spans": cut.spans}
    if cut.sources:
        fields["sources"] = cut.sources
    return json.dumps(fields).encode()


def _decode_cut(slot: Slot, key: str, blob: bytes, reason: Reason) -> Cut:
    stored = json.loads(blob)
    cut = Cut(
        id=stored["id"],
        slot=slot,
        text=readable(stored["text"]),
        kept=tuple(map(tuple, stored["kept"])),
        spans=tuple(map(tuple, stored["spans"])),
        sources=tuple(Source(*source) for source in stored.get("sources", ())),
        stored_text=stored["text"] if has_placeholders(stored["text"]) else None,
        reason=reason,
    )
    if _cut_key(cut) != key:
        raise ValueError("a cut does not match its key")
    return cut


def _cut_key(cut: Cut) -> str:
    sources = (f"{turns_back}:{id}" for turns_back, id in cut.sources)
    return f"cut:{digest(cut.id, cut.stored_text or cut.text, *sources)}"

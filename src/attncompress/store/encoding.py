"""A plan as a record and blobs.

The record holds the newest turns. Older ones are in pages, each a blob that is named after its content, so a request
writes only what differs from the one before it. A record of format 1 is one with no pages.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from typing import Any

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision
from attncompress.cuts.render import Cut, Source, changed_slots, has_blanks, originals, readable
from attncompress.errors import StoreError
from attncompress.history.text import digest, from_bytes, to_bytes
from attncompress.history.turns import History, Slot
from attncompress.store.base import Record
from attncompress.store.plan import Plan

PAGE_TURNS = 16
LONGEST_MENDED = 1_000_000
"""An output with more characters is written only when its cut changes. Checking it would slow every request."""

Fetch = Callable[[Sequence[str]], Mapping[str, bytes]]


def encode(plan: Plan, history: History, stored: Plan | None) -> dict[str, bytes]:
    """Set the plan's pages, and return the blobs that it needs beyond those of a plan that is stored already."""
    cuts, before = plan.decision.cuts, stored.decision.cuts if stored else {}
    changed = changed_slots(before, cuts)
    stale = {turn // PAGE_TURNS for turn, _ in changed}
    pages, blobs = list(stored.pages if stored else ()), {}
    for number in range(plan.turns // PAGE_TURNS):
        if number in stale or number >= len(pages):
            page = json.dumps(_turns(plan, number * PAGE_TURNS, (number + 1) * PAGE_TURNS))
            pages[number : number + 1] = [f"page:{digest(page)}"]
            blobs[pages[number]] = page.encode()
    plan.pages = tuple(pages)
    slots = [slot for slot in changed if slot in cuts]
    if cuts:
        # One more cut is written each time, in turn, so that damage does not last.
        turn, index = list(cuts)[plan.turns % len(cuts)]
        if len(history.turns[turn].outputs[index].text) <= LONGEST_MENDED:
            slots.append((turn, index))
    for turn, index in slots:
        cut, output = cuts[turn, index], history.turns[turn].outputs[index]
        fields = {"id": cut.id, "text": cut.template or cut.text, "kept": cut.kept, "spans": cut.spans}
        blobs[_cut_key(cut)] = json.dumps(fields | ({"sources": cut.sources} if cut.sources else {})).encode()
        blobs |= {f"text:{cut.id}": to_bytes(text) for text in originals(output) if digest(text) == cut.id}
    return blobs


def record_of(plan: Plan) -> Record:
    decision = plan.decision
    body = {
        "exact": plan.exact,
        "policy": plan.policy,
        "sent_at": plan.sent_at,
        "stamp": plan.stamp,
        "stem": plan.stem,
        "cache_misses": plan.cache_misses,
        "usage": plan.usage and astuple(plan.usage),
        "pages": plan.pages,
        **_turns(plan, len(plan.pages) * PAGE_TURNS, plan.turns),
        "memo": decision.memo,
        "anchors": decision.anchors,
        "dropped_turns": decision.dropped_turns,
        "summary": decision.summary,
        "thinking_from": decision.thinking_from,
    }
    return Record(plan.spine, plan.variant, plan.conversation, zlib.compress(json.dumps(body).encode(), 1))


@dataclass
class Outline(Plan):
    """A plan as far as its record tells: enough to choose among many, with no blob read."""

    newest: Any = None

    @classmethod
    def of(cls, record: Record) -> "Outline":
        with reporting_damage():
            body = json.loads(zlib.decompress(record.body))
            decision = Decision(
                memo=body["memo"],
                anchors=tuple(body["anchors"]),
                dropped_turns=body["dropped_turns"],
                summary=body["summary"],
                thinking_from=body.get("thinking_from", 0),
            )
            pages = tuple(body.get("pages", ()))
            return cls(
                *(record.conversation, record.action_hash, body["exact"], body["policy"]),
                turns=len(pages) * PAGE_TURNS + len(body["output_ids"]),
                sent_at=body["sent_at"],
                decision=decision,
                output_ids=[],
                cache_misses=body.get("cache_misses", 0),
                usage=Usage(*body["usage"]) if body.get("usage") else None,
                stamp=body.get("stamp", ""),
                stem=body.get("stem", ""),
                pages=pages,
                is_stored=True,
                newest={"output_ids": body["output_ids"], "cuts": body["cuts"]},
            )

    def load(self, fetch: Fetch, fits: Callable[[list[list[str]]], bool] = lambda _: True) -> Plan | None:
        """The whole plan, unless the ids of its outputs do not fit. Its cuts have their blanks still open."""
        blobs = fetch(self.pages)
        with reporting_damage():
            pages = [*(json.loads(checked(key, blobs[key])) for key in self.pages), self.newest]
            ids = [of_turn for page in pages for of_turn in page["output_ids"]]
            keys = {(turn, index): key for page in pages for turn, index, key in page["cuts"]}
        if not fits(ids):
            return None
        blobs = fetch(list(keys.values()))
        with reporting_damage():
            cuts = {slot: _decode_cut(slot, key, blobs[key]) for slot, key in keys.items()}
        fields = {name: value for name, value in vars(self).items() if name != "newest"}
        return replace(Plan(**fields), output_ids=ids, decision=replace(self.decision, cuts=cuts))


def checked(key: str, blob: bytes) -> str:
    """The text of a blob that is named after it."""
    text = from_bytes(blob)
    if key.partition(":")[2] != digest(text):
        raise ValueError("a text does not match its id")
    return text


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        raise StoreError(f"the store is damaged ({error}); `attncompress purge` empties it") from error


def _turns(plan: Plan, start: int, end: int) -> dict[str, Any]:
    ids, cuts = plan.output_ids, plan.decision.cuts
    slots: Iterable[Slot] = ((turn, index) for turn in range(start, end) for index in range(len(ids[turn])))
    return {"output_ids": ids[start:end], "cuts": [[*slot, _cut_key(cuts[slot])] for slot in slots if slot in cuts]}


def _decode_cut(slot: Slot, key: str, blob: bytes) -> Cut:
    stored = json.loads(blob)
    kept, spans = (tuple(map(tuple, stored[name])) for name in ("kept", "spans"))
    sources = tuple(Source(*source) for source in stored.get("sources", ()))
    template = stored["text"] if has_blanks(stored["text"]) else None
    cut = Cut(stored["id"], slot, readable(stored["text"]), kept, spans, sources=sources, template=template)
    if _cut_key(cut) != key:
        raise ValueError("a cut does not match its key")
    return cut


def _cut_key(cut: Cut) -> str:
    return f"cut:{digest(cut.id, cut.template or cut.text, *(f'{back}:{id}' for back, id in cut.sources))}"

"""Cuts that are made before an output is first sent, and so never disturb a cache or bound reasoning.

They are a pure function of the history, so they come out the same if the store is lost. Any change to what they keep
is a new VERSION: tests/auto/test_arrival.py holds its fingerprint. Conversations that the store knows are not affected.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from attncompress.cuts.render import COLOUR, Cut
from attncompress.history.turns import Call, History, Output, Slot
from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.like_lines import grouped, what_varied
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.noise import NOISE_FILTERS
from attncompress.methods.auto.noise.repeats import repeated
from attncompress.methods.auto.protection import is_recalled, may_cut
from attncompress.methods.base import Terms
from attncompress.settings import Settings

VERSION = 3

SMALL_LOG_TOKENS = 2000
"""An output up to this size keeps even its known noise: a cut would save little, and might hide an answer."""
OVERSIZED_TOKENS = 50_000
"""Clients stop an output well before this size, so it is far more than an agent reads."""
OVERSIZED_KEPT_TOKENS = 8000
LARGE_TOKENS = 3500
"""With `arrival="all"`, any output over this size is cut down to it, or to LARGE_SHARE of itself if that is more."""
LARGE_SHARE = 0.3
LONGEST_SUMMARY_CHARS = 2_000_000
"""Summarising a larger gap would hold up the request."""
LOOK_BACK = 80
"""Outputs that are searched for repeats."""

_POLLED = re.compile(r"""(?:session|shell|bash|task|process|job|cell)_?id["']?: ?["']?([\w-]+)""", re.IGNORECASE)
_HANDLE_CHARS = 400
"""A result gives the id of the process that it leaves running within this many characters of its start."""


def cut_on_arrival(
    history: History, outputs: Iterable[Output], cuts: Mapping[Slot, Cut], terms: Terms, settings: Settings
) -> dict[Slot, Cut]:
    """`cuts`, with those of these outputs made anew."""
    result = dict(cuts)
    for output in outputs:
        result.pop(output.slot, None)
        if not terms.recall or settings.arrival == "none" or not may_cut(output, settings.protect):
            continue
        if is_recalled(output, terms.recall):
            continue
        position = bisect_left(history.outputs, output.slot, key=lambda one: one.slot)
        earlier = history.outputs[max(position - LOOK_BACK, 0) : position]
        if cut := _cut(output, earlier, result, terms, settings):
            result[output.slot] = cut
    return result


def _cut(
    output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut], terms: Terms, settings: Settings
) -> Cut | None:
    lines = output.analysis(Lines)
    wants_all = _asked_again(output, earlier, cuts)
    is_log = output.tokens > SMALL_LOG_TOKENS and not _is_selected(output, earlier)
    noise = output.analysis(noise_in) if is_log and not wants_all else {}
    may_refer = terms.references and not wants_all and not output.secrets
    sources = repeated(output, earlier, cuts) if may_refer else {}
    dropped = {*noise, *sources}
    if output.tokens > OVERSIZED_TOKENS and (is_log or settings.arrival == "all"):
        dropped |= _middle(lines, dropped, OVERSIZED_KEPT_TOKENS)
    elif settings.arrival == "all" and not wants_all:
        dropped |= _middle(lines, dropped, max(LARGE_TOKENS, LARGE_SHARE * output.tokens))
    if not dropped and (wants_all or "\x1b" not in output.text):
        return None
    return cut_without(output, dropped, terms.recall, partial(_describe, output, noise), sources)


def _is_selected(output: Output, earlier: Sequence[Output]) -> bool:
    """Whether the agent filtered or computed this output, in its call or in the one whose process it polls."""
    calls = [output.call, *_polled_calls(output.call, earlier)]
    return any(call.purpose.selects or call.purpose.kind == "search" for call in calls)


def _polled_calls(call: Call, earlier: Sequence[Output]) -> list[Call]:
    """The earlier calls whose results gave the id of the process that this call asks about."""
    polled = _POLLED.search(" ".join(f"{key}: {value}" for key, value in call.arguments.items()))
    if not polled:
        return []
    handle = re.compile(rf"id\W{{1,3}}{re.escape(polled[1])}\b", re.IGNORECASE)
    return [output.call for output in earlier if handle.search(output.text, 0, _HANDLE_CHARS)]


def _describe(output: Output, noise: Mapping[int, str], gap: range) -> str:
    """The words of a gap's marker: what its lines were, and what varied among them."""
    lines = output.analysis(Lines)
    if all(n in noise for n in gap):
        kinds = dict.fromkeys(noise[n] for n in gap)
        return "; ".join(
            NOISE_FILTERS[kind].describe([lines.whole[n] for n in gap if noise[n] == kind]) for kind in kinds
        )
    start, end = lines.span(gap)
    if end - start > LONGEST_SUMMARY_CHARS:
        return "too many to summarise, and they may differ from those shown"
    if lines.definitions and _shows_a_file(lines):
        return ""
    rows = COLOUR.sub("", output.masked[start:end]).splitlines()
    groups = grouped(rows)
    # A summary tells nothing of prose or code, where few lines share a shape.
    return what_varied(groups) if 10 * len(groups) <= len(rows) else ""


def noise_in(output: Output) -> dict[int, str]:
    """The lines that are known to be noise, and of which kind."""
    if output.call.purpose.kind != "run" or _shows_a_file(lines := output.analysis(Lines)):
        return {}
    return {n: name for name, noise_filter in NOISE_FILTERS.items() for n in noise_filter.noise(lines)}


def _shows_a_file(lines: Lines) -> bool:
    """Whatever command printed it. Code and diffs may quote logs."""
    hunks = any(row.startswith("@@ -") for row in lines.rows)
    return hunks or 2 * lines.numbered > len(lines) or 20 * len(lines.definitions) > len(lines)


def _middle(lines: Lines, dropped: set[int], tokens: float) -> set[int]:
    """All but the opening, the definitions and the end, which share this room."""
    left = [n for n in range(len(lines)) if n not in dropped]
    if sum(map(lines.size, left)) <= 4 * tokens:
        return set()
    middle = set(left)
    for wanted, share in ((left, 0.5), (lines.definitions, 0.2), (left[::-1], 0.3)):
        chars_left = 4 * tokens * share
        for line in wanted:
            chars_left -= lines.size(line)
            if chars_left < 0:
                break
            middle.discard(line)
    return middle


def _asked_again(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> bool:
    """An agent that repeats a call wants to see it all, unless it has changed a file or is waiting for news."""
    runs = output.analysis(Lines).runs
    for before in reversed([one for one in earlier if one.turn < output.turn]):
        same_call, was_cut = before.call == output.call, before.slot in cuts
        if before.text == output.text and (same_call or was_cut):
            return True
        if same_call and was_cut and 2 * len(runs & before.analysis(Lines).runs) > len(runs):
            return True
        if before.call.purpose.writes:
            # After an edit that failed, it needs the exact text in front of it.
            failed = before.failed or bool(TROUBLE.search(before.text[:100]))
            return failed and before.turn >= output.turn - 2 and output.call.purpose.kind == "read"
    return False

"""Cuts that are made before an output is first sent, and so never disturb a cache or bound reasoning.

They are a pure function of the history, so they come out the same if the store is lost. Any change to what they keep
is a new VERSION: tests/auto/test_arrival.py holds its fingerprint. Conversations that the store knows are not affected.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from attncompress.cuts.decision import Cut, View
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import COLOUR
from attncompress.history.outcomes import HEADER_CHARS, polled_process
from attncompress.history.turns import Call, Output, Slot
from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.like_lines import grouped, what_varied
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.noise import NOISE_FILTERS
from attncompress.methods.auto.noise.repeats import repeated
from attncompress.methods.auto.protection import is_recalled, may_cut
from attncompress.methods.context import Context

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


def obstacle_on_arrival(context: Context) -> Reason | None:
    """Why no output of this request is cut on arrival, if that is so."""
    if context.settings.arrival == "none":
        return Reason.ARRIVAL_OFF
    if not context.recall:
        return Reason.RECALL_OFF if context.settings.recall == "none" else Reason.NO_RECALL
    return None


def cut_on_arrival(context: Context, outputs: Iterable[Output], view: View) -> dict[Slot, Cut]:
    """A copy of the view's cuts in which these outputs have their cuts on arrival, or none."""
    history = context.history
    result = dict(view.cuts)
    for output in outputs:
        result.pop(output.slot, None)
        if obstacle_on_arrival(context) or not may_cut(output, context.settings.protect):
            continue
        if is_recalled(output, context.recall):
            continue
        position = bisect_left(history.outputs, output.slot, key=lambda one: one.slot)
        earlier = history.outputs[max(position - LOOK_BACK, 0) : position]
        if cut := _cut(context, output, earlier, replace(view, cuts=result)):
            result[output.slot] = cut
    return result


def _cut(context: Context, output: Output, earlier: Sequence[Output], view: View) -> Cut | None:
    lines = output.analysis(Lines)
    wants_all = _asked_again(output, earlier, view.cuts)
    is_log = output.tokens > SMALL_LOG_TOKENS and not _is_selected(output, earlier)
    noise = output.analysis(noise_in) if is_log and not wants_all else {}
    may_refer = context.may_refer and not wants_all and not output.secrets
    # A reference says how many turns back its source is, which nobody could count across a fold.
    since_fold = max((fold.end for fold in view.folds if fold.end <= output.turn), default=0)
    sources = repeated(output, [one for one in earlier if one.turn >= since_fold], view) if may_refer else {}
    dropped = dict.fromkeys(sources, "an earlier output shows the same") | noise

    cuts_all_large = context.settings.arrival == "all"
    middle: set[int] = set()
    if output.tokens > OVERSIZED_TOKENS and (is_log or cuts_all_large):
        middle = _middle(lines, dropped, OVERSIZED_KEPT_TOKENS)
    elif cuts_all_large and not wants_all:
        middle = _middle(lines, dropped, max(LARGE_TOKENS, LARGE_SHARE * output.tokens))
    dropped |= dict.fromkeys(middle, "the middle of a very large output")

    if middle:
        reason = Reason.OVERSIZED
    elif noise:
        reason = Reason.NOISE
    elif sources:
        reason = Reason.REPEAT
    elif "\x1b" in output.text and not wants_all:
        reason = Reason.COLOUR
    else:
        return None
    describe = partial(_describe, output, noise)
    return cut_without(output, dropped, recall=context.recall, reason=reason, describe=describe, sources=sources)


def _is_selected(output: Output, earlier: Sequence[Output]) -> bool:
    """Whether the agent filtered or computed this output, in its call or in the one whose process it polls."""
    calls = [output.call, *_polled_calls(output.call, earlier)]
    return any(call.purpose.selects or call.purpose.kind == "search" for call in calls)


def _polled_calls(call: Call, earlier: Sequence[Output]) -> list[Call]:
    """The earlier calls whose results gave the id of the process that this call asks about."""
    polled = polled_process(call)
    if not polled:
        return []
    handle = re.compile(rf"id\W{{1,3}}{re.escape(polled)}\b", re.IGNORECASE)
    return [output.call for output in earlier if handle.search(output.text, 0, HEADER_CHARS)]


def _describe(output: Output, noise: Mapping[int, str], gap: range) -> str:
    """The words of a gap's marker: what its lines were, and what varied among them."""
    lines = output.analysis(Lines)
    if all(n in noise for n in gap):
        kinds = dict.fromkeys(noise[n] for n in gap)
        rows_by_kind = {kind: [lines.whole[n] for n in gap if noise[n] == kind] for kind in kinds}
        return "; ".join(NOISE_FILTERS[kind].describe(rows) for kind, rows in rows_by_kind.items())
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
    """Whether an output shows code or a diff, whatever command printed it. Those may quote logs."""
    hunks = any(row.startswith("@@ -") for row in lines.rows)
    return hunks or 2 * lines.numbered > len(lines) or 20 * len(lines.definitions) > len(lines)


def _middle(lines: Lines, dropped: Collection[int], tokens: float) -> set[int]:
    """The lines to drop so that an output keeps only this many tokens: of its opening, its definitions and its end."""
    left = [n for n in range(len(lines)) if n not in dropped]
    if sum(map(lines.size, left)) <= 4 * tokens:
        return set()
    middle = set(left)
    for wanted, share in ((left, 0.5), (lines.definitions, 0.2), (left[::-1], 0.3)):
        middle.difference_update(lines.within(wanted, 4 * tokens * share))
    return middle


def _asked_again(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> bool:
    """Whether the agent wants all of this output: it has repeated a call, with no write between, or its edit failed."""
    runs = output.analysis(Lines).runs
    for before in reversed([one for one in earlier if one.turn < output.turn]):
        same_call = before.call == output.call
        was_cut = before.slot in cuts
        if before.text == output.text and (same_call or was_cut):
            return True
        if same_call and was_cut and 2 * len(runs & before.analysis(Lines).runs) > len(runs):
            return True
        if before.call.purpose.writes:
            # After an edit that failed, it needs the exact text in front of it.
            failed = before.failed or bool(TROUBLE.search(before.text[:100]))
            return failed and before.turn >= output.turn - 2 and output.call.purpose.kind == "read"
    return False

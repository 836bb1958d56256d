"""One self-contained page that shows a run turn by turn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from attncompress.billing.money import Money
from attncompress.cuts.decision import Breakpoint, Change, Cut, changed_slots
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import GAP, NOTICE
from attncompress.display.render import POLICY, render
from attncompress.history.secrets import MASK, find_secrets, redacted
from attncompress.history.text import Span
from attncompress.history.turns import Call, Output, Slot
from attncompress.logs import Log, Reply
from attncompress.logs.whole_sessions import WholeSession
from attncompress.methods.auto.protection import why_never_cut
from attncompress.methods.base import can_cut
from attncompress.reading import Reader
from attncompress.replay.account import Outcome
from attncompress.replay.play import Replayed, replay
from attncompress.replay.run import Run
from attncompress.settings import Settings

SHADES = 10
LABEL_CHARS = 300
SAID_CHARS = 1500


@dataclass(kw_only=True)
class _Frame:
    """One request of the conversation that the page shows. Its fields are the keys that run.js reads."""

    tokens: tuple[int, int] = (0, 0)
    """The request's size as recorded, and with the method."""
    cost: tuple[Money, Money] = field(default=(Money(), Money()))
    """The same two bills, with all else that the session paid for before the next request, such as a subagent."""
    edited: bool = False
    edit: dict[str, Any] | None = None
    """An edit's `reason`, the `turn` from which it changed the history, and the `cost` of the cache that it lost."""
    unthought: int = 0
    """How many turns have lost their thinking so far."""
    dropped: int = 0
    """The turns before this one are not sent."""
    folds: list[tuple[int, int]] = field(default_factory=list)
    """For each fold, its first turn and the first turn after it."""
    whole: str = ""
    """Why no more was cut."""
    lookup: bool = False
    compacted: tuple[bool, bool] = (False, False)
    """Whether the client compacted just before this request: as recorded, and with the method."""


def run_page(
    recorded: WholeSession | Log,
    settings: Settings,
    reader: Reader | None = None,
    advance: Callable[[float], None] = lambda _: None,
    *,
    on_request: Callable[[Outcome], None] = lambda _: None,
) -> str:
    """Replay a session, and show its last main conversation. The bill is the whole session's.

    `advance` is told each share of the work that is done, and `on_request` each request's outcome.
    """
    session = WholeSession.of(recorded) if isinstance(recorded, Log) else recorded
    runs = [Run.of(*stretches) for stretches in session.conversations]
    shown = next((run for run in reversed(runs) if run.kind == "main"), runs[-1])
    requests = sum(len(run.history.turns) for run in runs)

    def replayed(run: Run) -> Iterator[Replayed]:
        for request in replay(run, settings, reader):
            on_request(request.outcome)
            advance(1 / requests)
            yield request

    frames, outputs = _frames_and_outputs(shown, replayed(shown), settings)
    for run in runs:
        if run is not shown:
            for _, outcome in replayed(run):
                frame = frames[_request_before(shown, run.replies.get(outcome.turn))]
                frame.cost = (frame.cost[0] + outcome.paid, frame.cost[1] + outcome.cost)
    is_priced = any(frame.cost[0].usd for frame in frames)
    data = {
        # Costs are in dollars, or else in input tokens.
        "dollarsPerToken": 1 if is_priced else None,
        "said": [redacted(turn.assistant_text)[:SAID_CHARS] for turn in shown.history.turns],
        "outputs": outputs,
        "frames": [_as_json(vars(frame), is_priced=is_priced) for frame in frames],
    }
    models = dict.fromkeys(run.model_at(turn) for run in runs for turn in range(len(run.history.turns)))
    priced_as = ", ".join(model or "an unknown model" for model in models or [shown.model])
    return render(
        "attncompress.pages",
        "run.html",
        name=redacted(session.first.name.replace("\\", "/").rpartition("/")[2].partition("#")[0]),
        about=f"Method {settings.method}, recall {settings.recall}, priced as {priced_as}",
        data=data,
        policy=f"{POLICY}; script-src 'unsafe-inline'",
    )


def _frames_and_outputs(
    run: Run, requests: Iterator[Replayed], settings: Settings
) -> tuple[list[_Frame], list[dict[str, Any]]]:
    """Frame t is of the request that holds t turns. The last turn's outputs were in no request, and are left out."""
    originals = {output.slot: output for output in run.history.outputs_in(0, len(run.history.turns) - 1)}
    outputs = {slot: _output(output, settings) for slot, output in originals.items()}
    frames = []
    earlier: dict[Slot, Cut] = {}
    for request in requests:
        start = request.outcome.compacted_at
        cuts = {(start + turn, index): cut for (turn, index), cut in request.result.view.cuts.items()}
        earlier = {slot: cut for slot, cut in earlier.items() if slot[0] >= start}
        for slot, version in _changes(earlier, cuts, originals).items():
            outputs[slot]["versions"].append({"from": request.outcome.turn, "cut": version})
        earlier = cuts
        frames.append(_frame(run, request))
    return frames or [_Frame()], list(outputs.values())


def _frame(run: Run, request: Replayed) -> _Frame:
    result, outcome = request
    view = result.view
    start = outcome.compacted_at
    edit = None
    if outcome.first_edited_turn is not None:
        edit = {"reason": _why_edited(request), "turn": outcome.first_edited_turn, "cost": outcome.edit_cost}
    return _Frame(
        tokens=(outcome.recorded.input, outcome.usage.input),
        cost=(outcome.paid, outcome.cost),
        edited=edit is not None,
        edit=edit,
        unthought=sum(turn.has_signed_thinking for turn in run.history.turns[: start + view.thinking_from]),
        dropped=start + view.first_turn,
        folds=[(start + fold.start, start + fold.end) for fold in view.folds],
        whole=" and ".join(reason.value for reason in result.decision.obstacles),
        lookup=outcome.looks_up,
        compacted=(outcome.was_compacted, outcome.compacts),
    )


def _why_edited(request: Replayed) -> str:
    """The reason for the earliest fold or cut that an edit made, or else for another of its changes."""
    decision = request.result.decision
    before = request.result.context.inherited
    old_turns = request.outcome.turn - request.outcome.compacted_at - 1
    slots = [slot for slot in changed_slots(before.cuts, decision.cuts) if slot[0] < old_turns]
    changes: list[Change] = [fold for fold in decision.folds if fold not in before.folds]
    changes += (decision.cuts[slot] for slot in sorted(slots) if slot in decision.cuts)
    changes += (change for change in decision.other_changes if change not in before.other_changes)
    reasons = (change.reason for change in changes if not isinstance(change, Breakpoint))
    return next(reasons, Reason.METHOD_RULE).value


def _request_before(run: Run, reply: Reply | None) -> int:
    """The latest of a run's requests that came before another conversation's reply. Its last, if times are lacking."""
    if reply is None or reply.time is None:
        return max(len(run.history.turns) - 1, 0)
    return max((turn for turn, own in run.replies.items() if own.time and own.time <= reply.time), default=0)


def _as_json(value: Any, *, is_priced: bool) -> Any:
    if isinstance(value, Money):
        return value.usd if is_priced else value.tokens
    if isinstance(value, dict):
        return {key: _as_json(item, is_priced=is_priced) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_as_json(item, is_priced=is_priced) for item in value]
    return value


def _label(call: Call) -> str:
    """The path or command comes before a file's text."""
    values = sorted(_values("", call.arguments), key=lambda value: len(value) > LABEL_CHARS)
    return " ".join(redacted(" ".join(values)).split())[:LABEL_CHARS]


def _values(name: str, value: Any) -> Iterator[str]:
    """A value may be a secret only by its name, or by the words before it in a list."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(key, inner)
    elif isinstance(value, list):
        yield redacted(" ".join(text for inner in value for text in _values(name, inner)))
    else:
        start = f'{name}: "'
        yield redacted(start + redacted(str(value))).removeprefix(start)


def _output(output: Output, settings: Settings) -> dict[str, Any]:
    return {
        "turn": output.turn,
        "tool": redacted(output.call.name),
        "label": _label(output.call),
        "text": _masked(output.text, find_secrets(output.text)),
        "tokens": output.tokens,
        "whole": _why_never_cut(output, settings),
        "versions": [],
    }


def _masked(text: str, secrets: Sequence[Span]) -> str:
    """Offsets and line breaks stay where they are, because spans and shades count on them."""
    parts, position = [], 0
    for start, end in secrets:
        parts += [text[position:start], re.sub(r"[^\r\n]", "•", text[start:end])]
        position = end
    return "".join(parts) + text[position:]


def _sent(cut: Cut, original: str) -> str:
    """A cut may show part of a secret, or lack the words that give it away. So the original says where they are."""
    secrets = find_secrets(original)
    masked, parts, position = _masked(original, secrets), [], 0
    # Our own words could be taken for a kept span.
    ours = [match.span() for pattern in (NOTICE, GAP) for match in pattern.finditer(cut.text)]
    for start, end in cut.spans if secrets else ():
        at = cut.text.find(original[start:end], position)
        while at >= 0 and (inside := [b for a, b in ours if a <= at and at + end - start <= b]):
            at = cut.text.find(original[start:end], inside[0])
        if at >= 0:
            parts += [cut.text[position:at], masked[start:end]]
            position = at + end - start
    text = "".join(parts) + cut.text[position:]
    for start, end in secrets if not cut.spans else ():
        text = text.replace(original[start:end], MASK)  # a summary may repeat one
    return _masked(text, find_secrets(text))


def _changes(
    earlier: dict[Slot, Cut], cuts: dict[Slot, Cut], originals: dict[Slot, Output]
) -> dict[Slot, dict[str, Any] | None]:
    """None stands for an output that is whole again. Lines are shaded by their rank among all scored together."""
    changed = {slot: cut for slot, cut in cuts.items() if slot not in earlier or earlier[slot].text != cut.text}
    ranking = np.sort([score for cut in cuts.values() for score in cut.scores])
    versions: dict[Slot, dict[str, Any] | None] = dict.fromkeys(earlier.keys() - cuts.keys())
    for slot, cut in changed.items():
        ranks = np.searchsorted(ranking, cut.scores) * SHADES // max(len(ranking), 1)
        versions[slot] = {
            "text": _sent(cut, originals[slot].text),
            "spans": cut.spans,
            "shades": "".join(map(str, ranks)),
            "why": _line_reasons(originals[slot].text, cut),
        }
    return versions


def _why_never_cut(output: Output, settings: Settings) -> str | None:
    if settings.method == "auto":
        return why_never_cut(output, settings.protect)
    return None if can_cut(output) else "a cut would break this JSON document"


def _general_reason(cut: Cut, *, is_kept: bool) -> str:
    """Why lines were kept or dropped by a method that gives no reason for each."""
    if len(cut.scores):
        return "its score won it a place in the budget" if is_kept else "the budget went to other text"
    return Reason.METHOD_RULE.value if is_kept else cut.reason.value


def _line_reasons(original: str, cut: Cut) -> dict[int, str]:
    """Why lines were kept or dropped, by the number, from 0, of each line at which the reason changes."""
    starts = [start for start, _ in cut.spans]
    edges = sorted({0, *(edge for span in cut.spans for edge in span if edge < len(original))})
    given = cut.line_reasons or [(edge, "") for edge in edges]
    reasons: dict[int, str] = {}
    line = 0
    position = 0
    for offset, words in given:
        line += original.count("\n", position, offset)
        position = offset
        span = bisect_right(starts, offset) - 1
        is_kept = span >= 0 and offset < cut.spans[span][1]
        why = words or _general_reason(cut, is_kept=is_kept)
        sentence = f"Kept: {why}." if is_kept else f"Dropped: {why}."
        # The pieces of a very long line may have different reasons.
        reasons[line] = f"{reasons[line]} {sentence}" if line in reasons else sentence
    return reasons

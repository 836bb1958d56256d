"""One self-contained page that shows a run turn by turn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from attncompress.billing.prices import prices_for
from attncompress.cuts.decision import Cut
from attncompress.cuts.render import GAP, NOTICE
from attncompress.display.render import POLICY, render
from attncompress.history.secrets import MASK, find_secrets, redacted
from attncompress.history.text import Span
from attncompress.history.turns import Call, Output, Slot
from attncompress.logs import Log
from attncompress.methods.auto.protection import why_never_cut
from attncompress.methods.base import can_cut
from attncompress.reading import Reader
from attncompress.replay.caches import PrefixCache
from attncompress.replay.replay import replay
from attncompress.replay.run import Run
from attncompress.settings import Settings

SHADES = 10
LABEL_CHARS = 300
SAID_CHARS = 1500


def run_page(
    log: Log, settings: Settings, reader: Reader | None = None, advance: Callable[[float], None] = lambda _: None
) -> str:
    """Replay the run in a temporary store. `advance` is told each share of the work that is done."""
    run, prices = Run.of(log), prices_for(log.model, settings)
    turns = run.history.turns
    # Entry t holds t turns. The last is the request that would come next.
    bodies = [*run.requests(), run.body(len(run.messages))]
    outputs = {output.slot: _output(output, settings) for output in run.history.outputs}
    originals = {output.slot: output for output in run.history.outputs}
    raw_cache, sent_cache = PrefixCache(), PrefixCache()
    frames, earlier = [], dict[Slot, Cut]()
    for index, result in enumerate(replay(bodies, run.format, log.model, settings, reader)):
        cuts = {cut.slot: cut for cut in result.cuts}
        for slot, version in _changes(earlier, cuts, originals).items():
            outputs[slot]["versions"].append({"from": index, "cut": version})
        earlier = cuts
        sent = run.prompts(result.messages)
        usages = raw_cache(run.prompts(bodies[index]["messages"])), sent_cache(sent)
        frames.append(
            {
                "tokens": [usage.input for usage in usages],
                "cost": [round(prices.cost(usage)) for usage in usages],
                "edited": result.stats.edited,
                "unthought": sum(turn.has_signed_thinking for turn in turns[: result.decision.thinking_from]),
                "dropped": result.view.first_turn,
                "whole": " and ".join(reason.value for reason in result.decision.obstacles),
            }
        )
        advance(1 / len(bodies))
    data = {
        "dollarsPerToken": prices.input_per_token,
        "said": [redacted(turn.assistant_text)[:SAID_CHARS] for turn in turns],
        "outputs": list(outputs.values()),
        "frames": frames,
    }
    return render(
        *("attncompress.pages", "run.html"),
        name=redacted(log.name.replace("\\", "/").rpartition("/")[2]),
        about=f"Method {settings.method}, recall {settings.recall}, priced as {log.model or 'an unknown model'}",
        data=data,
        policy=f"{POLICY}; script-src 'unsafe-inline'",
    )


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


def _line_reasons(original: str, cut: Cut) -> dict[int, str]:
    """Why lines were kept or dropped, by the number, from 0, of each line at which the reason changes."""
    starts = [start for start, _ in cut.spans]
    edges = sorted({0, *(edge for span in cut.spans for edge in span if edge < len(original))})
    given = cut.line_reasons or [(edge, "its score" if len(cut.scores) else cut.reason.value) for edge in edges]
    reasons: dict[int, str] = {}
    line = 0
    position = 0
    for offset, words in given:
        line += original.count("\n", position, offset)
        position = offset
        span = bisect_right(starts, offset) - 1
        is_kept = span >= 0 and offset < cut.spans[span][1]
        sentence = f"Kept: {words}." if is_kept else f"Dropped: {words}."
        # The pieces of a very long line may have different reasons.
        reasons[line] = f"{reasons[line]} {sentence}" if line in reasons else sentence
    return reasons

"""One self-contained page that shows a run turn by turn."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from attncompress.billing.prices import prices_for
from attncompress.cuts.render import GAP, NOTICE, Cut
from attncompress.display.render import POLICY, render
from attncompress.history.secrets import MASK, find_secrets, redacted
from attncompress.history.text import Span
from attncompress.history.turns import Call, Output, Slot, Turn
from attncompress.lab.bench.caches import PrefixCache
from attncompress.lab.bench.replay import replay
from attncompress.lab.bench.run import Run
from attncompress.logs import Log
from attncompress.pages.reasons import reasons, why_whole
from attncompress.reading import Reader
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
        for slot, version in _changes(earlier, cuts, originals, settings.method).items():
            outputs[slot]["versions"].append({"from": index, "cut": version})
        earlier = cuts
        sent = run.prompts(result.messages)
        usages = raw_cache(run.prompts(bodies[index]["messages"])), sent_cache(sent)
        frames.append(
            {
                "tokens": [usage.input for usage in usages],
                "cost": [round(prices.cost(usage)) for usage in usages],
                "edited": result.stats.edited,
                "unthought": sum(turn.has_signed_thinking for turn in turns[: result.plan.decision.thinking_from]),
                "dropped": _dropped_turns(turns[:index], len(bodies[index]["messages"]), len(result.messages)),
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
        "whole": why_whole(output, settings),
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
    earlier: dict[Slot, Cut], cuts: dict[Slot, Cut], originals: dict[Slot, Output], method: str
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
            "why": reasons(originals[slot], cut, method),
        }
    return versions


def _dropped_turns(turns: Sequence[Turn], raw_messages: int, sent_messages: int) -> int:
    """The turns that lie wholly in the messages left out. A summary that takes their place counts as one sent."""
    gone = raw_messages - sent_messages
    return sum(turn.start - turns[0].start < gone for turn in turns)

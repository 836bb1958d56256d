"""Turn the spans to keep into the text that the agent sees."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from attncompress.cuts.numbering import PLAIN, Numbering, numbering_of
from attncompress.history.stored_ids import stored_ids, with_common_secrets
from attncompress.history.text import ID_LENGTH, Span, digest, estimate_tokens, merge_spans
from attncompress.history.turns import MASK, RESERVED, Call, History, Output, Slot
from attncompress.settings import RecallKind

GAP = re.compile(r"\[\.\.\. lines? \d+(?::\d+)?(?:-\d+(?::\d+)?)? cut(?:: [^\n]{1,2000}?)? \.\.\.\]")
"""Matches a gap marker. Lines count from 1; `7:200` is character 200 of line 7."""

NOTICE = re.compile(rf"\[Partial output\b[^\n]{{0,400}}?\b(?P<id>[a-z2-7]{{{ID_LENGTH}}})(?: --lines A-B)?\]")
"""Matches the line that opens a cut output."""

REFERENCE = "same as above in"
LABEL_CHARS = 120
SECRET_LINE_CHARS = 600

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

_MASKED = re.compile(f"{MASK}+")


@dataclass(frozen=True)
class Recall:
    """The way that this request's agent has to get cut text back."""

    kind: RecallKind = "none"
    name: str | None = None
    """The tool's name or the command, as the agent must write it."""

    def __bool__(self) -> bool:
        return self.kind != "none"

    def notice(self, output: Output, id: str, remark: str = "") -> str:
        if self.kind == "tool":
            advice = f"For cut lines call {self.name or 'expand'} with id {id}"
        elif self.kind == "command":
            advice = f"For cut lines run: {self.name or 'attncompress expand'} {id} --lines A-B"
        elif output.call.purpose.only_reads:
            advice = f"For cut lines read the file again. Ref {id}"
        else:
            advice = f"The cut lines are not available. Ref {id}"
        return f"[Partial output{remark}. {advice}]\n"


class Source(NamedTuple):
    """The earlier output that a reference points to."""

    turns_back: int
    id: str


@dataclass(frozen=True)
class Cut:
    """One output as it is sent."""

    id: str
    slot: Slot
    text: str = field(repr=False)
    """What the agent sees."""
    kept: tuple[tuple[int, int], ...] = ()
    """Ranges of the lines that are shown whole: first and last, counted from 1."""
    spans: tuple[Span, ...] = field(default=(), repr=False)
    """All that is shown, as character offsets, so parts of very long lines too."""
    scores: Sequence[float] = field(default=(), repr=False, compare=False)
    """A score for each line of the original, on the request that made the cut. Not stored."""
    sources: tuple[Source, ...] = field(default=(), repr=False)
    template: str | None = field(default=None, repr=False)
    """If the text holds secrets or quotes a call, what is stored in its place: each request fills in the blanks."""

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def sent_tokens(output: Output, cuts: Mapping[Slot, Cut]) -> int:
    return cut.tokens if (cut := cuts.get(output.slot)) else output.tokens


def turn_sizes(history: History, cuts: Mapping[Slot, Cut]) -> list[int]:
    """The tokens that each turn is sent with."""
    sizes = [turn.tokens for turn in history.turns]
    for (turn, index), cut in cuts.items():
        sizes[turn] += cut.tokens - history.turns[turn].outputs[index].tokens
    return sizes


def changed_slots(before: Mapping[Slot, Cut], now: Mapping[Slot, Cut]) -> list[Slot]:
    changed = [slot for slot, cut in now.items() if before.get(slot) is not cut and before.get(slot) != cut]
    return [*changed, *(before.keys() - now.keys())]


def render(
    output: Output,
    keep: Iterable[Span],
    recall: Recall,
    *,
    scores: Sequence[float] = (),
    references: Mapping[Span, Output] | None = None,
    describe: Callable[[Span], str] = lambda gap: "",
    numbering: Numbering | None = PLAIN,
    colourless: bool = False,
    mark: str | None = None,
) -> Cut | None:
    """Show the kept spans and mark each gap. None means that the output goes whole: a cut would be no shorter.

    Secrets are always kept, since the store cannot give them back. `references` names the output that still shows
    the gap with exactly that span, and `describe` says what any other held.
    `mark` replaces every marker, for the ablation whose gaps are single tokens.
    """
    text, spans = output.masked, merge_spans([*keep, *secret_lines(output)])
    colourless = colourless and bool(COLOUR.search(text))
    remark = ", colour codes left out" * colourless + ", gaps count its own lines" * (numbering is None)
    if colourless and spans == [(0, len(text))]:
        remark = ", but only in that its colour codes are left out"
    numbering = numbering or PLAIN
    id = output.id if numbering == PLAIN else digest(numbering.stored_with(text))
    parts, kept, sources = [recall.notice(output, id, remark)], [], []
    position, line = 0, 1
    for start, end in [*spans, (len(text), len(text))]:
        if start > position:
            if source := (references or {}).get((position, start)):
                sources.append(source)
            words = (
                f"{REFERENCE} {RESERVED}, {_distance(output.turn - source.turn)}"
                if source
                else describe((position, start))
            )
            parts.append(mark or _marker(text, (position, start), line, numbering, words))
            line += text.count("\n", position, start)
        parts.append(COLOUR.sub("", text[start:end]) if colourless else text[start:end])
        first = line + (not _starts_line(text, start))
        line += text.count("\n", start, end)
        last = line - (end < len(text) or text.endswith("\n"))
        if start < end and first <= last:
            kept.append((first, last))
        position = end
    template = "".join(parts)
    shown = _filled(template, output, sources)
    if len(shown) >= len(text) or estimate_tokens(shown) >= output.tokens:
        return None
    named = tuple(Source(output.turn - source.turn, source.id) for source in sources)
    return Cut(
        id, output.slot, shown, tuple(kept), tuple(spans), scores, named, None if shown == template else template
    )


def applied(cut: Cut, output: Output, history: History) -> Cut | None:
    """An earlier request's cut, for this request's output. None if it refers to an output that is gone."""
    if cut.template is None:
        return cut if cut.slot == output.slot else replace(cut, slot=output.slot)
    sources = []
    for turns_back, source_id in cut.sources:
        candidates = history.outputs_in(output.turn - turns_back, output.turn - turns_back + 1)
        if not (source := next((one for one in candidates if source_id in stored_ids(one)), None)):
            return None
        sources.append(source)
    return replace(cut, slot=output.slot, text=_filled(cut.template, _as_masked_for(cut, output), sources))


def originals(output: Output) -> Iterator[str]:
    """The texts that a cut of this output may be named after, with today's masks or with earlier ones."""
    for masked in dict.fromkeys([output.masked, with_common_secrets(output).masked]):
        yield from _with_and_without_numbering(masked, output)
    if output.secrets:
        yield output.text


def readable(stored: str) -> str:
    """A stored original or template, where no request is at hand to fill in its blanks."""
    return _MASKED.sub("[secret: shown only in the partial output]", stored).replace(RESERVED, "an earlier output")


def has_blanks(stored: str) -> bool:
    return MASK in stored or RESERVED in stored


def secret_lines(output: Output) -> Iterator[Span]:
    text = output.text
    for start, end in output.secrets:
        before = text.rfind("\n", max(start - SECRET_LINE_CHARS, 0), start) + 1
        after = text.find("\n", end - 1, end + SECRET_LINE_CHARS) + 1
        yield (
            before or (0 if start < SECRET_LINE_CHARS else start),
            after or (len(text) if len(text) - end < SECRET_LINE_CHARS else end),
        )


def _with_and_without_numbering(masked: str, output: Output) -> set[str]:
    return {masked, (output.analysis(numbering_of) or PLAIN).stored_with(masked)}


def _as_masked_for(cut: Cut, output: Output) -> Output:
    """The output with the secrets that the cut's blanks stand for. An earlier release may have found fewer."""
    earlier = with_common_secrets(output)
    if earlier.secrets == output.secrets or cut.id == output.id:
        return output
    earlier_ids = map(digest, _with_and_without_numbering(earlier.masked, output))
    return earlier if cut.id in earlier_ids else output


def _filled(template: str, output: Output, sources: Sequence[Output]) -> str:
    first, *rest = template.split(RESERVED)
    pieces = [
        first,
        *(piece for source, text in zip(sources, rest, strict=True) for piece in (_label(source.call), text)),
    ]
    secrets = (output.text[slice(*run.span())] for run in _MASKED.finditer(output.masked)) if output.secrets else None
    return "".join(_MASKED.sub(lambda _: next(secrets), piece) if secrets else piece for piece in pieces)


def _distance(turns: int) -> str:
    """A file may have been read many times."""
    return "in this turn" if not turns else "1 turn earlier" if turns == 1 else f"{turns} turns earlier"


def _label(call: Call) -> str:
    """Stored cuts are filled in with this, so a change to it costs running conversations their cache."""
    words = re.sub(rf"[\s`\[\]{MASK}]+", " ", call.command or " ".join(call.purpose.reads) or call.text).strip()
    if len(words) > LABEL_CHARS:
        words = f"{words[: LABEL_CHARS // 2]}…{words[-LABEL_CHARS // 2 :]}"
    return f"the output of `{words}`" if call.command else f"the result of {call.name[:40]} `{words}`"


def _starts_line(text: str, offset: int) -> bool:
    return offset == 0 or text[offset - 1] == "\n"


def _marker(text: str, gap: Span, line: int, numbering: Numbering, words: str) -> str:
    start, end = gap
    first, last = numbering.number(line), numbering.number(line + text.count("\n", start, end - 1))
    if _starts_line(text, start) and (end == len(text) or _starts_line(text, end)):
        place = f"line {first}" if first == last else f"lines {first}-{last}"
    else:
        columns = (offset - text.rfind("\n", 0, offset) for offset in (start, end - 1))
        place = f"lines {first}:{next(columns)}-{last}:{next(columns)}"
    return f"[... {place} cut{': ' * bool(words)}{words} ...]" + (
        "\n" if end < len(text) and _starts_line(text, end) else ""
    )

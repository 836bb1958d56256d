"""Turn the spans to keep into the text that the agent sees."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from attncompress.cuts.decision import REFERENCE, Cut, Source
from attncompress.cuts.numbering import PLAIN, Numbering, numbering_of
from attncompress.history.stored_ids import stored_ids, with_common_secrets
from attncompress.history.text import ID_LENGTH, Span, digest, estimate_tokens, merge_spans
from attncompress.history.turns import MASK, RESERVED, Call, History, Output
from attncompress.settings import RecallKind

GAP = re.compile(r"\[\.\.\. (?:part of )?lines? \d+(?::\d+)?(?:-\d+(?::\d+)?)? cut(?:: [^\n]{1,2000}?)? \.\.\.\]")
"""Matches a gap marker. Lines count from 1; `7:200` is character 200 of line 7."""

NOTICE = re.compile(rf"\[Partial output\b[^\n]{{0,2400}}?\b(?P<id>[a-z2-7]{{{ID_LENGTH}}})(?: --lines A-B)?\]")
"""Matches the line that opens a cut output. Where no line is kept, it is the whole cut, and says what is gone."""

PAGE_CHARS = 30_000
"""The most characters that one recall gives an agent. Clients clip a result at about 40 kB."""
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

    def request(self, id: str) -> str:
        """The words that tell the agent to recall this id."""
        if self.kind == "command":
            return f"run: {self.name or 'attncompress expand'} {id}"
        return f"call {self.name or 'expand'} with id {id}"

    def notice(self, output: Output, id: str, remark: str = "") -> str:
        """The line that opens a cut output, and tells the agent how to get the rest."""
        if self.kind == "tool":
            advice = f"For cut lines {self.request(id)}"
        elif self.kind == "command":
            advice = f"For cut lines {self.request(id)} --lines A-B"
        elif output.call.purpose.only_reads:
            advice = f"For cut lines read the file again. Ref {id}"
        else:
            advice = f"The cut lines are not available. Ref {id}"
        return f"[Partial output{remark}. {advice}]\n"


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
    fixed_marker: str | None = None,
) -> Cut | None:
    """Show the kept spans of an output and mark each gap. None means that it goes whole: a cut would be no shorter.

    Secrets are always kept, since the store cannot give them back.

    Args:
        references: For a gap with exactly this span, the earlier output that still shows it.
        describe: Says what any other gap held.
        numbering: How markers number lines. None for a view of a file whose own numbers cannot be told.
        colourless: Leave colour codes out.
        fixed_marker: Stands for every gap, for the ablation whose gaps are single tokens.
    """
    text = output.masked
    spans = merge_spans([*keep, *secret_lines(output)])
    colourless = colourless and bool(spans and COLOUR.search(text))
    remark = _remark(colourless=colourless, is_whole=spans == [(0, len(text))], has_own_numbers=numbering is None)
    numbering = numbering or PLAIN
    output_id = output.id if numbering == PLAIN else digest(numbering.stored_with(text))

    parts = [recall.notice(output, output_id, remark)]
    kept_lines = []
    sources = []
    position = 0
    line = 1
    # The empty span at the end closes the last gap.
    for start, end in [*spans, (len(text), len(text))]:
        if start > position:
            gap = (position, start)
            if source := (references or {}).get(gap):
                sources.append(source)
                words = f"{REFERENCE} {RESERVED}, {_distance(output.turn - source.turn)}"
            else:
                words = describe(gap)
            if spans or fixed_marker:
                parts.append(fixed_marker or _marker(text, gap, line, numbering, words))
            else:
                whole = f"{remark}, all of {_place(text, gap, line, numbering)} cut"
                parts = [recall.notice(output, output_id, f"{whole}: {words}" if words else whole)]
            line += text.count("\n", position, start)
        parts.append(COLOUR.sub("", text[start:end]) if colourless else text[start:end])
        first_whole = line if _starts_line(text, start) else line + 1
        line += text.count("\n", start, end)
        ends_open_line = end == len(text) and not text.endswith("\n")
        last_whole = line if ends_open_line else line - 1
        if start < end and first_whole <= last_whole:
            kept_lines.append((first_whole, last_whole))
        position = end

    stored_text = "".join(parts)
    shown = _filled(stored_text, output, sources)
    if len(shown) >= len(text) or estimate_tokens(shown) >= output.tokens:
        return None
    return Cut(
        id=output_id,
        slot=output.slot,
        text=shown,
        kept=tuple(kept_lines),
        spans=tuple(spans),
        sources=tuple(Source(output.turn - source.turn, source.id) for source in sources),
        stored_text=None if shown == stored_text else stored_text,
        scores=scores,
    )


def applied(cut: Cut, output: Output, history: History) -> Cut | None:
    """An earlier request's cut, made ready for this request's output. None if it points to an output that is gone."""
    if cut.stored_text is None:
        return cut if cut.slot == output.slot else replace(cut, slot=output.slot)
    sources = []
    for turns_back, source_id in cut.sources:
        turn = output.turn - turns_back
        source = next((one for one in history.outputs_in(turn, turn + 1) if source_id in stored_ids(one)), None)
        if source is None:
            return None
        sources.append(source)
    return replace(cut, slot=output.slot, text=_filled(cut.stored_text, _as_masked_for(cut, output), sources))


def originals(output: Output) -> Iterator[str]:
    """The texts that a cut of this output may be named after, with today's masks or with earlier ones."""
    for masked in dict.fromkeys([output.masked, with_common_secrets(output).masked]):
        yield from _with_and_without_numbering(masked, output)
    if output.secrets:
        yield output.text


def readable(stored: str) -> str:
    """A stored text with words for its placeholders, for where no request is at hand to fill them in."""
    return _MASKED.sub("[secret: shown only in the partial output]", stored).replace(RESERVED, "an earlier output")


def has_placeholders(stored: str) -> bool:
    return MASK in stored or RESERVED in stored


def secret_lines(output: Output) -> Iterator[Span]:
    """The line around each secret of an output, or the secret alone where its line is very long."""
    text = output.text
    for start, end in output.secrets:
        line_start = text.rfind("\n", max(start - SECRET_LINE_CHARS, 0), start) + 1
        if not line_start and start >= SECRET_LINE_CHARS:
            line_start = start
        line_end = text.find("\n", end - 1, end + SECRET_LINE_CHARS) + 1
        if not line_end:
            line_end = len(text) if len(text) - end < SECRET_LINE_CHARS else end
        yield line_start, line_end


def _remark(*, colourless: bool, is_whole: bool, has_own_numbers: bool) -> str:
    """What the notice adds about how the output is shown."""
    if colourless and is_whole:
        return ", but only in that its colour codes are left out"
    remark = ", colour codes left out" if colourless else ""
    if has_own_numbers:
        remark += ", gaps count its own lines"
    return remark


def _with_and_without_numbering(masked: str, output: Output) -> set[str]:
    return {masked, (output.analysis(numbering_of) or PLAIN).stored_with(masked)}


def _as_masked_for(cut: Cut, output: Output) -> Output:
    """The output with the secrets that the cut's placeholders stand for. An earlier release may have found fewer."""
    earlier = with_common_secrets(output)
    if earlier.secrets == output.secrets or cut.id == output.id:
        return output
    earlier_ids = map(digest, _with_and_without_numbering(earlier.masked, output))
    return earlier if cut.id in earlier_ids else output


def _filled(stored_text: str, output: Output, sources: Sequence[Output]) -> str:
    """A cut's stored text with its placeholders filled in: the calls that it points to, and the output's secrets."""
    first, *rest = stored_text.split(RESERVED)
    pieces = [first]
    for source, text in zip(sources, rest, strict=True):
        pieces += [_label(source.call), text]
    if not output.secrets:
        return "".join(pieces)
    secrets = (output.text[run.start() : run.end()] for run in _MASKED.finditer(output.masked))
    return "".join(_MASKED.sub(lambda _: next(secrets), piece) for piece in pieces)


def _distance(turns: int) -> str:
    """How far back a source lies. A reference says so because the same file may have been read many times."""
    if turns == 0:
        return "in this turn"
    return "1 turn earlier" if turns == 1 else f"{turns} turns earlier"


def _label(call: Call) -> str:
    """How a reference names a call. Stored cuts are filled in with it, so a change costs sessions their cache."""
    words = re.sub(rf"[\s`\[\]{MASK}]+", " ", call.command or " ".join(call.purpose.reads) or call.text).strip()
    if len(words) > LABEL_CHARS:
        words = f"{words[: LABEL_CHARS // 2]}…{words[-LABEL_CHARS // 2 :]}"
    return f"the output of `{words}`" if call.command else f"the result of {call.name[:40]} `{words}`"


def _starts_line(text: str, offset: int) -> bool:
    return offset == 0 or text[offset - 1] == "\n"


def _marker(text: str, gap: Span, line: int, numbering: Numbering, words: str) -> str:
    """The marker for a gap that starts in this line of the text."""
    _, end = gap
    place = _place(text, gap, line, numbering)
    marker = f"[... {place} cut: {words} ...]" if words else f"[... {place} cut ...]"
    return marker + "\n" if end < len(text) and _starts_line(text, end) else marker


def _place(text: str, gap: Span, line: int, numbering: Numbering) -> str:
    """Where a gap lies. Characters are counted only where recalling its lines whole would take several pages."""
    start, end = gap
    first = numbering.number(line)
    last = numbering.number(line + text.count("\n", start, end - 1))
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    if _starts_line(text, start) and (end == len(text) or _starts_line(text, end)):
        return lines
    lines_end = text.find("\n", end - 1) + 1 or len(text)
    if lines_end - start + _column(text, start) <= PAGE_CHARS:
        return f"part of {lines}"
    return f"lines {first}:{_column(text, start)}-{last}:{_column(text, end - 1)}"


def _column(text: str, offset: int) -> int:
    """The position of a character in its line, counted from 1."""
    return offset - text.rfind("\n", 0, offset)

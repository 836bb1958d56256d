"""Lines that help the agent find its way: outlines, and what it is talking about. Only `max_context` drops them.

The fitted scores miss these, because they measure what an agent quotes, not what it looks up.
"""

import re
from collections.abc import Sequence

import numpy as np

from attncompress.history.turns import History, Output
from attncompress.methods.auto.always_kept import within
from attncompress.methods.auto.lines import Flags, Lines, lines_of

OUTLINE_SHARE = 0.15
FOCUS_CHARS = 1000
"""Read from the start of each of the last two turns, and of what a person last asked for."""
MENTIONED_LINES = 3
QUOTED_CHARS = 20
NAMED_DEFINITIONS, DEFINITION_LINES = 2, 25

_DEFINED_NAME = re.compile(r"(?<!\w)(?!function\b)(\w{6,})(?:<[^>]*>)?(?:\(|:$| \{| struct)")


def landmarks(history: History, outputs: Sequence[Output]) -> list[Flags]:
    """For each output, a flag for each line. Where several show the same file, the latest carries its outline."""
    asked = next((turn.user_texts[-1] for turn in reversed(history.turns) if turn.user_texts), history.task)
    talk = "\n".join(text[:FOCUS_CHARS] for text in [asked, *(turn.action for turn in history.turns[-2:])])
    focus = set(lines_of(talk).words.tolist())
    listed: dict[tuple[str, ...], set[str]] = {}
    result = []
    for output in reversed(outputs):
        lines, purpose = lines_of(output.text), output.call.purpose
        keep = np.zeros(len(lines.units), dtype=bool)
        if purpose.kind in ("read", "diff"):
            known = listed.setdefault(purpose.reads, set())
            definitions = [n for n in np.flatnonzero(lines.definition).tolist() if lines.content[n] not in known]
            outline = within(lines, sorted(definitions, key=lines.indents.item), OUTLINE_SHARE * len(output.text))
            known.update(lines.content[n] for n in outline)
            keep[[*outline, *_named_definitions(lines, definitions, focus)]] = True
        elif purpose.kind != "edit":
            keep[_mentioned(lines, focus)] = True
            keep[_quoted(lines, talk) if purpose.kind == "search" else []] = True
        result.append(keep)
    return result[::-1]


def _named_definitions(lines: Lines, definitions: list[int], focus: set[int]) -> list[int]:
    """The opening lines of the few definitions whose names are in focus."""
    named = [n for n in definitions if (name := _DEFINED_NAME.search(lines.content[n])) and hash(name[1]) in focus]
    chosen: list[int] = []
    for start in named[:NAMED_DEFINITIONS]:
        following = range(start + 1, min(start + DEFINITION_LINES, len(lines.units)))
        chosen += range(start, next((n for n in following if lines.definition[n]), following.stop))
    return chosen


def _quoted(lines: Lines, talk: str) -> list[int]:
    """Hits whose text is being quoted. The quotation lacks the file and the line number."""
    return [n for n, line in enumerate(lines.content) if len(line) >= QUOTED_CHARS and line in talk][:MENTIONED_LINES]


def _mentioned(lines: Lines, focus: set[int]) -> list[int]:
    """The few lines of a log or a search that hold a rare name in focus, or three rare words."""
    rare = np.flatnonzero(lines.word_counts <= MENTIONED_LINES)
    shared = rare[[word in focus for word in lines.words[rare].tolist()]]
    weights = np.bincount(lines.word_units[shared], np.where(lines.word_is_identifier[shared], 3, 1))
    return [n for n in np.argsort(-weights, kind="stable")[:MENTIONED_LINES].tolist() if weights[n] >= 3]

"""Answer a recall of a fold: list its outputs, search them all, or find one by its number."""

import json
import time
from collections.abc import Callable, Sequence

from attncompress.cuts.excerpt import SEARCH_SECONDS, Place, excerpt, spelled, too_slow
from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import PAGE_CHARS
from attncompress.errors import RecallError
from attncompress.history.text import split_lines

PREVIEW_CHARS = 160


def index_of(calls: Sequence[tuple[str, str]]) -> str:
    """A fold's index as it is stored, from each call's tool and the id of its output. It holds no arguments."""
    return json.dumps(calls)


class FoldedOutputs:
    """The outputs of one fold, which are numbered from 1."""

    def __init__(self, id: str, index: str, original: Callable[[str], str]) -> None:
        """`original` gives the stored text of an output by its id."""
        self._id = id
        self._calls: list[tuple[str, str]] = json.loads(index)
        self._original = original

    def text(self, number: str) -> str:
        """The stored text of the output with this number."""
        if number not in map(str, range(1, len(self._calls) + 1)):
            raise RecallError(f"the outputs of this record are {self._id}.1 to {self._id}.{len(self._calls)}")
        _, output_id = self._calls[int(number) - 1]
        return self._original(output_id)

    def overview(self, start: Place | None, end: Place | None, pattern: str | None, paged: bool) -> str:
        """A row for each output from number `start` to number `end`, or with a pattern, their matching lines."""
        if isinstance(start, tuple) or isinstance(end, tuple) or not 1 <= (start or 1) <= len(self._calls):
            raise RecallError(f"a range chooses among outputs 1-{len(self._calls)}; for lines of one, add .N to the id")
        began = time.monotonic()
        answer = ""
        for number in range(start or 1, min(end or len(self._calls), len(self._calls)) + 1):
            if time.monotonic() - began > SEARCH_SECONDS and pattern:
                raise too_slow(pattern)
            rows = self._matches(number, pattern, paged) if pattern else self._summary(number)
            if paged and answer and len(answer) + len(rows) > PAGE_CHARS:
                return f"{answer}[The page is full. For the next, ask again with lines {number}-{spelled(end)}]\n"
            answer += rows
        return answer

    def _summary(self, number: int) -> str:
        tool, output_id = self._calls[number - 1]
        _, text = Numbering.split_from(self._original(output_id))
        opening = " ".join(text[: 10 * PREVIEW_CHARS].split())[:PREVIEW_CHARS]
        return f"{self._id}.{number}: {tool}, {len(split_lines(text))} lines, starting: {opening}\n"

    def _matches(self, number: int, pattern: str, paged: bool) -> str:
        tool, output_id = self._calls[number - 1]
        found = excerpt(self._original(output_id), pattern=pattern, paged=paged)
        if not found:
            return ""
        lines = found.removesuffix("\n")
        return f"== {self._id}.{number} ({tool}) ==\n{lines}\n"

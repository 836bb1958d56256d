"""The scoring model's part in `auto`: read each output once, and blend its attention into the text scores."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Protocol, runtime_checkable

import numpy as np
from cachetools import LRUCache

from attncompress.cuts.decision import Work
from attncompress.engine import LocalReader
from attncompress.engine.child import ChildReader
from attncompress.errors import AttnCompressError
from attncompress.history.turns import Output, Turn
from attncompress.methods.auto.scorers.backlog import Backlog
from attncompress.methods.auto.scorers.blend import blended, shortlist
from attncompress.methods.auto.scorers.reply_windows import SMALLEST_TOKENS, Floats, Window, windows_of
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Situation, can_cut
from attncompress.methods.scorer import Scored
from attncompress.reading import Reader
from attncompress.settings import Settings

CACHED_BYTES = 32 * 2**20
QUEUED_OUTPUTS = 256
COUNTED_CONVERSATIONS = 10_000

log = logging.getLogger(__name__)


@runtime_checkable
class Keeper(Protocol):
    """A reader that several processes share, and that keeps what each has learnt from it. Neither method raises."""

    def keep(self, conversation: str, key: str, values: Floats) -> None: ...

    def kept(self, conversation: str, keys: Sequence[str]) -> dict[str, Floats]: ...


class AttentionScorer:
    """Safe to share between threads. Without a `reader`, the settings choose the model, which loads on first use."""

    def __init__(self, settings: Settings, reader: Reader | None) -> None:
        self._child: ChildReader | None = None
        if reader is None:
            self._child = None if settings.deadline is None else ChildReader(settings)
            reader = self._child or LocalReader(settings)
        self._reader, self._deadline = reader, settings.deadline
        self._backlog = Backlog(QUEUED_OUTPUTS)
        self._lock = Lock()
        self._interest: LRUCache[str, Floats] = LRUCache(CACHED_BYTES, getsizeof=lambda found: found.nbytes + 400)
        self._unreported: LRUCache[str, int] = LRUCache(COUNTED_CONVERSATIONS)
        self._warned = False

    def prepare(self, situation: Situation) -> None:
        """With a deadline, have the outputs that the agent has just answered read in the background."""
        if self._deadline is not None:
            history = situation.history
            self._queue(situation, history.outputs_in((situation.seen or 0) - 1, len(history.turns) - 1))

    def __call__(self, situation: Situation, outputs: Sequence[Output], work: Work, /) -> list[Scored]:
        by_text = score_by_text(situation, outputs, work)
        turns, conversation = situation.history.turns, situation.conversation
        windows = {o.slot: windows_of(o, turns[o.turn + 1], conversation) for o in outputs if o.turn + 1 < len(turns)}
        scores = {output.slot: np.array(one.scores) for output, one in zip(outputs, by_text, strict=True)}
        every = [window for of_output in windows.values() for window in of_output]
        wanted = shortlist(every, scores)
        self._fetch_kept(conversation, every)

        def unread() -> list[Output]:
            return [output for output in outputs if any(self._known(w) is None for w in windows.get(output.slot, ()))]

        if self._deadline is None:
            interest = {window: self._read(self._reader, window) for window in wanted}
        else:
            # These were dropped from a full queue, failed, or were last read before a restart.
            self._queue(situation, unread())
            self._backlog.wait(conversation, self._deadline)
            work.unread_tokens += sum(output.tokens for output in unread())
            interest = {window: found for window in wanted if (found := self._known(window)) is not None}
        with self._lock:
            work.model_tokens += self._unreported.pop(conversation, 0)
        pairs = zip(by_text, blended(scores, interest).values(), strict=True)
        return [replace(one, scores=moved.tolist()) for one, moved in pairs]

    def close(self) -> None:
        """End the reading in the background. A reader that was passed in is its owner's to close."""
        self._warned = True  # a read that fails now is no news
        self._backlog.close()
        if self._child:
            self._child.close()

    def _fetch_kept(self, conversation: str, windows: Sequence[Window]) -> None:
        if isinstance(self._reader, Keeper) and (missing := [w.key for w in windows if self._known(w) is None]):
            found = self._reader.kept(conversation, missing)
            with self._lock:
                self._interest.update(found)

    def _queue(self, situation: Situation, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if output.tokens >= SMALLEST_TOKENS:
                answer = situation.history.turns[output.turn + 1]
                job = partial(self._read_output, self._reader, output, answer, situation.conversation)
                # The text tells apart forks of one conversation.
                self._backlog.add(situation.conversation, (output.slot, output.text, answer.said), job)

    def _read_output(self, reader: Reader, output: Output, answer: Turn, conversation: str) -> None:
        try:
            for window in windows_of(output, answer, conversation) if can_cut(output) else ():
                self._read(reader, window)
        except AttnCompressError as error:
            if not self._warned:
                self._warned = True
                log.warning("text signals alone score what the scoring model cannot read: %s", error)

    def _read(self, reader: Reader, window: Window) -> Floats:
        if (interest := self._known(window)) is None:
            reading = reader.read(window.prompt(reader.info()))
            interest = window.interest(reading)
            with self._lock:
                self._interest[window.key] = interest
                earlier = self._unreported.get(window.conversation, 0)
                self._unreported[window.conversation] = earlier + reading.model_tokens
            if isinstance(reader, Keeper):
                reader.keep(window.conversation, window.key, interest)
        return interest

    def _known(self, window: Window) -> Floats | None:
        with self._lock:
            return self._interest.get(window.key)

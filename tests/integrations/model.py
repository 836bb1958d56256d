"""A scripted model that reads a log, works on until the log is cut, and then asks for all of it back."""

import asyncio
import json
import time

from attncompress.cuts.note import NOTE
from attncompress.cuts.render import NOTICE
from attncompress.stats.summary import Summary
from tests.auto.helpers import FOLDS_ALL
from tests.histories import log
from tests.mock_provider import Reply, ToolCall

LOG = log(180, "設定")
"""Under the 10,000 characters at which mini-swe-agent elides an output."""
MOST_FILLERS = 8
FREE_EDITS = {"edits": "auto", "arrival": "none", "cache_read_price": 1, "cache_write_price": 1}
"""With no cache to lose, only bound thinking and the working set keep `auto` from an edit."""
LONG_TASK = 14
"""After this many reads of the log, the first is behind the working set."""


def read_file(path):
    return ToolCall("read_file", {"path": path})


def expand(output_id, **arguments):
    return ToolCall("expand", {"id": output_id, **arguments})


class Reading:
    def __init__(self, read=read_file, recall=expand, last="done", thinking=None):
        self.read, self.recall, self.last, self.thinking = read, recall, last, thinking
        self.cut = self.recalled = None
        self.turns = 0

    def __call__(self, seen):
        self.turns += 1
        if self.cut:
            self.recalled = seen.results[-1]
            return self.last
        if seen.results and (notice := NOTICE.search(seen.results[0])) and self.recall:
            self.cut = seen.results[0]
            return self._reply(self.recall(notice["id"]))
        if self.turns > MOST_FILLERS:
            return self.last
        return self._reply(self.read("small.txt" if self.turns > 1 else "build.log"))

    def check(self):
        assert self.cut, "the log was never cut"
        assert len(self.cut) < len(LOG) / 2
        assert LOG in self.recalled

    def _reply(self, call):
        return Reply(f"Turn {self.turns}.", [call], thinking=self.thinking)


def long_task(read=read_file, last="done", thinking=None):
    """A script that reads the log again and again, and ends any later task at once."""

    def script(seen):
        ending = Reply(last, thinking=thinking) if isinstance(last, str) else last
        return Reply("Next.", [read("build.log")], thinking) if len(seen.results) < LONG_TASK else ending

    return script


class Folding:
    """A script whose first task fills much of a context. In the second, it recalls the first call of a fold."""

    def __init__(self, read=read_file, last="done", thinking=None):
        self.read, self.last, self.thinking = read, last, thinking
        self.turns, self.recalled = 0, None

    def __call__(self, seen):
        self.turns += 1
        note = NOTE.search(json.dumps(seen.messages).replace('\\"', '"'))
        if self.turns <= LONG_TASK:
            return Reply("Next.", [self.read("build.log")], self.thinking)
        if note and self.turns == LONG_TASK + 2:
            return Reply("Once more.", [expand(f"{note['id']}.1")], self.thinking)
        if note and self.turns == LONG_TASK + 3:
            self.recalled = seen.results[-1]
        return Reply(self.last, thinking=self.thinking)


def fold_everything(monkeypatch):
    """Make compressors that are built from now on fold a short history too."""
    monkeypatch.setattr("attncompress.methods.auto.EditPolicy", lambda: FOLDS_ALL)


def observed(compressor, monkeypatch):
    """A list that grows by the input, cached and output tokens of each reply that the compressor is told of."""
    record_reply, counts = compressor.record_reply, []

    def noting(result, usage, *, in_store=True, **more):
        if in_store:
            counts.append((usage.input, usage.read or 0, usage.output))
        record_reply(result, usage, in_store=in_store, **more)

    monkeypatch.setattr(compressor, "record_reply", noting)
    return counts


def only_session(compressor, *, shadow=False):
    """The one session that `stats` would list, which must hold every request."""
    summary = Summary(compressor.store.tallies(None), shadow=shadow)
    [session] = summary.sessions.values()
    assert session.counts["requests"] == summary.total["requests"]
    return session


def billed(mock):
    return [(seen.usage.total, seen.usage.read, seen.output_tokens) for seen in mock.requests]


def loop_stays_free(compressor, monkeypatch, work):
    """Whether the event loop turns while a compression is under way."""
    compress, ticks, seen = compressor.compress, [], []

    def slow(*args, **options):
        before, deadline = len(ticks), time.monotonic() + 2
        while len(ticks) == before and time.monotonic() < deadline:
            time.sleep(0.005)
        seen.append(len(ticks) > before)
        return compress(*args, **options)

    async def run():
        task = asyncio.ensure_future(work())
        while not task.done():
            ticks.append(await asyncio.sleep(0.005))
        await task

    monkeypatch.setattr(compressor, "compress", slow)
    asyncio.run(run())
    return bool(seen) and all(seen)

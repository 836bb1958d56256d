"""A scripted model that reads a log, works on until the log is cut, and then asks for all of it back."""

import asyncio
import time

from attncompress.cuts.render import NOTICE
from tests.histories import log
from tests.mock_provider import Reply, ToolCall

LOG = log(180, "設定")
"""Under the 10,000 characters at which mini-swe-agent elides an output."""
MOST_FILLERS = 8
FREE_EDITS = {"edits": "auto", "arrival": "none", "cache_read_price": 1, "cache_write_price": 1}
"""With no cache to lose, only bound thinking keeps `auto` from an edit."""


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

"""Hints, from the text of a history alone, of what the agent will come back to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import log, log1p

from attncompress.history.turns import Output, Turn
from attncompress.methods.auto.lines import Lines, names_in
from attncompress.methods.base import Situation

Signals = dict[str, float]

QUOTABLE_CHARS = 16
RECENT_TURNS = 4
FOCUS_CHARS = 1000

_PART = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_FILE = re.compile(r"[\w-]+\.[A-Za-z]\w{0,5}\b")
_TEST = re.compile(r"[_.](?:test|spec)\.|^test_")
_COMMENT = re.compile(r"\s*(?:#|//|/?\*|\"\"\")")


class TurnVocabulary:
    """What the agent and its user wrote in one turn."""

    def __init__(self, turn: Turn) -> None:
        text = "\n".join([turn.action, *turn.user_texts])
        self.names, self.rows = frozenset(names_in(text)), quotable(text.split("\n"))
        prose = "\n".join(
            [turn.assistant_text, *(said[:2000] for said in turn.user_texts), *(c.text[:300] for c in turn.calls)]
        )
        self.parts = frozenset(map(str.lower, _PART.findall(prose)))
        self.files = frozenset(_FILE.findall(prose))
        self.written = {_base(path) for call in turn.calls for path in call.purpose.writes}


def quotable(rows: Iterable[str]) -> frozenset[str]:
    return frozenset(row for row in map(str.strip, rows) if len(row) >= QUOTABLE_CHARS)


class Focus:
    """What a conversation is about at the moment of an edit, and what will be in view after it."""

    def __init__(self, situation: Situation, outputs: Sequence[Output]) -> None:
        history, open_slots = situation.history, {output.slot for output in outputs}
        self._now, self._task_start = len(history.turns), max(history.task_starts, default=0)
        vocabularies = [
            Turn(0, user_texts=[history.task]).analysis(TurnVocabulary),
            *(t.analysis(TurnVocabulary) for t in history.turns),
        ]
        # By the turn at which each last came up.
        self._said = {name: n for n, vocabulary in enumerate(vocabularies) for name in vocabulary.names}
        self._parts = {part: n for n, vocabulary in enumerate(vocabularies) for part in vocabulary.parts}
        self._named = {file: n for n, vocabulary in enumerate(vocabularies) for file in vocabulary.files}
        self._written = {file: n for n, vocabulary in enumerate(vocabularies) for file in vocabulary.written}
        self._reads = Counter(_base(path) for output in history.outputs for path in output.call.purpose.reads)
        self._writing = sum(bool(vocabulary.written) for vocabulary in vocabularies[-20:]) / 20
        self._quoted = frozenset().union(*(vocabulary.rows for vocabulary in vocabularies))
        self.names_in_view = {*self._said, *names_in(history.system)}
        self.rows_in_view = set(self._quoted)
        self._spread = Counter(name for output in outputs for name in output.analysis(Lines).names)
        asked = next((turn.user_texts for turn in reversed(history.turns) if turn.ends_task), [history.task])
        talk = [*asked, *(turn.assistant_text for turn in history.turns[-2:])]
        self._in_focus = {name for text in talk for name in names_in(text[:FOCUS_CHARS])}
        self._recent_names: set[str] = set()
        for output in history.outputs:
            if output.slot in open_slots:
                continue
            if cut := situation.cuts.get(output.slot):
                self.see(cut.text)
            else:
                self.names_in_view |= output.analysis(Lines).names
                self.rows_in_view |= quotable(output.analysis(Lines).rows)
            if output.turn >= self._now - RECENT_TURNS:
                self._recent_names |= output.analysis(Lines).names

    def see(self, text: str) -> None:
        self.names_in_view.update(names_in(text))

    def of_output(self, output: Output) -> Signals:
        purpose = output.call.purpose
        files = {_base(path) for path in purpose.reads + purpose.writes}
        return {
            "read": purpose.kind == "read",
            "edit_result": purpose.kind == "edit",
            "diff": purpose.kind == "diff",
            "search": purpose.kind == "search",
            "size": log(output.tokens / 1000),
            "age": log(self._now - output.turn + 1),
            "this_task": output.turn >= self._task_start,
            "new_task": self._task_start == self._now,
            "agent_writes": self._writing,
            "file_written": any(file in self._written for file in files),
            "file_written_lately": max((self._lately(self._written.get(file)) for file in files), default=0),
            "file_named_lately": max((self._lately(self._named.get(file)) for file in files), default=0),
            "file_reads": log1p(max((self._reads[file] for file in files), default=0)),
            "test_file": any(map(_TEST.search, files)),
            "document": any(file.endswith((".md", ".mdx", ".txt", ".rst")) for file in files),
        }

    def of_block(self, lines: Lines, index: int, shown_later: set[str]) -> Signals:
        block, names = lines.blocks[index], lines.block_names[index]
        rows = quotable(lines.rows[block.start : block.stop])
        unseen = len(rows - self.rows_in_view - shown_later)
        heading = lines.headings[block[-1]]
        defined = names_in(lines.rows[heading]) if heading is not None else []
        return {
            "unseen_lines": log((unseen + 0.05) / 10),
            "seen_share": 1 - unseen / max(len(rows), 1),
            "quoted_share": len(rows & self._quoted) / max(len(rows), 1),
            "names_said": log1p(sum(self._lately(self._said.get(name)) / self._spread[name] ** 0.5 for name in names)),
            "names_said_share": sum(name in self._said for name in names) / (len(names) + 1),
            "names_recent_share": len(self._recent_names.intersection(names)) / (len(names) + 1),
            "definition_said": max((self._lately(self._said.get(name)) for name in defined[:2]), default=0),
            "in_focus": not self._in_focus.isdisjoint(
                defined[:1] or [name for name in names if self._spread[name] == 1]
            ),
            "comments": sum(bool(_COMMENT.match(lines.rows[n])) for n in block) / len(block),
            "first_block": index == 0,
        }

    def of_name(self, name: str, count: int, is_defined: bool, is_file: bool) -> Signals:
        parts = [self._lately(self._parts.get(part.lower())) for part in _PART.findall(name)] or [0]
        return {
            "count": log(count),
            "spread": log(self._spread[name]),
            "defined": is_defined,
            "file_name": is_file,
            "parts_said": sum(parts) / len(parts),
            "all_parts_said": min(parts),
            "length": log(len(name) / 12),
            "capitals": name.isupper(),
            "public": name[0].isupper(),
            "test_name": name.lower().startswith("test"),
            "digits": any(map(str.isdigit, name)),
        }

    def _lately(self, turn: int | None) -> float:
        return 0.0 if turn is None else 1 / (1 + (self._now - turn) / 10)


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]

"""Hints, from the text of a history alone, of what the agent will come back to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import log, log1p

from attncompress.cuts.decision import View
from attncompress.history.turns import Output, Turn
from attncompress.methods.auto.lines import Lines, names_in

Signals = dict[str, float]

QUOTABLE_CHARS = 16
RECENT_TURNS = 4
FOCUS_CHARS = 1000

_PART = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_FILE = re.compile(r"[\w-]+\.[A-Za-z]\w{0,5}\b")
_TEST = re.compile(r"[_.](?:test|spec)\.|^test_")
_COMMENT = re.compile(r"\s*(?:#|//|/?\*|\"\"\")")


class TurnVocabulary:
    """The names, lines and files in what the agent and its user wrote in one turn."""

    def __init__(self, turn: Turn) -> None:
        text = "\n".join([turn.action, *turn.user_texts])
        self.names = frozenset(names_in(text))
        self.rows = quotable(text.split("\n"))
        # Long messages and arguments are mostly pasted text or code, which says little about the subject.
        openings = [*(said[:2000] for said in turn.user_texts), *(call.text[:300] for call in turn.calls)]
        prose = "\n".join([turn.assistant_text, *openings])
        self.parts = frozenset(parts_of(prose))
        """The words of the prose, and those that its identifiers are made of."""
        self.files = frozenset(_FILE.findall(prose))
        self.written = {file_name(path) for call in turn.calls for path in call.purpose.writes}


def parts_of(text: str) -> list[str]:
    """The words of a text, and those that its identifiers are made of, in lower case."""
    return [part.lower() for part in _PART.findall(text)]


def quotable(rows: Iterable[str]) -> frozenset[str]:
    """The lines that are long enough for a repeat of one to be a quotation."""
    return frozenset(row for row in map(str.strip, rows) if len(row) >= QUOTABLE_CHARS)


class Focus:
    """What a conversation is about at the moment of an edit of `outputs`, and what stays in view whatever it cuts."""

    def __init__(self, staying: View, outputs: Sequence[Output]) -> None:
        history = staying.history
        self._now = len(history.turns)
        self._task_start = history.task_start
        shown = staying.outputs_in(0, self._now)
        # The first task counts as turn 0 here, and the others follow it.
        by_turn = {0: TurnVocabulary(Turn(0, user_texts=[history.task]))}
        by_turn |= {turn + 1: history.turns[turn].analysis(TurnVocabulary) for turn in staying.shown_turns}
        vocabularies = list(by_turn.values())
        # Each of these four maps a word to the turn in which it last came up.
        self._said = {name: n for n, vocabulary in by_turn.items() for name in vocabulary.names}
        self._parts = {part: n for n, vocabulary in by_turn.items() for part in vocabulary.parts}
        self._named = {file: n for n, vocabulary in by_turn.items() for file in vocabulary.files}
        self._written = {file: n for n, vocabulary in by_turn.items() for file in vocabulary.written}
        self._reads = Counter(file_name(path) for output in shown for path in output.call.purpose.reads)
        self._writing = sum(bool(vocabulary.written) for vocabulary in vocabularies[-20:]) / 20
        self._quoted = frozenset().union(*(vocabulary.rows for vocabulary in vocabularies))
        self._spread = Counter(name for output in outputs for name in output.analysis(Lines).names)
        """In how many of the outputs each name occurs."""
        talk = [*history.task_texts, *(turn.assistant_text for turn in history.turns[-2:])]
        self._in_focus = {name for text in talk for name in names_in(text[:FOCUS_CHARS])}

        self.names_in_view = {*self._said, *names_in(history.system)}
        self.rows_in_view = set(self._quoted)
        self._recent_names: set[str] = set()
        edited = {output.slot for output in outputs}
        for output in shown:
            if output.slot in edited:
                continue
            if output.slot in staying.cuts:
                self.names_in_view.update(names_in(staying.text_of(output)))
            else:
                self.names_in_view |= output.analysis(Lines).names
                self.rows_in_view |= quotable(output.analysis(Lines).rows)
            if output.turn >= self._now - RECENT_TURNS:
                self._recent_names |= output.analysis(Lines).names

    def of_output(self, output: Output) -> Signals:
        purpose = output.call.purpose
        files = {file_name(path) for path in purpose.reads + purpose.writes}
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
        block = lines.blocks[index]
        names = lines.block_names[index]
        rows = quotable(lines.rows[block.start : block.stop])
        unseen = len(rows - self.rows_in_view - shown_later)
        heading = lines.headings[block[-1]]
        defined = names_in(lines.rows[heading]) if heading is not None else []
        telling_names = defined[:1] or [name for name in names if self._spread[name] == 1]
        return {
            "unseen_lines": log((unseen + 0.05) / 10),
            "seen_share": 1 - unseen / max(len(rows), 1),
            "quoted_share": len(rows & self._quoted) / max(len(rows), 1),
            "names_said": log1p(sum(self._lately(self._said.get(name)) / self._spread[name] ** 0.5 for name in names)),
            "names_said_share": sum(name in self._said for name in names) / (len(names) + 1),
            "names_recent_share": len(self._recent_names.intersection(names)) / (len(names) + 1),
            "definition_said": max((self._lately(self._said.get(name)) for name in defined[:2]), default=0),
            "in_focus": not self._in_focus.isdisjoint(telling_names),
            "comments": sum(bool(_COMMENT.match(lines.rows[n])) for n in block) / len(block),
            "first_block": index == 0,
        }

    def of_name(self, name: str, *, count: int, is_defined: bool, is_file: bool) -> Signals:
        parts = [self._lately(self._parts.get(part)) for part in parts_of(name)] or [0]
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
        """1 for the present turn, falling towards 0 with age. 0 for something that has never come up."""
        return 0.0 if turn is None else 1 / (1 + (self._now - turn) / 10)


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]

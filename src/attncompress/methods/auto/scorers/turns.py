"""How many look-ups it is expected to add if a turn is folded, and not cut. The model is log-linear."""

from collections.abc import Collection, Iterator
from math import exp, log, log1p

from attncompress import deadline
from attncompress.history.turns import History, Turn
from attncompress.methods.auto.lines import Lines, names_in
from attncompress.methods.auto.scorers.signals import Signals, TurnVocabulary, file_name, parts_of, quotable
from attncompress.methods.auto.scorers.text import weigh
from attncompress.methods.auto.scorers.weights import FOLDING

SCORED_TURNS = 100
"""An agent so seldom goes back to an older turn that folding it is taken to cause no look-up."""
HALF_LIFE_TURNS = 10


class _Contents:
    """The names and lines that one turn puts in view."""

    def __init__(self, turn: Turn) -> None:
        calls = "\n".join(call.text for call in turn.calls)
        purposes = [call.purpose for call in turn.calls]
        shown = [output.analysis(Lines) for output in turn.outputs]
        viewed = [output.analysis(Lines) for output in turn.outputs if output.call.purpose.kind in ("read", "diff")]
        self.writes = any(purpose.writes for purpose in purposes)
        self.files = {file_name(path) for purpose in purposes for path in purpose.reads + purpose.writes}
        self.called_names = frozenset(names_in(calls))
        self.called_rows = quotable(calls.split("\n"))
        self.output_names = frozenset[str]().union(*(lines.names for lines in shown))
        self.viewed_rows = quotable(row for lines in viewed for row in lines.rows)


def expected_look_ups(history: History, candidates: Collection[int]) -> dict[int, float]:
    """For each of these turns, the look-ups that are expected to follow if all of them are folded."""
    expected = dict.fromkeys(candidates, 0.0)
    for position, signals in turn_signals(history, candidates):
        expected[position] = exp(min(FOLDING["bias"] + weigh(signals, FOLDING), 0))
    return expected


def turn_signals(history: History, candidates: Collection[int]) -> Iterator[tuple[int, Signals]]:
    """The signals of each candidate that is recent enough to be scored. A name or line counts for its latest turn."""
    now = len(history.turns)
    scored = range(max(now - SCORED_TURNS, 0), now)
    vocabularies = {position: history.turns[position].analysis(TurnVocabulary) for position in scored}
    lately = {position: 1 / (1 + (now - position) / HALF_LIFE_TURNS) for position in scored}
    parts_said = {part: lately[position] for position in scored for part in vocabularies[position].parts}
    files_named = {file: lately[position] for position in scored for file in vocabularies[position].files}
    files_written = {file: lately[position] for position in scored for file in vocabularies[position].written}
    talk = "\n".join([*history.task_texts, *(turn.assistant_text for turn in history.turns[-2:])])[:8000]
    parts_in_focus = set(parts_of(talk))
    writing = sum(bool(vocabularies[position].written) for position in scored[-20:]) / 20

    seen: set[str] = set()
    for position in scored:
        seen.update(names_in("\n".join(history.turns[position].user_texts)))
        if position not in candidates:
            contents = history.turns[position].analysis(_Contents)
            seen.update(vocabularies[position].names, contents.called_rows, contents.output_names, contents.viewed_rows)

    for position in reversed(scored):
        if position not in candidates:
            continue
        deadline.check()
        contents = history.turns[position].analysis(_Contents)
        called_names = contents.called_names - seen
        output_names = contents.output_names - seen - called_names
        name_parts = [parts for name in called_names | output_names if (parts := parts_of(name))]
        signals: Signals = {
            "age": log(now - position),
            "this_task": position >= history.task_start,
            "new_task": history.task_start == now,
            "agent_writes": writing,
            "writes": contents.writes,
            "called_names": log1p(len(called_names)),
            "called_lines": log1p(len(contents.called_rows - seen)),
            "output_names": log1p(len(output_names)),
            "viewed_lines": log1p(len(contents.viewed_rows - seen)),
            "names_in_parts_said": log1p(sum(min(parts_said.get(part, 0) for part in parts) for parts in name_parts)),
            "names_in_focus": log1p(sum(parts_in_focus.issuperset(parts) for parts in name_parts)),
            "file_named_lately": max((files_named.get(file, 0) for file in contents.files), default=0),
            "file_written_lately": max((files_written.get(file, 0) for file in contents.files), default=0),
        }
        yield position, signals
        seen.update(called_names, output_names, contents.called_rows, contents.viewed_rows)

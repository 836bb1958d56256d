"""One view of a history, whatever its wire format: a task, then turns of actions and outputs."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

from attncompress.history.calls import Purpose, classify, command_in
from attncompress.history.prompts import gives_new_task
from attncompress.history.secrets import find_secrets
from attncompress.history.text import Span, digest, estimate_tokens, merge_spans

Message = dict[str, Any]
Path = tuple[int | str, ...]
"""The keys that lead from the message list to one value in it."""

Slot = tuple[int, int]
"""Names an output: its turn, and its position among that turn's outputs. Both count from 0."""

MASK = "\ufdd0"
"""Stands for each character of a secret in stored text. Unicode reserves this character, so real text lacks it."""
RESERVED = "\ufdd1"
"""Opens a note that is stored with a text, such as its line numbers. Unicode reserves this character too."""
_RESERVED = re.compile(f"[{MASK}{RESERVED}]+")

Value = TypeVar("Value")


def reserved_spans(text: str) -> list[Span]:
    """Where a text holds `MASK` or `RESERVED` itself. They are masked like secrets, lest they be misread."""
    if text.isascii():
        return []
    return [run.span() for run in _RESERVED.finditer(text)]


class CachesAnalyses:
    """Base of the parts of a history, which are reused from request to request along with their cached analyses."""

    def analysis(self, analyse: Callable[[Self], Value]) -> Value:
        """The result of `analyse(self)`, worked out once. The function is the cache's key, so pass no fresh lambda."""
        # Through `vars`, because a subclass may be frozen.
        known: dict[object, Value] = vars(self).setdefault("_analyses", {})
        if analyse not in known:
            known[analyse] = analyse(self)
        return known[analyse]


@dataclass(frozen=True)
class Call:
    """One call of a tool by the agent."""

    name: str
    arguments: dict[str, Any]
    """The call's arguments. Free-form input, which is not a JSON object, is under the key "input"."""
    by_program: bool = False
    """A program at the provider made this call and reads its result. The model sees neither."""

    @cached_property
    def command(self) -> str:
        """The shell command or script that the call runs, if any."""
        return command_in(self.arguments)

    @cached_property
    def purpose(self) -> Purpose:
        return classify(self.name, self.arguments)

    @cached_property
    def text(self) -> str:
        """The argument values, as the agent wrote them."""
        found: list[str] = []
        waiting: list[Any] = [self.arguments]
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict):
                waiting.extend(value[key] for key in sorted(value, reverse=True))
            elif isinstance(value, list):
                waiting.extend(reversed(value))
            else:
                found.append(str(value))
        return "\n".join(found)


@dataclass(frozen=True)
class Output(CachesAnalyses):
    """One stretch of tool output that can be cut. A result with several text parts has several."""

    text: str
    slot: Slot
    call: Call
    path: Path
    _: KW_ONLY
    literal: Span | None = None
    """For JSON-wrapped output: where this text's string literal lies in the value at `path`."""
    failed: bool = False
    """The client marked the result as an error."""
    key: str = ""
    """For JSON-wrapped output: the key whose value this text is."""

    @property
    def turn(self) -> int:
        return self.slot[0]

    @cached_property
    def digest(self) -> str:
        return digest(self.text)

    @cached_property
    def secrets(self) -> list[Span]:
        """The spans of the text that must not be stored, sorted and disjoint."""
        return merge_spans([*find_secrets(self.text), *reserved_spans(self.text)])

    @cached_property
    def masked(self) -> str:
        """What may be stored: the text with its secrets blanked out, and every line and character in its place."""
        pieces = []
        position = 0
        for start, end in self.secrets:
            pieces += [self.text[position:start], re.sub(".", MASK, self.text[start:end])]
            position = end
        return "".join([*pieces, self.text[position:]])

    @cached_property
    def id(self) -> str:
        """The recall id. Only someone who saw the text can know it, and it gives no way to guess a secret."""
        return digest(self.masked) if self.secrets else self.digest

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


@dataclass
class Turn(CachesAnalyses):
    """What the agent said and did, and everything that came back before it spoke again."""

    start: int
    """The position of the turn's first message in the request."""
    assistant_text: str = ""
    calls: list[Call] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    user_texts: list[str] = field(default_factory=list)
    """User messages after the outputs, whether the user or the client wrote them."""
    instructions: list[str] = field(default_factory=list)
    """System messages after the outputs."""
    has_signed_thinking: bool = False
    """The turn holds signed thinking, which a provider may bind to everything before it."""
    call_ids: list[str] = field(default_factory=list)
    """The id of each call, or "" for a call that has none."""
    returned: list[tuple[str, str]] = field(default_factory=list)
    """Each text that a tool returned, with any JSON around its outputs, after the id of the call that it answers."""
    wrapper_tokens: int = 0
    """Estimated tokens of the JSON around the turn's outputs."""
    is_plain: bool = True
    """The turn's messages hold nothing but text, thinking, calls and results in text. An image is not plain."""
    chain: tuple[str, str, str] = ("", "", "")
    """A cache for `ConversationKeys`: the hash of all before this turn when last hashed, and the turn's two hashes."""

    @property
    def action(self) -> str:
        """Everything that the agent wrote in this turn."""
        return "\n".join([self.assistant_text, *(call.text for call in self.calls)])

    @cached_property
    def ends_task(self) -> bool:
        """Whether this is a final reply, which the user has followed with a new task."""
        if self.calls or self.outputs:
            return False
        return gives_new_task(self.user_texts)

    @cached_property
    def assistant_tokens(self) -> int:
        """Estimated tokens of the agent's text and of the calls that the model sees."""
        call_texts = [call.text for call in self.calls if not call.by_program]
        return estimate_tokens("\n".join([self.assistant_text, *call_texts]))

    @cached_property
    def message_tokens(self) -> int:
        """Estimated tokens of the user and system messages, which are always sent."""
        return sum(map(estimate_tokens, self.user_texts + self.instructions))

    @cached_property
    def fixed_tokens(self) -> int:
        """Estimated tokens of all that is never cut, which is everything but the outputs."""
        return self.assistant_tokens + self.message_tokens + self.wrapper_tokens

    @cached_property
    def tokens(self) -> int:
        return self.fixed_tokens + sum(output.tokens for output in self.outputs)

    @cached_property
    def late_answers(self) -> set[str]:
        """The ids of earlier turns' calls that are answered in this turn."""
        return {call_id for call_id, _ in self.returned}.difference(self.call_ids)

    @cached_property
    def results(self) -> list[Output]:
        """For each call, all that it returned in this turn as one output. A result of several texts has no path."""
        results = []
        for call_id, call in zip(self.call_ids, self.calls, strict=True):
            texts = [text for answered, text in self.returned if answered == call_id]
            parts = [output for output in self.outputs if output.call == call]
            whole = next((output for output in parts if [output.text] == texts), None)
            if whole is None:
                lines = [text if text.endswith("\n") else f"{text}\n" for text in texts[:-1]]
                failed = any(output.failed for output in parts)
                whole = Output("".join(lines + texts[-1:]), slot=(-1, -1), call=call, path=(), failed=failed)
            results.append(whole)
        return results

    @cached_property
    def output_ids(self) -> list[str]:
        return [output.id for output in self.outputs]


@dataclass
class History:
    """A conversation as one request holds it: the system prompt, the first task, and the turns since."""

    system: str = ""
    task: str = ""
    """The user's messages before the agent's first turn."""
    turns: list[Turn] = field(default_factory=list)

    @cached_property
    def outputs(self) -> list[Output]:
        return [output for turn in self.turns for output in turn.outputs]

    def outputs_in(self, start: int, end: int) -> list[Output]:
        """The outputs of turns start to end, end excluded. A negative bound counts as 0."""
        return [output for turn in self.turns[max(start, 0) : max(end, 0)] for output in turn.outputs]

    @cached_property
    def task_starts(self) -> list[int]:
        """The turns that answer a new task of the user's. The last may be the turn that this request asks for."""
        return [n for n, turn in enumerate(self.turns, 1) if turn.ends_task]

    @property
    def task_start(self) -> int:
        """The first turn of the task in hand. At a person's new task, that is the turn which is due."""
        return self.task_starts[-1] if self.task_starts else 0

    @property
    def task_texts(self) -> list[str]:
        """The user's messages that set the task in hand."""
        return self.turns[self.task_start - 1].user_texts if self.task_start else [self.task]

    def until(self, turns: int) -> "History":
        """The history as it stood after this many turns."""
        return History(self.system, self.task, self.turns[:turns])

    @cached_property
    def opening_tokens(self) -> int:
        """Estimated tokens of the system prompt and the first task."""
        return estimate_tokens(self.system) + estimate_tokens(self.task)

    @cached_property
    def tokens(self) -> int:
        return self.opening_tokens + sum(turn.tokens for turn in self.turns)

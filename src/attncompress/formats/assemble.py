"""Group a format's events into turns, and pair each output with its call."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from attncompress.formats.events import Event, Instruction, NotPlain, Returned, Said, UserText, make_call
from attncompress.formats.wrapped import key_of, unwrap
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Call, History, Message, Output, Path, Turn

Events = Callable[[Message, int], Iterator[Event]]

_UNKNOWN_CALL = Call("", {})

# What an agent without tool calls puts around an observation, and how its model writes an action.
_ENVELOPE_START = re.compile(
    r"\s*(?:<returncode>|<exception>|<(?:tool_response|tool_result|observation|function_results)>"
    r'|\{\s*"returncode"|OBSERVATION:|Observation:|EXECUTION RESULT of \[|New Terminal Output:'
    r"|Current Terminal Screen:|\[\w+(?: for [^\n]{0,300})?\] Result:)"
)
_ENVELOPE_END = re.compile(r"\(Current directory: [^\n]*\)\s+bash-\$\s*\Z")
_FUNCTION = re.compile(r"<function=([\w.-]+)>")
_PARAMETER = re.compile(r"<parameter=(\w+)>([^<]*+(?:<(?!/?parameter)[^<]*+)*+)")
_OTHER_ACTION = re.compile(r'^Action:|</\w+>\s*\Z|"(?:keystrokes|command|action)"\s*:', re.MULTILINE)


def assemble(messages: Sequence[Message], events: Events, earlier: History | None = None, shared: int = 0) -> History:
    """The history that these messages hold, read with an API's `read`.

    `earlier` is the history of a request that had the same first `shared` messages. Its turns there are reused, with
    their cached analyses, so that only the new messages are read.
    """
    earlier = earlier or History()
    # The last turn that starts among the shared messages may have grown, so it is read again.
    reused = max(bisect_left(earlier.turns, shared, key=lambda turn: turn.start) - 1, 0)
    turns = earlier.turns[:reused]
    instructions: list[str] = []
    task: list[str] = []
    first_unread = 0
    if reused:
        instructions.append(earlier.system)
        task.append(earlier.task)
        first_unread = earlier.turns[reused].start
    calls = {call_id: call for turn in turns for call_id, call in zip(turn.call_ids, turn.calls, strict=True)}
    is_agent_speaking = False
    for position, message in enumerate(messages[first_unread:], first_unread):
        if message.get("role") in ("user", "tool"):
            is_agent_speaking = False
        for event in events(message, position):
            match event:
                case NotPlain():
                    if turns:
                        turns[-1].is_plain = False
                case Instruction() if turns:
                    turns[-1].instructions.append(event.text)
                case Instruction():
                    instructions.append(event.text)
                case Said():
                    if not is_agent_speaking:
                        turns.append(Turn(start=position))
                    _add_to_turn(turns[-1], event, calls)
                    is_agent_speaking = True
                case Returned() if turns:
                    call = _answered_call(event, turns[-1], calls)
                    turns[-1].returned.append((str(event.call_id or ""), event.text))
                    if not call.by_program:
                        _add_output(turns, event.text, event.path, call, failed=event.failed)
                    is_agent_speaking = False
                case UserText() if turns:
                    # An agent that has tool calls gets its results that way, so its user messages are the user's.
                    action = None if calls else _observed_call(turns[-1].assistant_text, event.text)
                    if action:
                        _add_output(turns, event.text, event.path, action)
                    else:
                        turns[-1].user_texts.append(event.text)
                case _:
                    task.append(event.text)
    for turn, earlier_turn in zip(turns[reused:], earlier.turns[reused:], strict=False):
        _reuse_outputs(turn, earlier_turn)
    return History(system="\n".join(instructions), task="\n".join(task), turns=turns)


def _reuse_outputs(turn: Turn, earlier_turn: Turn) -> None:
    """Swap each unchanged output of a turn that was read again for its earlier object, which has cached analyses."""
    for index, (output, earlier_output) in enumerate(zip(turn.outputs, earlier_turn.outputs, strict=False)):
        if output == earlier_output:
            turn.outputs[index] = earlier_output


def _answered_call(event: Returned, turn: Turn, calls: dict[str, Call]) -> Call:
    """The call that a result answers: by its id, or else by its tool's name and its order among the turn's results."""
    call_id = str(event.call_id or "")
    if not event.answers or (call_id and call_id in calls):
        return calls.get(call_id, _UNKNOWN_CALL)
    name, nth = event.answers
    calls_of_tool = (call for call in turn.calls if call.name == name)
    return next(islice(calls_of_tool, nth, None), _UNKNOWN_CALL)


def _add_to_turn(turn: Turn, event: Said, calls: dict[str, Call]) -> None:
    """Add a part of an assistant message to its turn, and enter its call in `calls` under the call's id."""
    if event.signed:
        turn.has_signed_thinking = True
    if event.text:
        turn.assistant_text = f"{turn.assistant_text}\n{event.text}" if turn.assistant_text else event.text
    if event.call:
        call_id = str(event.call_id or "")
        turn.calls.append(event.call)
        turn.call_ids.append(call_id)
        calls[call_id] = event.call


def _add_output(turns: list[Turn], text: str, path: Path, call: Call, *, failed: bool = False) -> None:
    """Add a result to the last turn: as one output, or as one for each long string if the result is JSON."""
    turn = turns[-1]
    wrapper_tokens = estimate_tokens(text)
    for inner, literal in unwrap(text):
        output = Output(
            text=inner,
            slot=(len(turns) - 1, len(turn.outputs)),
            call=call,
            path=path,
            literal=literal,
            failed=failed,
            key=key_of(text, literal),
        )
        turn.outputs.append(output)
        wrapper_tokens -= output.tokens
    turn.wrapper_tokens += max(wrapper_tokens, 0)


def _observed_call(assistant_text: str, reply: str) -> Call | None:
    """The action in an assistant's text that a user message answers, or None if the user may have typed the message.

    An agent without tool calls gets its observations as user messages. Telling one takes two signs: the assistant's
    text holds an action, and the reply has a harness's envelope. A user who pastes a log after a suggested command
    shows only the first.
    """
    if not (_ENVELOPE_START.match(reply) or _ENVELOPE_END.search(reply[-500:])):
        return None
    function = _FUNCTION.search(assistant_text)
    if function:
        return make_call(function[1], dict(_PARAMETER.findall(assistant_text, function.end())))
    between_fences = assistant_text.split("```")
    if len(between_fences) >= 3:
        _language, _, command = between_fences[-2].partition("\n")
        return make_call("bash", {"command": command.strip()})
    if _OTHER_ACTION.search(assistant_text):
        return make_call("action", {"input": assistant_text})
    return None

"""Group a format's events into turns, and pair each output with its call."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from attncompress.formats.events import Event, Instruction, Returned, Said, UserText
from attncompress.formats.observations import observed_call
from attncompress.formats.wrapped import key_of, unwrap
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Call, History, Message, Output, Path, Turn

Events = Callable[[Message, int], Iterator[Event]]

_UNKNOWN_CALL = Call("", {})


def assemble(messages: Sequence[Message], events: Events, earlier: History | None = None, shared: int = 0) -> History:
    """`earlier` is the history of a request that had the same first `shared` messages. Its turns there are reused."""
    earlier = earlier or History()
    # The last turn that starts among them may have grown.
    reused = max(bisect_left(earlier.turns, shared, key=lambda turn: turn.start) - 1, 0)
    turns, resume = earlier.turns[:reused], earlier.turns[reused].start if reused else 0
    instructions, task = ([earlier.system], [earlier.task]) if reused else ([], [])
    calls = {call_id: call for turn in turns for call_id, call in zip(turn.call_ids, turn.calls, strict=True)}
    speaking = False
    for position, message in enumerate(messages[resume:], resume):
        speaking = speaking and message.get("role") not in ("user", "tool")
        for event in events(message, position):
            match event:
                case Instruction():
                    (turns[-1].instructions if turns else instructions).append(event.text)
                case Said():
                    if not speaking:
                        turns.append(Turn(position))
                    _add_speech(turns[-1], event, calls)
                    speaking = True
                case Returned() if turns:
                    call = _answered(event, turns[-1], calls)
                    if not call.by_program:
                        _add_output(turns, event.text, event.path, call, event.failed)
                    speaking = False
                case UserText() if turns:
                    # An agent that has tool calls gets its results that way, so its user messages are a person's.
                    if not calls and (action := observed_call(turns[-1].assistant_text, event.text)):
                        _add_output(turns, event.text, event.path, action)
                    else:
                        turns[-1].user_texts.append(event.text)
                case _:
                    task.append(event.text)
    for turn, before in zip(turns[reused:], earlier.turns[reused:], strict=False):
        # An output that is unchanged brings along all that was worked out about it.
        turn.outputs[: len(before.outputs)] = [
            old if old == new else new for new, old in zip(turn.outputs, before.outputs, strict=False)
        ]
    return History("\n".join(instructions), "\n".join(task), turns)


def _answered(event: Returned, turn: Turn, calls: dict[str, Call]) -> Call:
    call_id = str(event.call_id or "")
    if not event.answers or (call_id and call_id in calls):
        return calls.get(call_id, _UNKNOWN_CALL)
    name, nth = event.answers
    return next(islice((call for call in turn.calls if call.name == name), nth, None), _UNKNOWN_CALL)


def _add_speech(turn: Turn, event: Said, calls: dict[str, Call]) -> None:
    turn.has_signed_thinking |= event.signed
    if event.text:
        turn.assistant_text = f"{turn.assistant_text}\n{event.text}" if turn.assistant_text else event.text
    if event.call:
        turn.calls.append(event.call)
        turn.call_ids.append(str(event.call_id or ""))
        calls[turn.call_ids[-1]] = event.call


def _add_output(turns: list[Turn], text: str, path: Path, call: Call, failed: bool = False) -> None:
    outputs = turns[-1].outputs
    wrapper = estimate_tokens(text)
    for inner, literal in unwrap(text):
        outputs.append(
            Output(inner, (len(turns) - 1, len(outputs)), call, path, literal, failed, key_of(text, literal))
        )
        wrapper -= outputs[-1].tokens
    turns[-1].wrapper_tokens += max(wrapper, 0)

"""Group a format's events into turns, and pair each output with its call."""

from collections.abc import Callable, Iterator, Sequence

from attncompress.formats.events import Event, Instruction, Returned, Said, UserText
from attncompress.formats.observations import observed_call
from attncompress.formats.wrapped import unwrap
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Call, History, Message, Output, Path, Turn

Events = Callable[[Message, int], Iterator[Event]]

_UNKNOWN_CALL = Call("", {})


def assemble(messages: Sequence[Message], events: Events, system: str = "") -> History:
    instructions, task = [system] if system else [], list[str]()
    turns: list[Turn] = []
    calls: dict[str, Call] = {}
    speaking = False
    for position, message in enumerate(messages):
        speaking = speaking and message.get("role") not in ("user", "tool")
        for event in events(message, position):
            match event:
                case Instruction():
                    instructions.append(event.text)
                case Said():
                    if not speaking:
                        turns.append(Turn(position))
                    _add_speech(turns[-1], event, calls)
                    speaking = True
                case Returned() if turns:
                    call = calls.get(str(event.call_id), _UNKNOWN_CALL)
                    if not call.by_program:
                        _add_output(turns, event.text, event.path, call, event.failed)
                    speaking = False
                case UserText() if turns:
                    # An agent that has tool calls gets its results that way, so its user messages are a person's.
                    if not calls and (action := observed_call(turns[-1].said, event.text)):
                        _add_output(turns, event.text, event.path, action)
                    else:
                        turns[-1].user_texts.append(event.text)
                case _:
                    task.append(event.text)
    return History("\n".join(instructions), "\n".join(task), turns)


def _add_speech(turn: Turn, event: Said, calls: dict[str, Call]) -> None:
    turn.signed |= event.signed
    if event.text:
        turn.said = f"{turn.said}\n{event.text}" if turn.said else event.text
    if event.call:
        turn.calls.append(event.call)
        turn.serials.append(str(event.call_id or ""))
        calls[str(event.call_id)] = event.call


def _add_output(turns: list[Turn], text: str, path: Path, call: Call, failed: bool = False) -> None:
    outputs = turns[-1].outputs
    wrapper = estimate_tokens(text)
    for inner, literal in unwrap(text):
        outputs.append(Output(inner, (len(turns) - 1, len(outputs)), call, path, literal, failed))
        wrapper -= outputs[-1].tokens
    turns[-1].wrapper_tokens += max(wrapper, 0)

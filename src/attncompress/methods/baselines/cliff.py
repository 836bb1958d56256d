"""CliffCompaction, by its own package: over a threshold, all but the newest turns become one mechanical summary."""

import json
from collections.abc import Iterator
from threading import Lock

from attncompress.cuts.decision import Decision, ReplaceTurns
from attncompress.errors import SettingsError
from attncompress.history.secrets import redacted
from attncompress.history.turns import History, Message
from attncompress.methods.base import Method
from attncompress.methods.context import Context
from attncompress.settings import Settings


def build(settings: Settings, reader: object) -> Method:
    try:
        from cliffcompaction.config import Config
        from cliffcompaction.dialects.openai_chat import DIALECT
        from cliffcompaction.engine import Engine
    except ModuleNotFoundError:
        raise SettingsError("the method cliff needs the cliffcompaction package: install the extra `cliff`") from None
    engine, lock = Engine(Config(threshold_tokens=settings.max_context or Config.threshold_tokens)), Lock()

    def decide(context: Context) -> Decision:
        with lock:
            prepared = engine.prepare({"messages": list(_as_chat(context.history))}, DIALECT)
        if not prepared.modified:
            return Decision()
        kept = sum(map(DIALECT.is_assistant, prepared.substituted))
        # The summary quotes calls and short results, and is stored.
        summary = redacted(prepared.substituted[prepared.base_head]["content"])
        return Decision([ReplaceTurns(until_turn=len(context.history.turns) - kept, note=summary)])

    return decide


def _as_chat(history: History) -> Iterator[Message]:
    yield {"role": "system", "content": history.system}
    yield {"role": "user", "content": history.task}
    for turn in history.turns:
        calls = [
            {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)} for call in turn.calls
        ]
        yield {
            "role": "assistant",
            "content": turn.assistant_text,
            "tool_calls": [{"function": call} for call in calls],
        }
        yield from ({"role": "tool", "content": output.text} for output in turn.outputs)
        yield from ({"role": "user", "content": text} for text in turn.user_texts)
        yield from ({"role": "system", "content": text} for text in turn.instructions)

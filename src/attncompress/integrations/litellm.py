"""LiteLLM proxy: `litellm_settings: {callbacks: attncompress.integrations.litellm.callback}`."""

import asyncio
import sys
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import litellm
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.integrations.custom_logger import CustomLogger
from litellm.types.integrations.custom_logger import AgenticLoopPlan, AgenticLoopRequestPatch

from attncompress.compressor import Compressor
from attncompress.cuts.render import Recall
from attncompress.errors import FormatError
from attncompress.formats.events import dig
from attncompress.history.text import digest
from attncompress.integrations import hidden_turns
from attncompress.integrations.adapter import Adapter, usage_in
from attncompress.integrations.recalls import with_answers
from attncompress.recall import tool
from attncompress.recall.offer import offered
from attncompress.result import Result

MOST_HIDDEN_TURNS = 3
"""LiteLLM's own default limit, past which it fails the request."""

_FORMATS = {"acompletion": "chat", "completion": "chat", "aresponses": "responses", "anthropic_messages": "anthropic"}


@dataclass(kw_only=True)
class _Call:
    """The client's request that is being served, and what we made of it."""

    id: Any
    """LiteLLM's id for it."""
    owner: str
    model: str
    headers: dict[str, str]
    result: Result | None
    added_tool: bool
    """We added `expand` to it, so the calls of that tool are ours to answer."""
    hidden_turns: int = 0
    recalls: int = 0
    """The calls that those turns have answered."""
    is_counted: bool = False


# Not in the request's metadata, which a client can write.
_call: ContextVar[_Call | None] = ContextVar("attncompress_call", default=None)


class CompressionCallback(CustomLogger):
    """Compresses Chat Completions, Responses and Messages requests. Each API key sees only its own text.

    Takes the settings of `Compressor`, or a ready one.
    """

    def __init__(self, *, compressor: Compressor | None = None, **settings: Any) -> None:
        super().__init__()
        self.adapter = Adapter("tool", settings, compressor=compressor, client="litellm")

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        _call.set(None)
        format = _FORMATS.get(call_type)
        if format is None or data.get("previous_response_id") or data.get("conversation"):
            return data
        owner = digest("litellm", user_api_key_dict.api_key or "")
        try:
            rewritten, call = await asyncio.to_thread(self._rewrite, data, format=format, owner=owner)
        except FormatError:
            return data  # LiteLLM tells the client what is wrong with it.
        _call.set(call)
        return rewritten

    async def async_log_success_event(self, kwargs: dict[str, Any], *_: Any, **__: Any) -> None:
        call = _call.get()
        # A guardrail's own call is not our request, and a reply from LiteLLM's cache has cost nothing.
        if call is None or call.is_counted or kwargs.get("litellm_call_id") != call.id or kwargs.get("cache_hit"):
            return
        call.is_counted = True
        usage = None
        # After a hidden turn, the usage is not that of the request which we sent.
        if not call.hidden_turns:
            usage = usage_in(dig(kwargs, "standard_logging_object", "metadata", "usage_object"))
        await asyncio.to_thread(
            self.adapter.observe,
            call.result,
            usage,
            model=call.model,
            owner=call.owner,
            headers=call.headers,
            events={"hidden_turns": call.hidden_turns, "recalls": call.recalls},
        )

    async def async_should_run_agentic_loop(self, response: Any, *_: Any, **__: Any) -> tuple[bool, dict[str, Any]]:
        call = _call.get()
        reply = hidden_turns.recalling_reply(response) if call and call.added_tool else None
        return reply is not None, {"reply": reply}

    async def async_build_agentic_loop_plan(
        self, tools: dict[str, Any], model: str, messages: list[dict[str, Any]], *_: Any, **given: Any
    ) -> AgenticLoopPlan:
        call = _call.get()
        assert call is not None
        reply = tools["reply"]
        call.hidden_turns += 1
        call.recalls += len(reply.calls)
        turn = await asyncio.to_thread(reply.answered, partial(self.adapter.answer, owner=call.owner))
        patch = AgenticLoopRequestPatch(messages=[*messages, *turn])
        if call.hidden_turns >= MOST_HIDDEN_TURNS:
            patch.tools = hidden_turns.without_expand(given["anthropic_messages_optional_request_params"]["tools"])
        return AgenticLoopPlan(run_agentic_loop=True, request_patch=patch)

    def _rewrite(self, data: dict[str, Any], *, format: str, owner: str) -> tuple[dict[str, Any], _Call]:
        """The request to send in place of this one, and what to remember about it until its reply."""
        models = _deployed_models(str(data.get("model")))
        recall = offered(data, format, self.adapter.recall)
        # A hidden turn passes no guardrail, and could bring back text that one would mask.
        is_guarded = any(isinstance(callback, CustomGuardrail) for callback in litellm.callbacks)
        wants_tool = self.adapter.recall == "tool" and not (recall or is_guarded)
        added_tool = False
        if wants_tool and hidden_turns.are_possible(data, models):
            recall = Recall("tool", tool.NAME)
            added_tool = self.adapter.adds_tool
        elif recall and not self.adapter.shadow:
            data = with_answers(data, format, partial(self.adapter.answer, owner=owner))
        if added_tool:
            data = {**data, "tools": [*data["tools"], hidden_turns.DECLARATIONS[format]]}
        given_headers = dig(data, "proxy_server_request", "headers") or {}
        headers = {name.lower(): str(value) for name, value in given_headers.items()}
        result = self.adapter.compress(
            data,
            headers=headers,
            model=models[0] if len(models) == 1 else None,
            format=format,
            recall=recall.kind,
            recall_name=recall.name,
            owner=owner,
            # On Responses we would not see a refusal of our breakpoint, so could not send the request again.
            breakpoints=format != "responses",
        )
        call = _Call(
            id=data.get("litellm_call_id"),
            owner=owner,
            model=models[0],
            headers=headers,
            result=result,
            added_tool=added_tool,
        )
        return result.body if result else data, call


def _deployed_models(alias: str) -> list[str]:
    """The real models behind the gateway's name for one. Prices and the rules for thinking follow those."""
    router = getattr(sys.modules.get("litellm.proxy.proxy_server"), "llm_router", None)
    deployments = router.get_model_list(model_name=alias) if router else None
    return sorted({deployment["litellm_params"]["model"] for deployment in deployments or ()}) or [alias]


@cache
def __getattr__(name: str) -> CompressionCallback:
    """`callback` takes its settings from the variables and the TOML file, when LiteLLM first asks for it."""
    if name != "callback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return CompressionCallback()

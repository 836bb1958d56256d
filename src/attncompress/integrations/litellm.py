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


@dataclass
class _Offer:
    """We added the tool to the request that is being served, so its calls are ours to answer."""

    owner: str
    turns: int = 0


# Not in the request's metadata, which a client can write.
_offer: ContextVar[_Offer | None] = ContextVar("attncompress_offer", default=None)
_sent: ContextVar[tuple[Any, Result | None]] = ContextVar("attncompress_sent", default=(None, None))
"""LiteLLM's id of the call that is being served, and what we made of it."""


class CompressionCallback(CustomLogger):
    """Compresses Chat Completions, Responses and Messages requests. Each API key sees only its own text.

    Takes the settings of `Compressor`, or a ready one.
    """

    def __init__(self, *, compressor: Compressor | None = None, **settings: Any) -> None:
        super().__init__()
        self.adapter = Adapter("tool", settings, compressor)

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        _offer.set(None)
        _sent.set((None, None))
        format = _FORMATS.get(call_type)
        if format is None or data.get("previous_response_id") or data.get("conversation"):
            return data
        owner = digest("litellm", user_api_key_dict.api_key or "")
        try:
            rewritten, result, added_tool = await asyncio.to_thread(self._rewrite, data, format, owner)
        except FormatError:
            return data  # LiteLLM tells the client what is wrong with it.
        _offer.set(_Offer(owner) if added_tool else None)
        _sent.set((data.get("litellm_call_id"), result))
        return rewritten

    async def async_log_success_event(self, kwargs: dict[str, Any], *_: Any, **__: Any) -> None:
        (call, result), offer = _sent.get(), _offer.get()
        # A guardrail's own call, a hidden turn and a cached reply say nothing about our request.
        if kwargs.get("litellm_call_id") == call and not (kwargs.get("cache_hit") or (offer and offer.turns)):
            usage = usage_in(dig(kwargs, "standard_logging_object", "metadata", "usage_object"))
            await asyncio.to_thread(self.adapter.observe, result, usage)

    async def async_should_run_agentic_loop(self, response: Any, *_: Any, **__: Any) -> tuple[bool, dict[str, Any]]:
        reply = hidden_turns.recalling_reply(response) if _offer.get() else None
        return reply is not None, {"reply": reply}

    async def async_build_agentic_loop_plan(
        self, tools: dict[str, Any], model: str, messages: list[dict[str, Any]], *_: Any, **given: Any
    ) -> AgenticLoopPlan:
        offer = _offer.get()
        assert offer is not None
        offer.turns += 1
        turn = await asyncio.to_thread(tools["reply"].answered, partial(self.adapter.answer, owner=offer.owner))
        patch = AgenticLoopRequestPatch(messages=[*messages, *turn])
        if offer.turns >= MOST_HIDDEN_TURNS:
            patch.tools = hidden_turns.without_expand(given["anthropic_messages_optional_request_params"]["tools"])
        return AgenticLoopPlan(run_agentic_loop=True, request_patch=patch)

    def _rewrite(self, data: dict[str, Any], format: str, owner: str) -> tuple[dict[str, Any], Result | None, bool]:
        models = _deployed_models(str(data.get("model")))
        recall = offered(data, format, self.adapter.recall)
        # A hidden turn passes no guardrail, and could bring back text that one would mask.
        guarded = any(isinstance(callback, CustomGuardrail) for callback in litellm.callbacks)
        add_tool = self.adapter.recall == "tool" and not (recall or guarded) and hidden_turns.are_possible(data, models)
        if add_tool:
            recall = Recall("tool", tool.NAME)
            data = {**data, "tools": [*data["tools"], hidden_turns.DECLARATIONS[format]]}
        elif recall:
            data = with_answers(data, format, partial(self.adapter.answer, owner=owner))
        result = self.adapter.compress(
            data,
            model=models[0] if len(models) == 1 else None,
            format=format,
            recall=recall.kind,
            recall_name=recall.name,
            owner=owner,
            # We would not see a refusal of those on Responses, so could not send the request again.
            breakpoints=format != "responses",
        )
        return result.body if result else data, result, add_tool


def _deployed_models(alias: str) -> list[str]:
    """Prices and the rules for thinking follow the real model, whatever the gateway calls it."""
    router = getattr(sys.modules.get("litellm.proxy.proxy_server"), "llm_router", None)
    deployments = router.get_model_list(model_name=alias) if router else None
    return sorted({deployment["litellm_params"]["model"] for deployment in deployments or ()}) or [alias]


@cache
def __getattr__(name: str) -> CompressionCallback:
    """`callback` takes its settings from the variables and the TOML file, when LiteLLM first asks for it."""
    if name != "callback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return CompressionCallback()

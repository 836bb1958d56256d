"""LangChain: `create_agent(model, tools, middleware=[CompressionMiddleware()])`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from attncompress.compressor import Compressor
from attncompress.history.turns import Message
from attncompress.integrations.adapter import Adapter
from attncompress.integrations.projection import compress_items
from attncompress.recall import tool

_ROLES = ((AIMessage, "assistant"), (ToolMessage, "tool"), (SystemMessage, "system"))


class CompressionMiddleware(AgentMiddleware):
    """Cuts what each model call sends, and adds the `expand` tool. The agent's state keeps the originals.

    Takes the settings of `Compressor`, or a ready one. `owner` keeps the users of a shared store apart.
    """

    def __init__(self, *, compressor: Compressor | None = None, owner: str = "", **settings: Any) -> None:
        self.adapter = Adapter("tool", settings, compressor, owner)
        self.tools = [_expand_tool(self.adapter)] if self.adapter.recall == "tool" else []

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        return handler(self._compressed(request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await handler(await asyncio.to_thread(self._compressed, request))

    def _compressed(self, request: ModelRequest) -> ModelRequest:
        # Another middleware may have taken the tool away, or the agent may have its own of that name.
        offered = all(any(ours is given for given in request.tools) for ours in self.tools)
        messages = compress_items(
            self.adapter,
            request.messages,
            _request_fields(request),
            view=_view,
            with_content=lambda message, content: message.model_copy(update={"content": content}),
            from_summary=HumanMessage,
            recall=offered,
        )
        return request.override(messages=messages)


def _expand_tool(adapter: Adapter) -> BaseTool:
    def expand(**arguments: Any) -> str:
        answer = adapter.answer(arguments)
        if answer.failed:
            raise ToolException(answer.text)
        return answer.text

    return StructuredTool(
        name=tool.NAME, description=tool.DESCRIPTION, args_schema=tool.SCHEMA, func=expand, handle_tool_error=True
    )


def _request_fields(request: ModelRequest) -> dict[str, Any]:
    names = (getattr(request.model, field, None) for field in ("model_name", "model", "model_id"))
    model = next((name for name in names if isinstance(name, str)), "")
    # Claude caches at breakpoints only. A middleware that runs after this one may yet place them.
    assumed = {"type": "ephemeral"} if "claude" in model.lower() else None
    return {
        "model": model,
        "system": request.system_message.content if request.system_message else "",
        "cache_control": request.model_settings.get("cache_control", assumed),
    }


def _view(message: AnyMessage) -> Message:
    role = next((role for kind, role in _ROLES if isinstance(message, kind)), "user")
    view: Message = {"role": role, "content": message.content}
    if isinstance(message, ToolMessage):
        view["tool_call_id"] = message.tool_call_id
    elif isinstance(message, AIMessage):
        view["tool_calls"] = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
            for call in message.tool_calls
        ]
        view["thinking_blocks"] = [*_thinking(message), *(message.additional_kwargs.get("thinking_blocks") or ())]
        view["reasoning_details"] = message.additional_kwargs.get("reasoning_details")
    return view


def _thinking(message: AIMessage) -> Iterator[dict[str, Any]]:
    """Each chat model class keeps a signature in a place of its own, but the standard blocks have one place for it."""
    for block in message.content_blocks:
        if block["type"] == "reasoning":
            yield block.get("extras", {})
        elif block["type"] == "non_standard":  # Redacted thinking is one.
            yield block["value"]

"""LangChain: `create_agent(model, tools, middleware=[CompressionMiddleware()])`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from attncompress.billing.prices import Usage
from attncompress.compressor import Compressor
from attncompress.history.turns import Message
from attncompress.integrations.adapter import Adapter
from attncompress.integrations.projection import SEALED, compress_items
from attncompress.recall import tool
from attncompress.result import Result

_THINKING_FIELDS = ("thinking_blocks", "reasoning_details", "reasoning_content")
_ROLES = ((AIMessage, "assistant"), (ToolMessage, "tool"), (SystemMessage, "system"))


class CompressionMiddleware(AgentMiddleware):
    """Cuts what each model call sends, and adds the `expand` tool. The agent's state keeps the originals.

    Takes the settings of `Compressor`, or a ready one. `owner` keeps the users of a shared store apart.
    """

    def __init__(self, *, compressor: Compressor | None = None, owner: str = "", **settings: Any) -> None:
        self.adapter = Adapter("tool", settings, compressor=compressor, owner=owner, client="langchain")
        self.tools = [_expand_tool(self.adapter)] if self.adapter.adds_tool else []

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        compressed, result = self._compressed(request)
        response = handler(compressed)
        self._observe(request, result, response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        compressed, result = await asyncio.to_thread(self._compressed, request)
        response = await handler(compressed)
        await asyncio.to_thread(self._observe, request, result, response)
        return response

    def _observe(self, request: ModelRequest, result: Result | None, response: ModelResponse) -> None:
        self.adapter.observe(result, _usage(response), model=_model_name(request), headers=_headers(request))

    def _compressed(self, request: ModelRequest) -> tuple[ModelRequest, Result | None]:
        # Another middleware may have taken the tool away, or the agent may have its own of that name.
        offered = all(any(ours is given for given in request.tools) for ours in self.tools)
        messages, result = compress_items(
            self.adapter,
            request.messages,
            _request_fields(request),
            view=_view,
            with_content=lambda message, content: message.model_copy(update={"content": content}),
            without_thinking=_without_thinking,
            from_summary=HumanMessage,
            can_recall=offered,
            headers=_headers(request),
        )
        return request.override(messages=messages), result


def _expand_tool(adapter: Adapter) -> BaseTool:
    def expand(**arguments: Any) -> str:
        answer = adapter.answer(arguments)
        if answer.failed:
            raise ToolException(answer.text)
        return answer.text

    return StructuredTool(
        name=tool.NAME, description=tool.DESCRIPTION, args_schema=tool.SCHEMA, func=expand, handle_tool_error=True
    )


def _headers(request: ModelRequest) -> dict[str, str]:
    """The header that names a request's session. That is LangGraph's thread, through resumes and summaries."""
    thread = getattr(getattr(request.runtime, "execution_info", None), "thread_id", None)
    return {"x-session-id": str(thread)} if thread else {}


def _model_name(request: ModelRequest) -> str:
    names = (getattr(request.model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), "")


def _request_fields(request: ModelRequest) -> dict[str, Any]:
    model = _model_name(request)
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
    """A reply's thinking, read from LangChain's standard blocks. Elsewhere each model class has its own form."""
    for block in message.content_blocks:
        if block["type"] == "reasoning":
            yield SEALED if str(block.get("id")).startswith("rs_") else block.get("extras", {})
        elif block["type"] == "non_standard":  # Redacted thinking is one.
            yield block["value"]


def _without_thinking(message: AnyMessage) -> AnyMessage:
    content = message.content
    if isinstance(content, list):
        content = [block for block in content if not (isinstance(block, dict) and _is_claudes_thinking(block))]
    fields = {name: value for name, value in message.additional_kwargs.items() if name not in _THINKING_FIELDS}
    return message.model_copy(update={"content": content, "additional_kwargs": fields})


def _is_claudes_thinking(block: dict[str, Any]) -> bool:
    kind = (block["value"] if block.get("type") == "non_standard" else block).get("type")
    is_signed = kind == "reasoning" and "signature" in block.get("extras", {})
    return is_signed or kind in ("thinking", "redacted_thinking", "reasoning_content")


def _usage(response: ModelResponse) -> Usage | None:
    counts = next((message.usage_metadata for message in response.result if isinstance(message, AIMessage)), None)
    if not counts:
        return None
    cache = counts.get("input_token_details", {})
    return Usage(
        input=counts["input_tokens"],
        read=cache.get("cache_read"),
        written=cache.get("cache_creation") or 0,
        output=counts["output_tokens"],
    )

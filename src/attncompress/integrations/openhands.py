"""OpenHands SDK: `with_compression(agent)`, or `CompressionCondenser` and the `expand` tool by hand."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from openhands.sdk import LLM, AgentBase, LocalConversation, Message, TextContent
from openhands.sdk.context.condenser import CondenserBase, PipelineCondenser
from openhands.sdk.context.condenser.base import PipelinableCondenserBase
from openhands.sdk.context.view import View
from openhands.sdk.event import LLMConvertibleEvent, MessageEvent, ObservationEvent, SystemPromptEvent
from openhands.sdk.tool import Action, Observation, Tool, ToolAnnotations, ToolDefinition, ToolExecutor, register_tool
from pydantic import ConfigDict, Field, PrivateAttr, SerializationInfo, field_serializer

from attncompress.integrations.adapter import Adapter
from attncompress.integrations.projection import compress_items
from attncompress.recall import tool

AnyAgent = TypeVar("AnyAgent", bound=AgentBase)

_ARGUMENTS = tool.SCHEMA["properties"]


def with_compression(agent: AnyAgent, **settings: Any) -> AnyAgent:
    """A copy of the agent that compresses and can recall. A condenser that it has already runs after ours."""
    ours = CompressionCondenser(**settings)
    added = [Tool(name=tool.NAME)] if ours.adapter.recall == "tool" else []
    condenser = PipelineCondenser(condensers=[ours, *_condensers(agent.condenser)]) if agent.condenser else ours
    return agent.model_copy(update={"condenser": condenser, "tools": [*agent.tools, *added]})


class CompressionCondenser(PipelinableCondenserBase):
    """Returns a view with cut copies of old observations. The event log keeps the originals.

    Takes the settings of `Compressor`. `owner` keeps the users of a shared store apart.
    """

    # The settings are fields, because OpenHands saves, sends and forks an agent as JSON.
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="allow")

    owner: str = ""
    store: str | Path | None = None
    _adapter: Adapter = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        settings = {**(self.model_extra or {}), **({"store": self.store} if self.store else {})}
        self._adapter = Adapter("tool", settings, owner=self.owner)

    @property
    def adapter(self) -> Adapter:
        return self._adapter

    @field_serializer("store")
    def _without_password(self, store: str | Path | None, info: SerializationInfo) -> str | None:
        secret = "://" in str(store) and ("@" in str(store) or "password=" in str(store))
        return None if store is None or (secret and not (info.context or {}).get("expose_secrets")) else str(store)

    def condense(self, view: View, agent_llm: LLM | None = None) -> View:
        events = compress_items(
            self.adapter,
            view.events,
            _request_fields(agent_llm),
            view=_view,
            with_content=_with_content,
            from_summary=_summary,
            recall=self.adapter.recall != "tool" or _has_expand(view),
        )
        return view.model_copy(update={"events": events})

    async def acondense(self, view: View, agent_llm: LLM | None = None) -> View:
        return await asyncio.to_thread(self.condense, view, agent_llm)


class CutObservation(Observation):
    """Stands in for an observation of any kind, whose own class would add its headers a second time."""


class ExpandAction(Action):
    id: str = Field(description=_ARGUMENTS["id"]["description"])
    lines: str | None = Field(None, description=_ARGUMENTS["lines"]["description"])
    pattern: str | None = Field(None, description=_ARGUMENTS["pattern"]["description"])


class ExpandObservation(Observation):
    """The text that was cut."""


class ExpandExecutor(ToolExecutor[ExpandAction, ExpandObservation]):
    def __call__(self, action: ExpandAction, conversation: LocalConversation | None = None) -> ExpandObservation:
        for condenser in _condensers(conversation.agent.condenser if conversation else None):
            if isinstance(condenser, CompressionCondenser):
                answer = condenser.adapter.answer(action.model_dump())
                return ExpandObservation.from_text(answer.text, is_error=answer.failed)
        return ExpandObservation.from_text("Nothing was cut: this agent has no CompressionCondenser.", is_error=True)


class ExpandTool(ToolDefinition[ExpandAction, ExpandObservation]):
    name: ClassVar[str] = tool.NAME

    @classmethod
    def create(cls, *_: Any, **__: Any) -> Sequence[Self]:
        hints = ToolAnnotations(readOnlyHint=True, destructiveHint=False, idempotentHint=True, openWorldHint=False)
        return [
            cls(
                description=tool.DESCRIPTION,
                action_type=ExpandAction,
                observation_type=ExpandObservation,
                executor=ExpandExecutor(),
                annotations=hints,
            )
        ]


register_tool(tool.NAME, ExpandTool)


def _condensers(condenser: CondenserBase | None) -> Iterator[CondenserBase]:
    if isinstance(condenser, PipelineCondenser):
        yield from condenser.condensers
    elif condenser is not None:
        yield condenser


def _has_expand(view: View) -> bool:
    prompts = (event for event in view.events if isinstance(event, SystemPromptEvent))
    return any(isinstance(offered, ExpandTool) for prompt in prompts for offered in prompt.tools)


def _request_fields(llm: LLM | None) -> dict[str, Any]:
    if llm is None:
        return {}
    # OpenHands places its breakpoints after the condenser has run.
    return {"model": llm.model, "cache_control": {"type": "ephemeral"} if llm.is_caching_prompt_active() else None}


def _view(event: LLMConvertibleEvent) -> dict[str, Any]:
    message = event.to_llm_message()
    # An observation's `extended_content` holds project rules, and stays out of reach.
    content = event.observation.to_llm_content if isinstance(event, ObservationEvent) else message.content
    return {
        "role": message.role,
        "content": [{"type": "text", "text": part.text} if isinstance(part, TextContent) else {} for part in content],
        "tool_calls": [call.to_chat_dict() for call in message.tool_calls or ()],
        "tool_call_id": message.tool_call_id,
        "thinking_blocks": [block.model_dump() for block in message.thinking_blocks],
    }


def _with_content(event: LLMConvertibleEvent, cut: list[dict[str, Any]]) -> LLMConvertibleEvent:
    if not isinstance(event, ObservationEvent):
        return event
    content = [
        part.model_copy(update={"text": new["text"]}) if isinstance(part, TextContent) else part
        for part, new in zip(event.observation.to_llm_content, cut, strict=True)
    ]
    return event.model_copy(update={"observation": CutObservation(content=content)})


def _summary(text: str) -> LLMConvertibleEvent:
    return MessageEvent(source="environment", llm_message=Message(role="user", content=[TextContent(text=text)]))

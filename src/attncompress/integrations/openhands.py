"""OpenHands SDK: `with_compression(agent)`, or `CompressionCondenser` and the `expand` tool by hand."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from cachetools import LRUCache
from openhands.sdk import LLM, AgentBase, LocalConversation, Message, TextContent
from openhands.sdk.context.condenser import CondenserBase, PipelineCondenser
from openhands.sdk.context.condenser.base import PipelinableCondenserBase
from openhands.sdk.context.view import View
from openhands.sdk.event import (
    ActionEvent,
    Condensation,
    LLMConvertibleEvent,
    MessageEvent,
    ObservationEvent,
    SystemPromptEvent,
)
from openhands.sdk.tool import Action, Observation, Tool, ToolAnnotations, ToolDefinition, ToolExecutor, register_tool
from pydantic import ConfigDict, Field, PrivateAttr, SerializationInfo, field_serializer

from attncompress.billing.prices import Usage
from attncompress.integrations.adapter import Adapter
from attncompress.integrations.projection import SEALED, compress_items
from attncompress.recall import tool
from attncompress.result import Result

AnyAgent = TypeVar("AnyAgent", bound=AgentBase)

MOST_UNANSWERED = 32

_ARGUMENTS = tool.SCHEMA["properties"]


def with_compression(agent: AnyAgent, **settings: Any) -> AnyAgent:
    """A copy of the agent that compresses and can recall. A condenser that it has already runs after ours."""
    ours = CompressionCondenser(**settings)
    added = [Tool(name=tool.NAME)] if ours.adapter.adds_tool else []
    condenser = CompressionPipeline(condensers=[ours, *_condensers(agent.condenser)]) if agent.condenser else ours
    return agent.model_copy(update={"condenser": condenser, "tools": [*agent.tools, *added]})


class _Sent(NamedTuple):
    """A request that awaits its reply."""

    result: Result | None
    """None if it went as it came."""


class _Unanswered:
    """Requests by the id of their last event. One agent may serve several conversations at once."""

    def __init__(self) -> None:
        self._requests: LRUCache[str, _Sent] = LRUCache(MOST_UNANSWERED)
        self._lock = Lock()

    def put(self, event: str, sent: _Sent) -> None:
        with self._lock:
            self._requests[event] = sent

    def take(self, event: str) -> _Sent | None:
        with self._lock:
            return self._requests.pop(event, None)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class CompressionCondenser(PipelinableCondenserBase):
    """Returns a view with cut copies of old observations. The event log keeps the originals.

    Takes the settings of `Compressor`. `owner` keeps the users of a shared store apart.
    """

    # The settings are fields, because OpenHands saves, sends and forks an agent as JSON.
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="allow")

    owner: str = ""
    store: str | Path | None = None
    _adapter: Adapter = PrivateAttr()
    _unanswered: _Unanswered = PrivateAttr(default_factory=_Unanswered)

    def model_post_init(self, context: Any, /) -> None:
        settings = dict(self.model_extra or {})
        if self.store:
            settings["store"] = self.store
        self._adapter = Adapter("tool", settings, owner=self.owner, client="openhands")

    @property
    def adapter(self) -> Adapter:
        return self._adapter

    @field_serializer("store")
    def _without_password(self, store: str | Path | None, info: SerializationInfo) -> str | None:
        if store is None:
            return None
        location = str(store)
        has_password = "://" in location and ("@" in location or "password=" in location)
        if has_password and not (info.context or {}).get("expose_secrets"):
            return None
        return location

    def condense(self, view: View, agent_llm: LLM | None = None) -> View:
        self._observe(view, agent_llm)
        events, result = compress_items(
            self.adapter,
            view.events,
            _request_fields(agent_llm),
            view=_view,
            with_content=_with_content,
            without_thinking=_without_thinking,
            from_summary=_summary,
            can_recall=not self.adapter.adds_tool or _has_expand(view),
        )
        if view.events:
            self._unanswered.put(view.events[-1].id, _Sent(result))
        return view.model_copy(update={"events": events})

    async def acondense(self, view: View, agent_llm: LLM | None = None) -> View:
        return await asyncio.to_thread(self.condense, view, agent_llm)

    def _observe(self, view: View, llm: LLM | None) -> None:
        """Count the requests that have been answered since the last call.

        A condenser sees no reply. But the next view names the reply, and the model keeps the usage of each.
        """
        if llm is None:
            return
        for last, following in pairwise(view.events):
            reply_id = getattr(following, "llm_response_id", None)
            sent = self._unanswered.take(last.id) if reply_id else None
            if sent:
                self.adapter.observe(sent.result, _usage(llm, reply_id), model=llm.model)


class CompressionPipeline(PipelineCondenser):
    """A pipeline in which a summariser may follow a `CompressionCondenser`."""

    def condense(self, view: View, agent_llm: LLM | None = None) -> View | Condensation:
        return _with_folded_events(super().condense(view, agent_llm), view)

    async def acondense(self, view: View, agent_llm: LLM | None = None) -> View | Condensation:
        return _with_folded_events(await super().acondense(view, agent_llm), view)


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


def _with_folded_events(result: View | Condensation, whole: View) -> View | Condensation:
    """A summariser sees only the notes of folded turns. Their events are added to those that it forgets around them."""
    if not isinstance(result, Condensation):
        return result
    ids = [event.id for event in whole.events]
    forgotten = [position for position, id in enumerate(ids) if id in result.forgotten_event_ids]
    saw_notes = len(forgotten) < len(result.forgotten_event_ids)
    if not forgotten:
        return result
    changes: dict[str, Any] = {"forgotten_event_ids": set(ids[forgotten[0] : forgotten[-1] + 1])} if saw_notes else {}
    if result.summary_offset is not None:
        changes["summary_offset"] = forgotten[0]
    return result.model_copy(update=changes)


def _has_expand(view: View) -> bool:
    prompts = (event for event in view.events if isinstance(event, SystemPromptEvent))
    return any(isinstance(offered, ExpandTool) for prompt in prompts for offered in prompt.tools)


def _usage(llm: LLM, reply_id: str | None) -> Usage | None:
    for used in llm.metrics.token_usages:
        if used.response_id == reply_id:
            return Usage(
                input=used.prompt_tokens,
                read=used.cache_read_tokens,
                written=used.cache_write_tokens,
                output=used.completion_tokens,
            )
    return None


def _request_fields(llm: LLM | None) -> dict[str, Any]:
    if llm is None:
        return {}
    # OpenHands places its breakpoints after the condenser has run.
    return {"model": llm.model, "cache_control": {"type": "ephemeral"} if llm.is_caching_prompt_active() else None}


def _view(event: LLMConvertibleEvent) -> dict[str, Any]:
    message = event.to_llm_message()
    # An observation's `extended_content` holds project rules, and stays out of reach.
    content = event.observation.to_llm_content if isinstance(event, ObservationEvent) else message.content
    parts = [{"type": "text", "text": part.text} if isinstance(part, TextContent) else {} for part in content]
    is_only_output = isinstance(event, ObservationEvent) and len(content) == len(message.content)
    if message.role == "tool" and not is_only_output:
        # A part of no known type keeps the turn from being folded, with its rules or the user's refusal.
        parts.append({})
    return {
        "role": message.role,
        "content": parts,
        "tool_calls": [call.to_chat_dict() for call in message.tool_calls or ()],
        "tool_call_id": message.tool_call_id,
        "thinking_blocks": [block.model_dump() for block in message.thinking_blocks],
        "reasoning_details": [SEALED] if message.responses_reasoning_item else [],
    }


def _with_content(event: LLMConvertibleEvent, cut: list[dict[str, Any]]) -> LLMConvertibleEvent:
    if not isinstance(event, ObservationEvent):
        return event
    content = [
        part.model_copy(update={"text": new["text"]}) if isinstance(part, TextContent) else part
        for part, new in zip(event.observation.to_llm_content, cut, strict=False)
    ]
    return event.model_copy(update={"observation": CutObservation(content=content)})


def _without_thinking(event: LLMConvertibleEvent) -> LLMConvertibleEvent:
    blank: dict[str, Any] = {"thinking_blocks": [], "reasoning_content": None}
    if isinstance(event, MessageEvent):
        return event.model_copy(update={"llm_message": event.llm_message.model_copy(update=blank)})
    return event.model_copy(update=blank) if isinstance(event, ActionEvent) else event


def _summary(text: str) -> LLMConvertibleEvent:
    return MessageEvent(source="environment", llm_message=Message(role="user", content=[TextContent(text=text)]))

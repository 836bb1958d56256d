"""What a script sees, and what it answers."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4


@dataclass
class ToolCall:
    name: str
    arguments: dict | str
    """A string is the free-form input of a Responses custom tool."""
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call_{uuid4().hex[:20]}")


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    thinking: str | None = None
    """Messages and Responses sign it, bound to the request."""
    extra: dict = field(default_factory=dict)
    """More top-level fields for the reply."""


@dataclass
class Usage:
    """Input tokens by how they are billed. They do not overlap."""

    fresh: int = 0
    read: int = 0
    written: int = 0
    written_1h: int = 0

    @property
    def total(self):
        return self.fresh + self.read + self.written + self.written_1h


@dataclass
class Seen:
    """One request, as it arrived, and what became of it."""

    method: str
    path: str
    query: str
    headers: dict[str, str]
    raw: bytes = field(repr=False)
    api: str | None = None
    """chat, responses, anthropic or gemini. None for any other route."""
    cloud: str | None = None
    """gemini, vertex, bedrock or converse. Then `body` is in the shape of Messages, and only `raw` as it came."""
    streamed: bytes = field(default=b"", repr=False)
    """A cloud's streamed reply."""
    counting: bool = False
    body: Any = field(default=None, repr=False)
    status: int = 0
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float = 0.0
    """Of the input, in tokens at the full input price."""
    output_tokens: int = 0
    """Thinking included."""
    dropped: list[str] = field(default_factory=list)
    """Paths of the thinking blocks that the provider dropped as void."""

    @property
    def messages(self):
        items = self.body.get("input" if self.api == "responses" else "messages")
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def tools(self):
        """The names of the declared tools."""
        return [tool.get("name") or tool.get("function", {}).get("name") for tool in self.body.get("tools") or ()]

    @property
    def results(self):
        """The text of each tool result, oldest first."""
        found = []
        for item in self.messages:
            if item.get("role") == "tool":
                found.append(item.get("content"))
            elif str(item.get("type")).endswith("_call_output"):
                found.append(item.get("output"))
            else:
                found += [block.get("content") for block in blocks_of(item) if block.get("type") == "tool_result"]
        return ["\n".join(part["text"] for part in as_blocks(content) if "text" in part) for content in found]


class Rejected(Exception):
    """The request breaks one of the provider's rules: a 400."""


class TooLong(Rejected):
    """The request does not fit the context window."""


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def blocks_of(message):
    return as_blocks(message.get("content"))


def in_turn(*replies):
    """A script that gives these replies one after another, and then repeats the last."""
    waiting = list(replies)
    return lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0]

"""A strict stand-in for the Chat Completions, Responses and Messages APIs, on loopback."""

from tests.mock_provider.provider import MockProvider
from tests.mock_provider.script import Reply, Seen, ToolCall, in_turn

__all__ = ["MockProvider", "Reply", "Seen", "ToolCall", "in_turn"]

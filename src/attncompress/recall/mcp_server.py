"""The `expand` tool as an MCP server."""

from typing import Any

from mcp.types import CallToolResult, TextContent, Tool

from attncompress.recall import tool

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    # Its name in mcp 1, which OpenHands holds an environment to.
    from mcp.server.fastmcp import FastMCP as MCPServer  # type: ignore[attr-defined, no-redef]

_DECLARATION = {
    "name": tool.NAME,
    "description": tool.DESCRIPTION,
    "inputSchema": tool.SCHEMA,
    # Codex asks before each call of a tool without these.
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False},
    # Claude Code would otherwise hide the tool behind a search, and swap a long answer for a preview.
    "_meta": {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000},
}


class RecallServer(MCPServer):
    def __init__(self, expand: tool.Expand) -> None:
        super().__init__(tool.SERVER, log_level="WARNING")
        self._expand = expand

    async def list_tools(self) -> list[Tool]:
        return [Tool.model_validate(_DECLARATION)]

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> CallToolResult:
        if name == tool.NAME:
            text, failed = tool.answer(self._expand, arguments)
        else:
            text, failed = f"There is no tool {name!r}; the only one is {tool.NAME}.", True
        # A client that truncates output can leave half a surrogate pair, which the SDK cannot send.
        content = TextContent(type="text", text=text.encode(errors="replace").decode())
        return CallToolResult.model_validate({"content": [content], "isError": failed})

"""The `expand` tool as an MCP server."""

from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, Tool

from attncompress.recall import tool

_DECLARATION = {
    "name": tool.NAME,
    "description": tool.DESCRIPTION,
    "inputSchema": tool.SCHEMA,
    # Codex asks before each call of a tool without these.
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False},
    # Claude Code would otherwise hide the tool behind a search, and swap a long answer for a preview.
    "_meta": {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000},
}


async def serve(expand: tool.Expand) -> None:
    """On standard input and output, until the client closes them."""
    server = _server(expand)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _server(expand: tool.Expand) -> Server[Any]:
    """The SDK's high-level server also announces resources, for which clients add three more tools to every request."""

    async def list_tools(*_: object) -> ListToolsResult:
        return ListToolsResult(tools=[Tool.model_validate(_DECLARATION)])

    async def call_tool(name: str, arguments: dict[str, Any] | None) -> CallToolResult:
        if name == tool.NAME:
            text, failed = tool.answer(expand, arguments or {})
        else:
            text, failed = f"There is no tool {name!r}; the only one is {tool.NAME}.", True
        # A client that truncates output can leave half a surrogate pair, which the SDK cannot send.
        content = {"type": "text", "text": text.encode(errors="replace").decode()}
        return CallToolResult.model_validate({"content": [content], "isError": failed})

    async def on_call_tool(_: object, params: CallToolRequestParams) -> CallToolResult:
        return await call_tool(params.name, params.arguments)

    if not hasattr(Server, "call_tool"):
        return Server(tool.SERVER, on_list_tools=list_tools, on_call_tool=on_call_tool)
    # mcp 1, which OpenHands holds an environment to, registers by decorator.
    server: Any = Server(tool.SERVER)
    server.list_tools()(list_tools)
    server.call_tool(validate_input=False)(call_tool)
    return server  # type: ignore[no-any-return]

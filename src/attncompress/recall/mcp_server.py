"""The `expand` tool as an MCP server: JSON-RPC, one message a line.

A client's first request waits for this server, and the official SDK would take several times as long to import.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

from attncompress.recall import tool

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_DECLARATION = {
    "name": tool.NAME,
    "description": tool.DESCRIPTION,
    "inputSchema": tool.SCHEMA,
    # Codex asks before each call of a tool without these.
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False},
    # Claude Code would otherwise hide the tool behind a search, and swap a long answer for a preview.
    "_meta": {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000},
}


def serve(expand: tool.Expand, lines: Iterable[bytes], send: Callable[[str], None]) -> None:
    """Answer the client's messages in `lines` through `send`, until the client closes its end."""
    for line in filter(bytes.strip, lines):
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            send(json.dumps({"jsonrpc": "2.0", "id": None, **_error(-32700, "Not a JSON object")}))
        elif "id" in message and "method" in message:  # The others are notifications, and need no reply.
            reply = _reply(expand, message["method"], message.get("params") or {})
            send(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}))


def _reply(expand: tool.Expand, method: str, params: Any) -> dict[str, Any]:
    """The `result` or the `error` that answers one request."""
    if not isinstance(params, dict):
        return _error(-32602, "Invalid params")
    arguments = params.get("arguments") or {}
    if not isinstance(arguments, dict):
        return _error(-32602, "Invalid params")
    match method:
        case "initialize":
            version = params.get("protocolVersion")
            if version not in _VERSIONS:
                version = _VERSIONS[-1]
            # No resources: for them, clients would add three more tools to every request.
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": tool.SERVER, "version": "1"}}
            return {"result": {"protocolVersion": version, **about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [_DECLARATION]}}
        case "tools/call":
            name = params.get("name")
            if name == tool.NAME:
                answer = tool.answer(expand, arguments)
            else:
                answer = tool.Answer(f"There is no tool {name!r}; the only one is {tool.NAME}.", failed=True)
            # A client that truncates output can leave half a surrogate pair, which strict parsers refuse.
            content = {"type": "text", "text": answer.text.encode(errors="replace").decode()}
            return {"result": {"content": [content], "isError": answer.failed}}
    # On this answer to `server/discover`, a newer client goes on with `initialize`.
    return _error(-32601, "Method not found")


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}

"""Claude Code's status line: this session's context and saving."""

import json
from urllib.parse import quote

from attncompress.service.probe import ask
from attncompress.service.state import State

_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def status_line(state: State, given: bytes) -> str:
    session = json.loads(given)
    window = session.get("context_window") or {}
    # The provider counted these after our cuts. Before the first reply there are none.
    used = sum((window.get("current_usage") or {}).get(name) or 0 for name in _INPUTS)
    size = window.get("context_window_size")
    parts = [f"context {used / 1000:,.0f}k" + (f" ({used / size:.0%})" if size else "")] if used else []
    found = ask(state, f"/t/{state.token}/session?id={quote(str(session.get('session_id')))}", patience=2)
    return " | ".join([*parts, found.get("line") or "attncompress does not answer: run `attncompress status`"])

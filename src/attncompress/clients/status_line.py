"""Claude Code's status line: this session's context and saving."""

from collections.abc import Mapping
from typing import Any

from attncompress.clients.launch import table
from attncompress.pausing import is_paused
from attncompress.stats.counts import Counts

_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def status_line(session: Mapping[str, Any], counts: Counts) -> str:
    """The line for a session, from what Claude Code says about it and from our counts of it."""
    parts = []
    window = table(session, "context_window")
    # The provider counted these after our cuts. Before the first reply there are none.
    used = sum(table(window, "current_usage").get(name) or 0 for name in _INPUTS)
    if used:
        size = window.get("context_window_size")
        share = f" ({used / size:.0%})" if size else ""
        parts.append(f"context {used / 1000:,.0f}k{share}")
    if counts:
        parts.append(f"attncompress {counts.verb.lower()} about {counts.saving}")
    else:
        parts.append("attncompress: no saving yet")
    if is_paused():
        parts.append("paused")
    return " | ".join(parts)

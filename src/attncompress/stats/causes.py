"""Why a request paid again for tokens that were sent before."""

SMALLEST_MISS = 1024
"""Tokens. Providers cache in blocks, and nothing that is shorter than this."""

IDLE, SWITCHED, REWRITTEN = "idle", "model switched", "history shortened"
UNCACHED, UNEXPLAINED = "nothing cached", "other"
TOOLS, SYSTEM, OUR_EDIT = "tools changed", "system prompt changed", "our edit"
"""Only the proxy sees these."""

CAUSES = {
    IDLE: "The cache expired during a pause.",
    SWITCHED: "Each model has its own cache.",
    TOOLS: "Tool definitions come first, so everything after them is lost.",
    SYSTEM: "Everything after it is lost.",
    REWRITTEN: "The client or the provider dropped something old.",
    OUR_EDIT: "Old output was cut. The saving is net of this.",
    UNCACHED: "The provider reported no caching at all.",
    UNEXPLAINED: "Nothing that we saw had changed. The provider may have lost the entry.",
}


def count_of(cause: str) -> str:
    """The name of the count of such misses. With `_usd`, of their cost."""
    return f"misses_{cause.replace(' ', '_')}"

"""The words for each cause of a cache miss, and the names under which misses are counted."""

from attncompress.billing.misses import (
    IDLE,
    OUR_EDIT,
    PARAMETERS,
    REWRITTEN,
    SWITCHED,
    SYSTEM,
    TOOLS,
    UNCACHED,
    UNEXPLAINED,
)

CAUSES = {
    IDLE: "The cache expired during a pause.",
    SWITCHED: "Each model has its own cache.",
    TOOLS: "Tool definitions come first, so everything after them is lost.",
    SYSTEM: "Everything after it is lost.",
    PARAMETERS: "Thinking, effort and speed are a part of what is cached.",
    REWRITTEN: "The client or the provider dropped something old.",
    OUR_EDIT: "Old output was cut. The saving is net of this.",
    UNCACHED: "The provider reported no caching at all.",
    UNEXPLAINED: "Nothing that we saw had changed. The provider may have lost the entry.",
}


def count_of(cause: str) -> str:
    """The name of the count of such misses. With `_usd` after it, it names their cost."""
    return f"misses_{cause.replace(' ', '_')}"

"""Why a request paid again for tokens that were sent before. The names of the causes are stored, and never change."""

from collections.abc import Collection

SMALLEST_MISS = 1024
"""Tokens. Providers cache in blocks, and nothing that is shorter than this."""

UNCACHED = "nothing cached"
IDLE = "idle"
SWITCHED = "model switched"
TOOLS = "tools changed"
SYSTEM = "system prompt changed"
PARAMETERS = "parameters changed"
REWRITTEN = "history shortened"
OUR_EDIT = "our edit"
UNEXPLAINED = "other"

_WIDEST_FIRST = (UNCACHED, IDLE, SWITCHED, TOOLS, SYSTEM, PARAMETERS, REWRITTEN, OUR_EDIT)


def cause_of_miss(suspects: Collection[str]) -> str:
    """Of the causes that apply to a request, the one that loses the most of the cache. The others then cost nothing."""
    return next((cause for cause in _WIDEST_FIRST if cause in suspects), UNEXPLAINED)

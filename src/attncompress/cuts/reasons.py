"""Why a request was changed, and why it was not changed more. Pages and warnings show these words."""

from enum import Enum


class Reason(Enum):
    """The store keeps a reason's name, so a name never changes. Its words may."""

    # Why an output was cut when it first arrived.
    NOISE = "it arrived with long runs of passing tests or progress lines"
    REPEAT = "it repeats text that is still in view"
    OVERSIZED = "it arrived far larger than an agent reads"
    COLOUR = "it arrived with colour codes"

    # Why an edit was made.
    EDIT_PAYS = "it was old, and an edit was expected to repay its cost"
    CACHE_LOST = "it was old, and the cache was lost anyway"
    ALWAYS_EDITS = "it was old, and edits is always"
    POINTED_TO = "the client sent the agent back to a view that was cut"
    NEARLY_FULL = "the client would soon have compacted the history"
    MAX_CONTEXT = "the history had to fit max_context"
    TOO_LONG = "the provider refused the request as too long"
    RESTORED = "an output that was cut had to be sent whole again"
    METHOD_RULE = "the rule of the chosen method"

    # Why thinking was dropped, other than as a part of an edit.
    INVALIDATED = "a change before it invalidated it"
    LOST_RECORD = "the store had lost a part of the conversation"
    REFUSED = "the provider refused it"

    # Why a cache breakpoint was added.
    NEXT_EDIT = "an edit reads the cache up to here"

    # Why new outputs are not cut.
    ARRIVAL_OFF = "arrival is none"
    RECALL_OFF = "new ones are cut only with recall, which is off"
    NO_RECALL = "new ones are cut only with recall, which the agent lacks; see docs/agents.md"

    # Why no edit was made.
    EDITS_OFF = "edits is never"
    EDITS_STOPPED = "the model loses reasoning after an edit"
    THINKING_KEPT = "the model binds its reasoning to old outputs, and thinking is keep"
    THINKING_BOUND = "the model binds its reasoning to old outputs until a person's next message"
    SUBAGENT = "a subagent's history is not edited"
    NOTHING_OLD = "nothing is old enough to edit"
    EDIT_TOO_DEAR = "an edit would not yet repay its cost"
    SIDE_REQUEST = "a side request sends only the cuts that are in the cache"
    PAUSED = "attncompress is paused"
    HELD = "only the earlier cuts could be made"

    UNKNOWN = "an earlier release did not record why"


ARRIVAL_OBSTACLES = frozenset({Reason.ARRIVAL_OFF, Reason.RECALL_OFF, Reason.NO_RECALL})
"""The reasons for which no output is cut on arrival."""

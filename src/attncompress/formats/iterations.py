"""Anthropic's `usage.iterations`: the several runs of a model that one reply can take."""

from typing import Any

from attncompress.formats.events import parts

_OF_THE_REPLY = ("message", "fallback_message")


def billed_iterations(usage: dict[str, Any]) -> list[dict[str, Any]]:
    """The usage of each run of a model that one reply took, in order. At least one of them `writes_reply`.

    An advisor and a compaction are billed only under `iterations`: the top-level counts leave them out.
    """
    if not usage.get("iterations"):
        return [usage]
    iterations = [iteration for _, iteration in parts(usage["iterations"])]
    of_reply = [iteration for iteration in iterations if writes_reply(iteration)]
    if not of_reply:
        return [*iterations, usage]
    if len(of_reply) == 1:
        # The top level is then that one's usage, with more detail.
        return [iteration | usage if iteration is of_reply[0] else iteration for iteration in iterations]
    return iterations


def writes_reply(iteration: dict[str, Any]) -> bool:
    """Whether an iteration wrote the reply itself, as opposed to work that was done on the side."""
    return iteration.get("type", "message") in _OF_THE_REPLY

"""Why a session has saved little so far, and when that should change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from attncompress.cuts.reasons import Reason
from attncompress.display.words import dollars, plural
from attncompress.stats.counts import Counts

SMALL_SHARE = 0.01
"""A saving below this share of the bill is given with its reason."""

_COSTS = {"edits": "edits", "recalls": "recalls", "plain_rereads": "rereads"}


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """Where a session stands after the latest request of the user's own conversation."""

    at: float = 0.0
    """When that request came, in seconds since the epoch. 0 if there has been none."""
    obstacles: Sequence[Reason] = ()
    """Why that request got no more cuts."""
    unrepaid_usd: float = 0.0
    """What edits have cost, less what has been saved since they were made."""
    usd_per_request: float = 0.0
    """What the cuts so far should save on each further request."""

    def requests_to_pay_back(self, session: Counts) -> int | None:
        """How many more requests should repay the session's edits. None if they are repaid, or nothing repays them."""
        debt = self._debt(session)
        if debt <= 0 or self.usd_per_request <= 0:
            return None
        return math.ceil(debt / self.usd_per_request)

    def explanation(self, session: Counts) -> str | None:
        """A line about a saving that is small or negative, or that an edit has lowered. None for any other."""
        requests = self.requests_to_pay_back(session)
        if requests:
            return (
                f"an edit is paid for at once and saves on every later request: the {dollars(self._debt(session))} "
                f"that is outstanding should be repaid after about {plural(requests, 'more request')}"
            )
        if session.saved_share >= SMALL_SHARE:
            return None
        costs = [word for name, word in _COSTS.items() if session[name]]
        if session.is_shadow:
            costs = ["edits"] if session["edits"] else []
        if not session.has_cuts:
            finding = "nothing would have been cut" if session.is_shadow else "nothing was cut"
        elif session.saved_share < 0 and costs:
            return f"so far, {' and '.join(costs)} have cost more than the cuts have saved"
        else:
            finding = "little would have been cut" if session.is_shadow else "little was cut"
        if not self.obstacles:
            return finding
        return f"{finding}: {', and '.join(reason.value for reason in self.obstacles)}"

    def _debt(self, session: Counts) -> float:
        """The dollars that edits have yet to repay. An earlier run's edits show only in the session's saving."""
        if not session["edits"]:
            return 0.0
        return max(self.unrepaid_usd, -session.saved_usd)


class Run(NamedTuple):
    """What one process has seen."""

    totals: Counts
    unlisted: Counts
    """The part of the totals that belongs to no session."""
    outlooks: dict[str, Outlook]
    """By the id of each session that it took part in."""

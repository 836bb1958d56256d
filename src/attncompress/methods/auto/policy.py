"""The tuned numbers behind `auto`'s edits."""

from dataclasses import dataclass

from attncompress.billing.prices import Usage


@dataclass(frozen=True, kw_only=True)
class EditPolicy:
    """When an edit is worth its cache miss, and what it leaves alone. Fitted on recorded sessions."""

    # The working set is the newest turns, which no edit touches: this many turns or tokens, whichever is more.
    working_turns: int = 10
    working_tokens: int = 8000
    boundary_turns: int = 9
    """The working set's turns at a person's new task, or after a pause that has cost the cache."""
    boundary_tokens: int = 4000
    """Its tokens at those moments."""

    # A conversation that has lasted tends to last: min(base + growth * turns so far, most) more requests are expected.
    base_requests_left: int = 6
    requests_left_growth: float = 0.5
    most_requests_left: int = 60

    mid_task_payback: float = 2.0
    """Within a task, an edit has to repay this many times its cost, since a better moment may come."""
    min_waste_share: float = 0.6
    """Within a task, wait until re-reading the removable text has cost this share of the edit's price.

    Each edit rewrites the working set however little it removes. This guards the worst session, not the mean.
    """
    max_overspend: float = 0.07
    """Skip an edit that would leave the bill this much above the uncompressed one if the session ended soon.

    This guards the worst session, not the mean.
    """
    min_requests_left_at_boundary: int = 4
    """What "soon" means at a person's new task: this many requests nearly always follow."""
    min_requests_left_mid_task: int = 2

    expiry_margin: float = 1.02
    """A cache counts as expired once it has been idle for this many times its lifetime."""
    long_pause_factor: float = 4.0
    """A cache that has survived a pause beyond its lifetime is trusted for this many times that pause."""

    # A block of text stays if the look-ups that it should save cost more than carrying it does.
    carried_requests: int = 40
    """The requests for which a kept block is expected to be sent."""
    look_up: Usage = Usage(input=5000, written=5000, output=150)  # noqa: RUF009 - a Usage is frozen.
    """What a look-up costs beyond reading the context: its call, and an answer that stays for a while."""
    look_up_weight: float = 1.5
    """A look-up counts this many times its price, because it also takes the agent's time and attention."""
    no_recall_weight: float = 3.0
    """The same, for an agent that cannot get cut text back."""

    # Scoring is slow, so an edit is first judged by a guess at what it would leave of each output.
    usual_kept_share: float = 0.15
    usual_marker_tokens: int = 50
    scoring_interval: int = 4
    """The turns to wait after scoring has shown that an edit does not pay yet."""

    fold_from_tokens: int = 85_000
    """Only a request with this many of the provider's tokens is folded. In a smaller one, folds gain little."""
    crowded_share: float = 0.65
    """Above this share of the client's window, the task in hand may be folded too, lest the client compact it."""
    full_share: float = 0.8
    """Above this share, an edit is made whatever it costs, since the compaction would cost more."""
    least_full_gain: float = 0.1
    """But that edit has to remove this share of the request."""
    fold_look_up_weight: float = 1.5
    """What `look_up_weight` is to a block, for a whole turn."""
    crowded_look_up_weight: float = 1.0
    """The same in a crowded request. It is lower, since the client's compaction would hide that turn too."""
    least_fold_tokens: int = 200
    """A note breaks the flow of the history, so it has to stand for this many estimated tokens."""
    call_markup_tokens: int = 50
    """The provider's tokens for a call's ids, keys and wrapping, which go with a folded turn."""

    context_limit: float = 0.8
    """The share of `max_context` above which the history is cut, whatever that costs. Sizes are only estimates."""
    context_aim: float = 0.65
    """The share of `max_context` that it is then cut down to, so that the next turn needs no edit."""

    def guess_cut_tokens(self, tokens: int, kept_share: float | None = None) -> float:
        """About what an edit leaves of an output of this size."""
        return self.usual_marker_tokens + (kept_share or self.usual_kept_share) * tokens

"""What the hold-out needs of each kind of store."""

from attncompress.stats.arms import Arms, Place
from attncompress.stats.counts import Counts
from attncompress.stats.summary import Summary
from attncompress.stats.trial import trial_counts, trial_of, trial_sessions
from attncompress.store.base import DAY, Tally
from tests.histories import build, small_steps


def test_a_sessions_numbers_outlast_its_name_by_a_year(place):
    store = place.open()
    counts = trial_counts(Place(is_held_out=True, session="abc", share=0.25), Counts(requests=3, new_tasks=1))
    for day in ("2026-01-01", "2026-01-02"):
        store.add_to_tally(trial_of("ann"), Tally(day, "", counts))
    place.wait(300 * DAY)
    [session] = trial_sessions(store.tallies(None))
    assert (session.held_out, session.share, session.requests, session.prompts) == (True, 0.25, 6, 3)
    assert not Summary(store.tallies(None)).days and not store.tallies(trial_of("bob"))


def test_a_resume_on_another_replica_finds_the_arm_and_renews_it(place):
    request = {"format": "chat", "kind": "main", "owner": "ann", "headers": {"x-session-id": "session-1"}}
    first = Arms(place.open(), 1).place_of(build([]), **request)
    assert first.is_held_out and first.session
    for _ in range(2):
        place.wait(20 * DAY)
        assert Arms(place.open(), 0.01).place_of(build(small_steps(5)), **request) == first

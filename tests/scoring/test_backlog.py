from functools import partial
from threading import Event

import pytest

from attncompress.methods.auto.scorers.backlog import Backlog


def order_of(jobs, limit=100):
    """Queue jobs, named by conversation and number, while another is running. Return those that ran."""
    backlog, started, release, ran = Backlog(limit), Event(), Event(), []
    backlog.add("a", "a0", lambda: (started.set(), release.wait(30)))
    assert started.wait(30)
    for job in jobs.split():
        backlog.add(job[0], job, partial(ran.append, job))
    release.set()
    for job in jobs.split():
        backlog.wait(job[0], 30)
    return " ".join(ran)


def test_conversations_take_turns_newest_job_first():
    assert order_of("a1 a2 a3 b1 b2 c1") == "b2 c1 a3 b1 a2 a1"


def test_a_job_that_is_waiting_or_running_is_not_added_again():
    assert order_of("a0 a1 a1") == "a1"


def test_a_full_backlog_drops_the_oldest_jobs_of_the_busiest_conversation():
    assert order_of("b1 a1 a2 a3 a4 a5 c1", limit=4) == "b1 c1 a5 a4"


def test_waiting_ends_on_time_and_ignores_other_conversations():
    backlog, release, finished = Backlog(10), Event(), Event()
    backlog.add("a", 1, lambda: (release.wait(30), finished.set()))
    backlog.wait("a", 0.01)
    backlog.wait("b", 30)
    assert not finished.is_set()
    release.set()
    backlog.wait("a", 30)
    assert finished.is_set()


def test_a_faulty_job_is_reported_and_later_jobs_still_run(monkeypatch):
    backlog, reported, ran = Backlog(10), Event(), Event()
    monkeypatch.setattr("threading.excepthook", lambda _: reported.set())
    backlog.add("a", 1, partial(pytest.fail, "a fault"))
    assert reported.wait(30)
    backlog.add("a", 2, ran.set)
    assert ran.wait(30)


def test_close_drops_what_waits_and_takes_no_more():
    backlog, started, release, ran = Backlog(10), Event(), Event(), []
    backlog.add("a", 0, lambda: (started.set(), release.wait(30)))
    assert started.wait(30)
    backlog.add("a", 1, partial(ran.append, 1))
    backlog.close()
    backlog.add("a", 2, partial(ran.append, 2))
    release.set()
    backlog.wait("a", 30)
    assert ran == []

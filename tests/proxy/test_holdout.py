"""The hold-out in the proxy: who is in which arm, what each arm is sent, and what is counted."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from attncompress.clients.saving_lines import closing_lines, status_line
from attncompress.errors import StoreError
from attncompress.stats.trial import trial_sessions
from benchmarks.holdout_rereads import trial
from tests.histories import new_task, small_steps
from tests.proxy.harness import CUT, HELD, LOG, ONE_LOG, PATHS, Agent, body, logs, wait_until
from tests.proxy.test_stats import VIEW, stats


def ask(proxy, session, steps=ONE_LOG, headers=None, **more):
    """Send one request, and wait until it is counted."""
    before = counted(proxy)
    reply = proxy.ask(steps, "anthropic", headers={"x-session-id": session, **(headers or {})}, **more)
    assert reply.is_success
    wait_until(lambda: counted(proxy) > before)
    proxy.ledger.flush()


def counted(proxy):
    return sum(run.totals["requests"] for run in proxy.ledger.runs())


def went_whole(mock):
    return mock.requests[-1].results[0] == LOG


def sessions_in(proxy):
    return trial_sessions(proxy.compressor.store.tallies(None))


def test_it_is_off_by_default(proxy, mock):
    ask(proxy, HELD)
    assert not went_whole(mock) and not sessions_in(proxy)
    assert "hold-out" not in stats() and "No session has been in a hold-out" in stats("--holdout")


def test_a_held_out_session_goes_byte_for_byte_and_the_others_are_cut(start, mock):
    proxy = start(holdout=0.5)
    ask(proxy, HELD)
    assert mock.requests[-1].raw == json.dumps(body(ONE_LOG, "anthropic")).encode()
    ask(proxy, CUT)
    assert not went_whole(mock)
    cut, held = sessions_in(proxy)
    assert (cut.held_out, held.held_out) == (False, True)
    assert cut.outputs_cut == held.outputs_cut == 1
    assert cut.paid_usd < held.paid_usd
    metrics = {one.name: one.samples[0].value for one in text_string_to_metric_families(proxy.get("/metrics").text)}
    assert metrics["attncompress_requests"] == metrics["attncompress_shadow_requests"] == 1
    assert metrics["attncompress_saved_usd"] == pytest.approx(cut.saved_usd)


def test_about_the_share_that_is_asked_for_is_held_out(start):
    proxy = start(holdout=0.2)
    for number in range(100):
        ask(proxy, f"session-{number}", [])
    assert 12 <= sum(one.held_out for one in sessions_in(proxy)) <= 28


@pytest.mark.parametrize("session", [HELD, CUT])
def test_subagents_resumes_and_compactions_stay_in_the_arm_on_any_replica_and_at_any_share(start, mock, session):
    first, second, third = start(holdout=0.5), start(holdout=0.999), start(holdout=0.001)
    ask(first, session, [])
    later = [
        (second, session, {"steps": [*ONE_LOG, *small_steps(1), new_task()]}),
        (third, session, {"task": "A summary of the work so far."}),
        (third, "ses_child", {"task": "Explore.", "headers": {"x-parent-session-id": session}}),
        (second, "ses_grandchild", {"task": "Look.", "headers": {"x-parent-session-id": "ses_child"}}),
    ]
    for replica, own_id, request in later:
        ask(replica, own_id, **request)
        assert went_whole(mock) == (session == HELD)
    [one] = sessions_in(first)
    assert (one.share, one.requests, one.prompts) == (0.5, 5, 2)


def test_a_session_that_began_earlier_takes_no_part_even_if_a_title_is_asked_for_first(start, mock):
    proxy = start(holdout=1)
    ask(proxy, HELD, [], task="Write a title.", tools=[])
    ask(proxy, HELD, [*ONE_LOG, *small_steps(3)])
    assert not went_whole(mock)
    ask(start(holdout=1), HELD, task="A summary of the work so far.")
    assert not went_whole(mock) and not sessions_in(proxy)


def test_a_client_with_no_id_takes_no_part_and_is_told(start, mock):
    proxy = start(holdout=1)
    ask(proxy, "")
    assert not went_whole(mock) and not sessions_in(proxy)
    lines = closing_lines("gemini", proxy.ledger.runs(), proxy.compressor.store, has_holdout=True)
    assert any("is not in the hold-out" in line for line in lines)


def test_a_held_out_session_that_was_cut_meanwhile_is_not_refused_for_its_thinking(start, mock):
    agent = Agent(mock)
    retries = []
    for number, share in enumerate([0.5, 0, 0.5, 0.5]):
        proxy = start(holdout=share)
        proxy.headers["x-session-id"] = HELD
        before = len(mock.rejected)
        agent.work(proxy, logs(2, name=f"run{number}-"))
        retries.append(len(mock.rejected) - before)
    # The third proxy learns from the provider, and the fourth from the store.
    assert retries[2:] == [1, 0]
    assert mock.requests[-1].results[-1].startswith("[Partial output")


def test_a_client_that_voids_its_own_thinking_gets_the_error_and_stays_held_out(start, mock):
    agent, proxy = Agent(mock), start(holdout=0.5)
    proxy.headers["x-session-id"] = HELD
    agent.work(proxy, logs(3))
    agent.messages[0] = {"role": "user", "content": "A summary of the work so far."}
    assert proxy.post(PATHS["anthropic"], json=agent.request()).status_code == 400
    assert len(mock.rejected) == 1
    ask(proxy, HELD)
    assert went_whole(mock)


def test_while_the_store_is_down_each_session_keeps_its_arm(start, mock, monkeypatch):
    def down(*_, **__):
        raise StoreError("down")

    proxy = start(holdout=0.5)
    monkeypatch.setattr(proxy.compressor.store, "records", down)
    ask(proxy, HELD, [*ONE_LOG, *small_steps(3)])
    assert mock.requests[-1].raw == json.dumps(body([*ONE_LOG, *small_steps(3)], "anthropic")).encode()
    assert proxy.ledger.runs()[1].totals["requests"] == 1


def test_a_body_that_cannot_be_read_is_passed_on(start, mock):
    reply = start(holdout=0.5).post(PATHS["chat"], content=b"{", headers={"x-session-id": CUT})
    assert reply.status_code == 400 and mock.requests[-1].raw == b"{"


def test_the_lines_of_wrap_never_add_the_arms_up(start):
    proxy = start(holdout=0.5)
    ask(proxy, CUT)
    ask(proxy, HELD)
    runs, store = proxy.ledger.runs(), proxy.compressor.store
    lines = closing_lines("claude", runs, store, has_holdout=True)
    assert lines[0].startswith("requests: 1;") and "would have saved" in lines[0]
    assert f"1 request in the hold-out's other arm: saved about {runs[0].totals.saving}" in lines
    assert any("this session was held out" in line for line in lines)
    assert "would have saved" in status_line({"session_id": HELD}, runs, store, shadow=False)
    assert "attncompress saved" in status_line({"session_id": CUT}, runs, store, shadow=False)


def test_stats_and_the_page_compare_the_arms_and_the_summary_has_no_text(start):
    proxy = start(holdout=0.5, view_token=VIEW, project="skunkworks")
    for number in range(16):
        ask(proxy, f"session-{number}")
    page = proxy.get(f"/t/{VIEW}/").text
    for text in (stats(), stats("--holdout"), page):
        assert "Dollars per prompt" in text and "Rereads per 100 requests" in text and "It is too early" in text
    assert " ".join(stats().split()).endswith("in what prompts cost.")
    assert max(map(len, stats().splitlines())) <= 80
    summary = stats("--holdout", "--json")
    assert re.findall(r': "([^"]*)"', summary) == ["too early"] and "session-" not in summary
    assert json.loads(summary) == json.loads(stats("--json"))["holdout"]
    assert not any("/" in name for name in json.loads(stats("--json"))["total"])


def test_it_finds_the_share_of_cut_outputs_that_a_scripted_agent_rereads(start, mock):
    proxy = start(holdout=0.5, edits="always", fold="never", ratio=0.1)
    truth, row = trial(proxy, mock, 0.3, sessions=14, files=12, functions=8)
    assert row.name == "rereads_per_100_outputs_cut"
    assert row.change == pytest.approx(truth, abs=3)
    assert 10 < row.low < truth < row.high < 50

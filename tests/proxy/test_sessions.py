"""A session is one row, with one figure, in `stats`, on the page, in the closing line and in the status line."""

import json
import re

import pytest

from attncompress.clients.saving_lines import closing_lines, status_line
from attncompress.errors import StoreError
from attncompress.stats.summary import Summary
from attncompress.store.base import Tally
from tests.histories import Step, Use, run, small_steps
from tests.proxy.harness import EXPAND, LOG, ONE_LOG, PATHS, body, logs, sources
from tests.proxy.test_stats import VIEW, stats

SESSION = "0b9d7c1e-52f4-4a6b-9d0e-3c1f7a2b8e55"
CLAUDE = {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": SESSION}
STEPS = [*ONE_LOG, *small_steps(3)]
READS = [run(f"cat m{n}.py", text) for n, text in enumerate(sources(60, functions=40))]


def work(proxy, steps=STEPS, *, first=0, headers=CLAUDE, **more):
    """Send each request of a conversation from the one with `first` turns on, and wait until it is counted."""
    for count in range(first, len(steps) + 1):
        before = proxy.ledger.totals()["requests"]
        assert proxy.ask(steps[:count], "anthropic", headers=headers, **more).is_success
        proxy.totals(before + 1)


def requests_by_session(proxy):
    summary = Summary(proxy.compressor.store.tallies(None))
    found = {id: session.counts["requests"] for id, session in summary.sessions.items()}
    assert sum(found.values()) + summary.unlisted["requests"] == summary.total["requests"]
    return found


def closing(proxy):
    return closing_lines("claude", proxy.ledger.runs(), proxy.compressor.store)


def status(proxy):
    return status_line({"session_id": SESSION}, proxy.ledger.runs(), proxy.compressor.store, shadow=False)


def test_side_requests_subagents_a_compaction_and_a_resume_are_one_session_with_one_figure(start):
    proxy = start()
    work(
        proxy,
        [],
        task="Write a title.",
        model="claude-haiku-4-5",
        headers=CLAUDE | {"x-claude-code-request-class": "auxiliary"},
    )
    work(proxy)
    work(proxy, [run("make docs", logs(1)[0])], task="Explore.", headers=CLAUDE | {"x-claude-code-agent-id": "a1"})
    work(proxy, small_steps(1), task="A summary of the work so far.")
    resumed = start(view_token=VIEW)
    work(resumed, small_steps(3), first=2, task="A summary of the work so far.")

    assert requests_by_session(resumed) == {SESSION: 12}
    saving = Summary(resumed.compressor.store.tallies(None)).total.saving
    assert saving != resumed.ledger.totals().saving
    page = resumed.get(f"/t/{VIEW}/?session={SESSION}").text
    for text in (stats(), resumed.get(f"/t/{VIEW}/").text, page, closing(resumed)[0], status(resumed)):
        assert saving in text
    assert closing(resumed)[0].startswith("requests: 12;") and "earlier runs" in closing(resumed)[0]
    assert "claude · claude-sonnet-4-5" in page and SESSION in stats()
    assert "History 1, turn 1" in page and "Subagent 1, turn 1" in page


def test_opencodes_subagents_and_codexs_side_threads_join_the_users_session(proxy):
    for ids in (
        {},
        {"x-session-id": "ses_child"},
        {"x-session-id": "ses_grandchild", "x-parent-session-id": "ses_child"},
    ):
        parent = {"x-parent-session-id": "ses_main"} if ids else {}
        work(proxy, [], headers={"user-agent": "opencode/1", "x-session-id": "ses_main", **parent, **ids})
    for id, source in (("title-thread", "thread_title"), ("main-thread", "user"), ("side-thread", "tui_side_chat")):
        metadata = json.dumps({"thread_source": source})
        work(proxy, [], headers={"user-agent": "codex/1", "session-id": id, "x-codex-turn-metadata": metadata})
    for id, source in (("users-fork", "user"), ("forked-chat", "tui_side_chat")):
        metadata = json.dumps({"thread_source": source, "forked_from_thread_id": "main-thread"})
        work(proxy, [], headers={"user-agent": "codex/1", "session-id": id, "x-codex-turn-metadata": metadata})
    assert requests_by_session(proxy) == {"ses_main": 3, "main-thread": 4, "users-fork": 1}


def test_a_client_with_no_id_gets_a_row_for_each_conversation_even_if_they_begin_alike(proxy):
    for name in ("a", "b"):
        work(proxy, small_steps(2, name), headers={})
    work(proxy, [], task="Write a title.", headers={})
    assert list(requests_by_session(proxy).values()) == [3, 3]
    rows = re.findall(r"(\d+) +0 +<?\$", stats("--rows", "1").partition("Session")[2])
    assert rows == ["3", "3", "1", "7"]


def test_after_a_new_session_the_closing_line_gives_the_latest_and_the_whole_run(proxy):
    work(proxy, headers=CLAUDE | {"x-claude-code-session-id": "an-earlier-one"})
    work(proxy, small_steps(1), task="Another task.")
    lines = closing(proxy)
    assert lines[0].startswith("requests: 2;") and lines[0].endswith("in the latest session")
    assert lines[-1] == "`attncompress show` lists what was cut"
    assert lines[-2] == f"all 7 requests of this run: saved about {proxy.ledger.totals().saving}"


def test_real_and_shadow_requests_are_never_in_one_figure(start):
    real = start(view_token=VIEW)
    shadow = start(view_token=VIEW, shadow=True)
    assert "This proxy is in shadow" in shadow.get(f"/t/{VIEW}/").text
    work(real, ONE_LOG)
    work(shadow, [run("make", logs(1)[0]), *small_steps(3)], task="Another task.")
    found = json.loads(stats("--json"))
    for proxy, part in ((real, found), (shadow, found["shadow"])):
        totals = proxy.ledger.totals()
        assert part["total"] == pytest.approx({name: n for name, n in totals.with_saving().items() if n})
        assert f"{totals.verb} about {totals.saving}" in stats()
        assert f"{totals.verb.lower()} about {totals.saving}" in closing(proxy)[0]
        page = proxy.get(f"/t/{VIEW}/?session={SESSION}").text
        assert re.findall("<dd>(.*?)</dd>", page)[2] == totals.cells()["Requests"] and "lines kept" in page
    assert "in shadow: it cuts nothing" not in real.get(f"/t/{VIEW}/?traffic=shadow").text


def test_tallies_of_an_earlier_release_are_grouped_and_split_without_loss():
    real = {"raw_usd": 4, "sent_usd": 3}
    shadow = {"shadow_requests": 2, "shadow_raw_usd": 10, "shadow_sent_usd": 5}
    tallies = [
        Tally("2026-01-02", "main", {"requests": 3, f"session:{SESSION}": 3, "at:09:30": 1, **real}),
        Tally("2026-01-02", "subagent", {"requests": 2, f"session:{SESSION}": 2, **real}),
        Tally("2026-01-01", "", {"requests": 7, **real, **shadow}),
    ]
    summary = Summary(tallies)
    assert summary.total.cells() == {"Requests": "10", "Recalls": "0", "Paid": "$9.00", "Saved": "$3.00 (25%)"}
    assert [one.id for one in summary.sessions[SESSION].conversations] == ["main", "subagent"]
    assert list(Summary(tallies, shadow=True).total.cells().values()) == ["2", "0", "$10.00", "$5.00 (50%)"]


def test_a_recall_counts_once_however_many_parts_its_result_has(proxy):
    recall = Step([Use("lines", {"id": "abcdefghijklm"}, EXPAND)] * 2)
    request = body([*ONE_LOG, recall], "responses")
    for item in request["input"][-2:]:
        item["output"] = [{"type": "input_text", "text": text} for text in ("Script completed\n", LOG[:200])]
    for _ in ("the request", "its retry"):
        proxy.post(PATHS["responses"], json=request)
    assert proxy.totals(2)["recalls"] == 2


def test_the_closing_line_says_why_nothing_was_cut(start):
    proxy = start(edits="never", arrival="none", view_token=VIEW)
    work(proxy)
    assert closing(proxy)[1] == "nothing was cut: edits is never, and arrival is none"
    page = proxy.get(f"/t/{VIEW}/?session={SESSION}").text
    assert "Nothing was cut in this session" in page and "edits is never" in page


def test_an_edit_is_repaid_when_the_closing_line_says(proxy):
    count = 0
    while not proxy.ledger.totals()["edits"]:
        work(proxy, READS[:count], first=count)
        count += 1
    assert proxy.ledger.totals().saved_usd < 0
    expected = int(re.search(r"repaid after about (\d+) more request", closing(proxy)[1])[1])
    assert f"edit repaid in about {expected} request" in status(proxy)
    steps = READS[: count - 1]
    taken = 0
    while proxy.ledger.totals().saved_usd < 0:
        taken += 1
        work(proxy, [*steps, *small_steps(taken)], first=len(steps) + taken)
    assert abs(taken - expected) <= 1
    assert "repaid" not in status(proxy)


def test_with_the_store_down_the_closing_line_is_of_this_run(proxy, monkeypatch):
    def fail(owner):
        raise StoreError("the store is down")

    work(proxy)
    monkeypatch.setattr(proxy.compressor.store, "tallies", fail)
    assert closing(proxy)[0].startswith("requests: 5;") and proxy.ledger.totals().saving in closing(proxy)[0]

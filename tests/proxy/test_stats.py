"""The counts, and the ways to see them."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from attncompress.billing.prices import prices_for
from attncompress.cli import app
from attncompress.logs import Log, read_log
from attncompress.stats.counts import Counts
from attncompress.stats.summary import Summary
from attncompress.store.base import Tally
from benchmarks.proxy_bill import compare
from tests.histories import Step, Use, build, run, small_steps, source
from tests.proxy.harness import LOG, MODELS, ONE_LOG, PATHS, body, logs, tools
from tests.store.test_privacy import stored

VIEW = "view-0123456789abcdef"
SESSION = {"x-session-id": "session-1"}
WORK = [
    step
    for n, text in enumerate(logs(16, 200))
    for step in (run(f"cat m{n}.py", source(25, f"m{n}")), run(f"make {n}", text), *small_steps(1, f"s{n}"))
]


def stats(*flags):
    return CliRunner().invoke(app, ["stats", *flags], catch_exceptions=False).output


@pytest.fixture(autouse=True)
def no_call_markup(monkeypatch):
    """`bench` bills the id and markup of each call, as real providers do. The mock bills only text."""
    monkeypatch.setattr("attncompress.lab.bench.prompt.CALL_TOKENS", 0)


def check_bills(bills):
    charged, predicted, estimated = bills.shares()
    assert charged < 0.98
    assert predicted == pytest.approx(charged, abs=0.01) and estimated == pytest.approx(charged, abs=0.01)


def test_the_mocks_bill_falls_as_bench_predicts_and_stats_estimates(mock):
    check_bills(compare(Log(build(WORK), "chat"), mock))


def test_so_it_does_over_a_recorded_run(mock, recorded):
    check_bills(compare(read_log(recorded / "runs/dev/mini2-deepseek-pyvista-4315.json"), mock))


@pytest.mark.parametrize(
    ("format", "more"), [("chat", {}), ("responses", {"stream": True}), ("anthropic", {"cache_control": None})]
)
def test_the_saving_in_dollars_is_what_the_provider_charged_less(proxy, mock, format, more):
    charged, prices = [], prices_for(MODELS[format])
    for url in (mock.url, proxy.url):
        mock.reset()
        for count in range(len(WORK)):
            proxy.post(url + PATHS[format], json=body(WORK[:count], format, **more))
        output = sum(seen.output_tokens for seen in mock.requests)
        charged.append(mock.bill * prices.input_per_token + output * prices.output_per_token)
    totals = proxy.totals(len(WORK))
    assert not totals.remarks()
    assert totals["edits"] and totals["sent_usd"] == pytest.approx(charged[1])
    assert totals.saved_usd == pytest.approx(charged[0] - charged[1], abs=0.02 * charged[0])


def test_a_loss_and_an_unknown_price_are_shown_as_such(proxy):
    assert Counts(raw_bill=100, sent_bill=125, raw_usd=4, sent_usd=5).saving == "-$1.00 (-25%)"
    proxy.ask(model="my-own-model")
    proxy.totals(1)
    assert "$" not in stats() and "no listed price, left out of the dollars: 1" in stats()


def test_stats_and_metrics_agree_by_day_and_conversation(proxy):
    assert "No request has come through yet" in stats()
    for task, turns in (("First.", 3), ("Second.", 2)):
        for count in range(turns):
            proxy.ask([*ONE_LOG, *small_steps(1)][:count], task=task)
    totals, found = proxy.totals(5), json.loads(stats("--json"))
    assert [day["requests"] for day in found["days"].values()] == [5]
    assert [counts["requests"] for counts in found["conversations"].values()] in ([3, 2], [2, 3])
    metrics = {one.name: one.samples[0].value for one in text_string_to_metric_families(proxy.get("/metrics").text)}
    assert metrics["attncompress_sent_tokens"] == found["total"]["sent_tokens"] < found["total"]["raw_tokens"]
    assert metrics["attncompress_saved_share"] == pytest.approx(found["total"]["saved_share"]) != 0
    assert all(text in stats() for text in (f"{totals['raw_tokens']:,.0f}", totals.saving, *found["conversations"]))


def test_tallies_of_the_previous_release_still_show(start):
    proxy = start(view_token=VIEW)
    old = {"requests": 7, "raw_bill": 100, "sent_bill": 75, "raw_usd": 4, "sent_usd": 3}
    proxy.compressor.store.add_to_tally("", Tally("2026-01-01", "abc", old))
    for text in (stats(), proxy.get(f"/t/{VIEW}/").text, proxy.get(f"/t/{VIEW}/?session=abc").text):
        assert "$1.00 (25%)" in text and "2026-01-01" in text


def test_names_are_shown_as_text_and_those_from_a_prompt_or_a_call_are_not_stored(start):
    proxy = start(view_token=VIEW)
    headers = {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": "session-1"}
    more = {"model": "<i>\x1b[2J", "system": "Working directory: /home/ann/skunk"}
    proxy.ask([run("cat hush.log", LOG)], "anthropic", headers=headers, **more)
    proxy.totals(1)
    tallies = proxy.compressor.store.tallies(None)
    page = proxy.get(f"/t/{VIEW}/?session=session-1").text
    assert "claude · skunk · &lt;i&gt;\\x1b[2J" in page and "bash cat hush.log" in page
    assert "claude · <i>\\x1b[2J" in stats() and "\x1b" not in stats()
    assert not any(word in repr(tallies) + stored(proxy.compressor) for word in ("skunk", "hush"))
    assert Summary(tallies).of_session("session-1")["requests"] == 1


def test_a_cut_view_of_a_file_shows_line_numbers_that_expand_takes(start):
    proxy = start(view_token=VIEW, edits="always", tail=0)
    view = "".join(f"{n}\t{line}\n" for n, line in enumerate(source(60).splitlines(), 1200))
    read = Step([Use(view, {"file_path": "big.py", "offset": 1200}, "Read")])
    proxy.ask([read, *small_steps(3)], headers=SESSION)
    proxy.totals(1)
    page = proxy.get(f"/t/{VIEW}/?session=session-1").text
    [cut_id] = Summary(proxy.compressor.store.tallies(None)).sessions["session-1"].tools_of_cuts
    first, last = re.search(r"Lines (\d+)-(\d+) cut", page).groups()
    assert proxy.get(f"/t/{VIEW}/v1/expand/{cut_id}?lines={first}-{last}").text.startswith(f"{first}\t")
    assert "Read big.py" in page


def test_a_shell_cut_names_its_command_without_secrets_and_shows_no_terminal_codes(start):
    proxy = start(view_token=VIEW)
    output = f"\x1b]0;a title\x07\x1b[32mgreen\x1b[0m\x00\n{LOG}"
    proxy.ask([run("DB_PASSWORD=hunter2hunter2 make check", output)], headers=SESSION)
    proxy.totals(1)
    page = proxy.get(f"/t/{VIEW}/?session=session-1").text
    assert "make check" in page and "hunter2" not in page and "make check" not in stored(proxy.compressor)
    assert "green\\x00" in page and "\x1b" not in page and "a title" not in page


def test_a_session_whose_cuts_have_expired_is_not_called_uncut(start, monkeypatch):
    proxy = start(view_token=VIEW)
    proxy.ask(headers=SESSION)
    proxy.totals(1)
    monkeypatch.setattr(proxy.compressor.store, "latest", lambda owner, conversation: None)
    assert "Not listed: 1 cut output." in proxy.get(f"/t/{VIEW}/?session=session-1").text


def test_an_unpriced_models_misses_and_unused_tools_are_listed_without_dollars(start):
    proxy = start(view_token=VIEW, recall="none")
    for count, system in enumerate(("One.", "One.", "Two.")):
        more = {"model": "my-own-model", "system": system, "tools": tools("anthropic", ["bash", "Notebook"])}
        proxy.ask([*ONE_LOG, *small_steps(count)], "anthropic", **more)
    proxy.totals(3)
    for text in (stats(), proxy.get(f"/t/{VIEW}/").text):
        assert "Notebook" in text and "system prompt changed" in text and "$" not in text


def test_a_browser_gets_a_refusal_that_it_can_show(start):
    proxy = start(view_token=VIEW)
    refusal = proxy.get("/", headers={"accept": "text/html,*/*"})
    assert refusal.status_code == 401 and "<h1>This page needs its token" in refusal.text
    assert "error" in proxy.get("/").json()
    as_printed = start(tokens=[VIEW]).get("/t/TOKEN/", headers={"accept": "text/html"})
    assert "your own access token" in as_printed.text


def test_the_page_leads_to_the_cut_text_which_stays_text(start):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    original = LOG.replace("step 200:", "</pre><img src=x><script>document.title = 'ran'</script>")
    proxy = start(view_token=VIEW)
    proxy.ask([run("make check", original)])
    totals = proxy.totals(1)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=Path(chromium)) as browser:
        page = browser.new_page()
        page.goto(f"{proxy.url}/t/{VIEW}/")
        assert page.locator("dd").first.inner_text() == totals.saving
        page.locator("th a").click()
        assert page.locator(".gap pre").first.is_hidden()
        page.check("#gaps")
        assert page.locator(".gap pre").first.is_visible()
        assert "".join(page.locator("pre").all_text_contents()) == original
        assert page.locator("img, script").count() == 0

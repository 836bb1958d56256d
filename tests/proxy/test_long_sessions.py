"""Sessions of several prompts on models that bind their reasoning, and servers that refuse what we add."""

import httpx
import pytest
from starlette.responses import JSONResponse

from attncompress import Compressor
from attncompress.cuts.render import GAP
from attncompress.proxy import ProxyConfig, proxy_settings, running
from tests.histories import small_steps
from tests.mock_provider import in_turn
from tests.proxy.harness import BOUND_MODEL, LOG, PATHS, Agent, Proxy, body, sources

BOUND = [("anthropic", BOUND_MODEL), ("responses", "gpt-6.2")]
MARK = b"prompt_cache_breakpoint"
THOUGHT = "Let me think it over. " * 20


def work():
    """Large reads and then small steps: at the next prompt, an edit saves much and rewrites little."""
    return [*sources(3, functions=80), *["ok"] * 7]


def thoughts(seen):
    return seen.raw.count(THOUGHT.encode())


@pytest.fixture
def proxy(start):
    """With dear cache reads, an edit pays after a few turns."""
    return start(cache_read_price=0.5)


@pytest.mark.parametrize(("lost_in_task", "lacking"), [(0, []), (3, list(range(95, 120)))])
@pytest.mark.parametrize(("format", "model"), BOUND)
def test_a_lost_store_and_restarts_break_no_rule_and_the_bill_falls(
    start, mock, tmp_path, format, model, lost_in_task, lacking
):
    def session(client_for):
        mock.reset()
        agent, client = Agent(mock, model, format, THOUGHT), client_for(-1)
        for task in range(5):
            agent.work(client, [*sources(3, f"task{task}", 40), "ok", "ok"])
            client = client_for(task)
            agent.work(client, ["ok"] * 24)
            agent.finish(client, f"Now task {task + 1}.")
        return mock.whole_bill

    mock.read = 0.05
    with Proxy(mock.url) as direct:
        uncut = session(lambda task: direct)
    cut = session(lambda task: start(store=tmp_path / ("first.db" if task < lost_in_task else "second.db")))
    assert not mock.rejected and not any(seen.dropped for seen in mock.requests)
    assert GAP.search(mock.requests[89].results[0]) and cut < uncut
    # A store that is lost after a person's second message costs the thinking of the task in hand. Nothing else does.
    assert [n for n, seen in enumerate(mock.requests) if thoughts(seen) < n % 30] == lacking


@pytest.mark.parametrize(("format", "model"), BOUND)
def test_an_edit_on_a_bound_model_waits_for_a_persons_message(proxy, mock, format, model):
    agent = Agent(mock, model, format, THOUGHT)
    agent.work(proxy, work())
    agent.finish(proxy, "Now the docs.")
    assert mock.requests[-1].results == work() and thoughts(mock.requests[-1]) == 10
    agent.work(proxy, ["ok"])
    assert GAP.search(mock.requests[-1].results[0]) and not thoughts(mock.requests[-1])


@pytest.mark.parametrize(("format", "model"), BOUND)
def test_an_edit_that_is_refused_is_undone_with_its_thinking(proxy, mock, format, model):
    agent = Agent(mock, model, format, THOUGHT)
    agent.work(proxy, work())
    agent.finish(proxy, "Now the docs.")
    script, refusal = mock.script, JSONResponse({"error": {"message": "Earlier reasoning is required."}}, 400)
    mock.script = lambda seen: script(seen) if thoughts(seen) else refusal
    agent.work(proxy, ["ok", "ok"])
    assert [(seen.status, thoughts(seen)) for seen in mock.requests[-3:]] == [(400, 0), (200, 11), (200, 12)]
    assert mock.requests[-1].results == [*work(), "ok"]


def test_where_the_provider_cannot_be_asked_voided_thinking_is_left_out(start, mock):
    Agent(mock, "gpt-6.2", "responses", THOUGHT).work(start(edits="always"), sources(8))
    assert GAP.search(mock.requests[-1].results[0]) and not any(seen.dropped for seen in mock.requests)


def test_reasoning_that_a_client_has_voided_does_not_end_edits_for_a_bound_model(proxy, mock):
    changing = Agent(mock, "gpt-6.2", "responses")
    changing.work(proxy, ["ok"])
    proxy.post(PATHS["responses"], json={**changing.request(), "tools": []})
    assert mock.requests[-1].dropped
    agent = Agent(mock, "gpt-6.2", "responses")
    agent.work(proxy, work())
    agent.finish(proxy, "Now the docs.")
    agent.work(proxy, ["ok"])
    assert GAP.search(mock.requests[-1].results[0])


@pytest.mark.parametrize("status", [400, 422])
def test_refused_breakpoints_are_left_out_for_that_model_on_every_replica(start, mock, status):
    mock.script = lambda seen: JSONResponse({}, status) if MARK in seen.raw else "ok"
    for count, model in enumerate(("gpt-5.6", "gpt-5.6", "gpt-6"), 1):
        assert start().ask(small_steps(count), "responses", model=model).is_success
    assert [MARK in seen.raw for seen in mock.requests] == [True, False, False, True, False]


def test_a_refusal_for_another_reason_reaches_the_client_and_costs_no_breakpoint(proxy, mock):
    mock.script = in_turn(*[JSONResponse({"error": "the image is not valid"}, 400)] * 2, "ok")
    assert "image" in proxy.ask(small_steps(1), "responses", model="gpt-5.6").text
    proxy.ask(small_steps(2), "responses", model="gpt-5.6")
    assert [MARK in seen.raw for seen in mock.requests] == [True, False, True]


def test_a_clients_own_breakpoint_is_not_ours_to_remove(proxy, mock):
    mock.script = lambda seen: JSONResponse({}, 400)
    task = [{"type": "input_text", "text": "Fix it.", "prompt_cache_breakpoint": {"mode": "explicit"}}]
    assert proxy.ask(small_steps(1), "responses", model="gpt-5.6", task=task).status_code == 400
    assert len(mock.requests) == 1


def test_a_transport_takes_the_place_of_the_network():
    def upstream(request):
        return httpx.Response(200, stream=httpx.ByteStream(request.content))

    with (
        Compressor(**proxy_settings(scoring_model="none")) as compressor,
        running(compressor, ProxyConfig("http://127.0.0.1:9"), transport=httpx.MockTransport(upstream)) as server,
        Proxy(server.url) as client,
    ):
        echoed = client.post(PATHS["chat"], json=body()).json()["messages"][-1]["content"]
    assert GAP.search(echoed) and len(echoed) < len(LOG)

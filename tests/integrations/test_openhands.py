# ruff: noqa: E402 - the imports wait for the skip
import pytest

from tests.integrations.isolation import needs

needs("openhands.sdk")

from openhands.sdk import LLM, Agent, Conversation, LLMSummarizingCondenser, TextContent, Tool
from openhands.sdk.context.view import View
from openhands.sdk.event import CondensationRequest, ObservationEvent

from attncompress.integrations.openhands import CompressionCondenser, with_compression
from examples import openhands_agent
from tests.integrations.model import (
    FREE_EDITS,
    LOG,
    LONG_TASK,
    Folding,
    Reading,
    billed,
    fold_everything,
    long_task,
    loop_stays_free,
    observed,
    only_session,
)

TASK = "Why did the build fail?"


def agent(model="openai/gpt-4.1", **rest):
    return Agent(llm=LLM(model=model, num_retries=0), tools=[Tool(name="read_file")], **rest)


def started(agent, **rest):
    conversation = Conversation(agent, workspace=".", visualizer=None, stuck_detection=False, **rest)
    conversation.send_message(TASK)
    return conversation


def observations(events):
    return [event for event in events if isinstance(event, ObservationEvent)]


@pytest.mark.parametrize("model", ["openai/gpt-4.1", "openai/gpt-5", "anthropic/claude-sonnet-4-5"])
def test_the_example_sends_a_cut_history_recalls_and_keeps_the_originals(mock, model):
    mock.script = Reading()
    conversation = openhands_agent.main(model, TASK)
    mock.script.check()
    assert mock.script.recalled == observations(conversation.state.view.events)[0].observation.text == LOG


def test_async_runs_leave_the_event_loop_free(mock, monkeypatch):
    mock.script, compressed = Reading(), with_compression(agent())
    assert loop_stays_free(compressed.condenser.adapter.compressor, monkeypatch, started(compressed).arun)
    mock.script.check()


def test_without_the_tool_markers_do_not_name_it(mock):
    mock.script = Reading(recall=None)
    started(agent(condenser=CompressionCondenser())).run()
    assert mock.requests[-1].results[0].startswith("[Partial output. For cut lines read the file again.")


@pytest.mark.parametrize("thinking", [None, "Hm."])
def test_bound_thinking_holds_edits_back_until_a_persons_message_and_then_goes(mock, thinking):
    mock.script = long_task(thinking=thinking)
    conversation = started(with_compression(agent("anthropic/claude-opus-5-5"), **FREE_EDITS))
    conversation.run()
    assert (mock.requests[-1].results[0] == LOG) is bool(thinking)
    conversation.send_message("Now fix the linker error.")
    conversation.run()
    assert mock.requests[-1].results[0] != LOG and b"Hm." not in mock.requests[-1].raw


@pytest.mark.parametrize("model", ["openai/gpt-5", "anthropic/claude-opus-5-5"])
def test_a_finished_task_is_folded_and_recalled(mock, monkeypatch, model):
    fold_everything(monkeypatch)
    mock.script = Folding(thinking="Hm.")
    conversation = started(with_compression(agent(model), **FREE_EDITS))
    conversation.run()
    conversation.send_message("Now fix the linker error.")
    conversation.run()
    assert mock.script.recalled == LOG
    assert len(mock.requests[-1].results) < LONG_TASK and not mock.rejected


@pytest.mark.parametrize("model", ["openai/gpt-5", "anthropic/claude-sonnet-4-5"])
def test_each_replys_usage_is_fed_back_before_the_next_request(mock, monkeypatch, model):
    mock.script, compressed = long_task(), with_compression(agent(model))
    counts = observed(compressed.condenser.adapter.compressor, monkeypatch)
    started(compressed).run()
    assert counts == billed(mock)[:-1]
    assert only_session(compressed.condenser.adapter.compressor).counts["requests"] == len(counts)


def test_in_shadow_the_agent_gets_no_tool_and_no_cut(mock):
    mock.script, shadowed = Reading(), with_compression(agent(), shadow=True)
    started(shadowed).run()
    assert mock.requests[-1].results[0] == LOG and "expand" not in mock.requests[-1].tools
    assert only_session(shadowed.condenser.adapter.compressor, shadow=True).counts.has_cuts


def test_a_summariser_runs_after_ours_and_still_gets_its_requests(mock):
    mock.script = Reading()
    summariser = LLMSummarizingCondenser(llm=LLM(model="openai/gpt-4.1", usage_id="summary"))
    conversation = started(with_compression(agent(condenser=summariser)))
    conversation.run()
    mock.script.check()
    ours, theirs = conversation.agent.condenser.condensers
    assert isinstance(theirs, LLMSummarizingCondenser)
    assert ours.condense(
        View.from_events([*conversation.state.events, CondensationRequest()])
    ).unhandled_condensation_request


def test_a_summariser_also_forgets_the_turns_that_it_saw_only_as_a_note(mock, monkeypatch):
    fold_everything(monkeypatch)
    script = mock.script = Folding()
    summariser = LLMSummarizingCondenser(llm=LLM(model="openai/gpt-4.1", usage_id="summary"), keep_first=1)
    conversation = started(with_compression(agent(condenser=summariser), **FREE_EDITS))
    conversation.run()
    conversation.send_message("Now fix the linker error.")
    conversation.run()
    assert script.recalled == LOG
    first = observations(conversation.state.view.events)[0]
    conversation.condense()
    assert first not in conversation.state.view.events


def test_project_rules_on_an_observation_are_never_cut(mock):
    mock.script = Reading(recall=None)
    conversation = started(agent())
    conversation.run()
    events, rules = list(conversation.state.view.events), [TextContent(text=LOG.upper())]
    position = events.index(observations(events)[0])
    events[position] = events[position].model_copy(update={"extended_content": rules})
    cut, kept = CompressionCondenser().condense(View(events=events)).events[position].to_llm_message().content
    assert cut.text.startswith("[Partial output")
    assert [kept] == rules


def test_settings_survive_saving_and_forking(mock, tmp_path):
    mock.script = Reading()
    compressed = with_compression(agent(), tail=3, store=tmp_path / "own.db", owner="me")
    fork = started(compressed, persistence_dir=tmp_path / "saved").fork()
    fork.run()
    mock.script.check()
    adapter = fork.agent.condenser.adapter
    assert (adapter.owner, adapter.compressor.settings.tail) == ("me", 3)
    assert adapter.compressor is compressed.condenser.adapter.compressor


def test_a_stores_password_is_not_saved(mock):
    condenser = CompressionCondenser().model_copy(update={"store": "redis://:hunter2@127.0.0.1:1"})
    assert "hunter2" not in agent(condenser=condenser).model_dump_json()

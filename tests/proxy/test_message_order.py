"""Our breakpoints, and the thinking that we leave out, break none of Claude's rules for system messages."""

import pytest
from starlette.responses import JSONResponse

from attncompress import Compressor
from tests.histories import Step, build, small_steps
from tests.proxy.harness import PATHS, Agent, body, sources

REMINDER = {"role": "system", "content": "Mind the time.", "clear_at": "next_user_message"}


def test_no_breakpoint_lands_on_a_system_message_that_is_cleared(proxy, mock):
    agent = Agent(mock, "claude-sonnet-4-5", thinking=None)
    agent.messages.append(REMINDER)
    for output in sources(50):
        agent.work(proxy, [output])
        agent.messages.append(REMINDER)
    assert not mock.rejected and proxy.totals(50)["edits"]
    assert all(b'"cache_control":' in seen.raw.partition(b'"tools"')[0] for seen in mock.requests[1:])


def test_a_server_that_refuses_our_breakpoint_gets_none(proxy, mock):
    def script(seen):
        if "cache_control" in str(seen.messages):
            return JSONResponse({"error": {"message": "unexpected field"}}, 400)
        return "ok"

    mock.script = script
    assert [proxy.ask(small_steps(count), "anthropic").status_code for count in (1, 2)] == [200, 200]
    assert [seen.status for seen in mock.requests] == [400, 200, 200]


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_reply_of_thinking_alone_keeps_its_place_after_a_system_message(proxy, mock, steps_before):
    thinking_alone = build([Step([], thinking=True, note="Next.")], "anthropic")[1:]
    messages = [*build(small_steps(steps_before), "anthropic"), {"role": "system", "content": "Be brief."}]
    request = body([], "anthropic", messages=[*messages, *thinking_alone])
    sent = Compressor().hold(request, drop_thinking=True).body
    assert "signature" not in str(sent)
    assert proxy.post(mock.url + PATHS["anthropic"], json=sent).status_code == 200


def test_roles_still_alternate_in_converse():
    messages = build([Step([], thinking=True, note="Next.")], "converse")
    sent = Compressor().hold(messages, drop_thinking=True).messages
    assert [message["role"] for message in sent] == ["user", "assistant", "user"]
    assert "reasoningContent" not in str(sent)

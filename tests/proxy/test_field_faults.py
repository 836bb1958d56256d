"""Faults that users met in similar tools."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from starlette.responses import StreamingResponse

from attncompress.cuts.render import GAP, NOTICE
from attncompress.history.text import split_lines
from attncompress.proxy.bodies import zstd
from tests.histories import FORMATS, IMAGE, Step, Use, log, run, small_steps
from tests.mock_provider import Reply, ToolCall
from tests.proxy.harness import EXPAND, LOG, ONE_LOG, PATHS, Agent, body, extends, logs

VIEW = "view-0123456789abcdef"


def recall(proxy, shown, lines=""):
    return proxy.get(f"/t/{VIEW}/v1/expand/{NOTICE.match(shown)['id']}", params={"lines": lines}).text


@pytest.mark.parametrize("format", FORMATS)
def test_01_between_scheduled_edits_a_cut_is_sent_the_same_whatever_is_asked(proxy, mock, format):
    questions = [run("true", "ok", note=f"What happened in job step {n}?") for n in (50, 120, 200, 280, 350)]
    for count in range(6):
        proxy.ask([*ONE_LOG, *questions[:count]], format)
    changes = sum(not extends(later, earlier) for earlier, later in pairwise(mock.requests))
    assert changes == proxy.totals(6)["edits"] <= 1 and all(GAP.search(seen.results[0]) for seen in mock.requests)


def test_02_nothing_before_bound_thinking_is_edited_by_default(start, mock):
    Agent(mock).work(start(arrival="none", cache_read_price=1, cache_write_price=1), [LOG, *logs(17)])
    assert all(extends(later, earlier) for earlier, later in pairwise(mock.requests))
    assert mock.requests[-1].results[0] == LOG and not mock.rejected


def test_02_with_edits_opted_into_the_session_goes_on_and_the_loss_is_reported(start, mock, caplog):
    proxy = start(arrival="none", edits="always")
    Agent(mock).work(proxy, [LOG, *logs(17)])
    assert GAP.search(mock.requests[-1].results[0]) and mock.requests[-1].dropped and not mock.rejected
    assert mock.requests[-1].headers["anthropic-beta"].startswith("clients-own,")
    assert proxy.totals(18)["reasoning_lost"] == sum(bool(seen.dropped) for seen in mock.requests)
    assert "voids the model's earlier reasoning" in caplog.text


def test_03_recalled_text_is_not_cut_again(proxy, mock):
    proxy.ask()
    recalled = Step([Use(LOG, {"id": NOTICE.match(mock.requests[0].results[0])["id"], "lines": "1-400"}, EXPAND)])
    proxy.ask([*ONE_LOG, recalled])
    proxy.ask([*ONE_LOG, recalled, *small_steps(1)])
    assert [seen.results[1] for seen in mock.requests[1:]] == [LOG, LOG]


def test_04_markers_work_after_a_restart_or_on_another_replica(start, mock):
    start().ask()
    other = start(view_token=VIEW)
    other.ask([*ONE_LOG, *small_steps(1)])
    before, after = mock.requests
    assert extends(after, before)
    assert recall(other, after.results[0], "200-210") == "".join(split_lines(LOG)[199:210])
    unknown = other.get(f"/t/{VIEW}/v1/expand/aaaaaaaaaaaaa")
    assert unknown.status_code == 404 and "has expired" in unknown.json()["error"]["message"]


def test_05_no_tool_is_added_and_recall_is_not_offered_to_an_agent_without_it(start, mock):
    request = body([*ONE_LOG, *small_steps(8)], stream=True)
    request["tools"] = request["tools"][:1]
    start(max_context=3000, edits="always").post(PATHS["chat"], json=request)
    [seen] = mock.requests
    assert seen.body["tools"] == request["tools"]
    assert GAP.search(seen.results[0]) and "expand" not in seen.results[0]


def test_06_a_reply_with_recall_and_another_call_reaches_the_client_whole(proxy, mock):
    calls = [ToolCall(EXPAND, {"id": "aaaaaaaaaaaaa"}), ToolCall("bash", {"command": "ls"})]
    mock.script = lambda seen: Reply(calls=calls)
    made = proxy.ask().json()["choices"][0]["message"]["tool_calls"]
    assert [call["id"] for call in made] == [call.id for call in calls] and len(mock.requests) == 1
    proxy.ask([*ONE_LOG, Step([Use("done", call.arguments, call.name) for call in calls])])
    assert len(mock.requests[1].results) == 3 and not mock.rejected


def test_07_unknown_stream_events_arrive_unchanged_and_in_order(proxy, mock):
    events = [
        b'event: content_block_start\ndata: {"content_block": {"type": "server_tool_use", "input": {}}}\n\n',
        b'event: content_block_delta\r\ndata: {"delta": {"partial_json": "{\\"usage\\""}}\r\n\r\n',
        b'event: ping\ndata: {"type":   "ping"}\n\n',
        b'event: invented\ndata: {"usage": [1], "input_transformations": 7, "message": "\xff"}\n\n',
        b'event: error\ndata: {"usage": {"input_tokens": "many"}, "input_transformations": [3]}\n\n',
    ]
    mock.script = lambda seen: StreamingResponse(iter(events), media_type="text/event-stream")
    assert proxy.ask(format="anthropic", stream=True).content == b"".join(events)


def test_08_conversations_that_open_alike_share_nothing(start, mock, tmp_path):
    chats = {name: [run(f"make {n}", text) for n, text in enumerate(logs(9, name=name))] for name in ("AAA", "BBB")}
    together = start()
    for count in range(1, 10):
        for steps in chats.values():
            together.ask(steps[:count])
    interleaved = [seen.raw for seen in mock.requests]
    for offset, (name, steps) in enumerate(chats.items()):
        mock.reset()
        alone = start(store=tmp_path / name)
        for count in range(1, 10):
            alone.ask(steps[:count])
        assert [seen.raw for seen in mock.requests] == interleaved[offset::2]


@pytest.mark.parametrize("trouble", ["sleeps", "raises"])
def test_09_when_selection_fails_the_new_output_goes_whole_and_earlier_cuts_stay(start, mock, monkeypatch, trouble):
    proxy, entered, release = start(timeout=2), threading.Event(), threading.Event()
    steps, method = [*ONE_LOG, run("make again", log(400, "again"))], proxy.compressor._method

    def troubled(context):
        if len(context.history.turns) == 2:
            entered.set()
            if trouble == "raises":
                raise ZeroDivisionError
            release.wait(60)
        return method(context)

    monkeypatch.setattr(proxy.compressor, "_method", troubled)
    proxy.ask()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(proxy.ask, steps)
        assert entered.wait(20) and proxy.ask(task="Another task.").is_success
        assert trouble == "raises" or not slow.done()
        assert slow.result().is_success
    release.set()
    proxy.ask([*steps, *small_steps(1)])
    first, failed, following = (seen for seen in mock.requests if b"Another task." not in seen.raw)
    assert failed.results == [first.results[0], log(400, "again")] and GAP.search(first.results[0])
    assert extends(following, failed) and proxy.totals(4)["failures"] == 1


def test_10_a_zstd_body_is_decoded_and_one_cut_short_is_a_400(proxy, mock):
    packed, headers = zstd.compress(json.dumps(body(format="responses")).encode()), {"content-encoding": "zstd"}
    assert proxy.post(PATHS["responses"], content=packed, headers=headers).status_code == 200
    refused = proxy.post(PATHS["responses"], content=packed[:-20], headers=headers)
    assert (refused.status_code, refused.json()["error"]["type"]) == (400, "invalid_request_error")
    [seen] = mock.requests
    assert GAP.search(seen.results[0]) and "content-encoding" not in seen.headers
    assert seen.headers["content-length"] == str(len(seen.raw))


def test_11_a_result_in_blocks_shrinks_and_keeps_its_image_order_and_breakpoint(proxy, mock):
    request = body([Step([Use([LOG, None, "done"])])], "anthropic")
    request["messages"][-1]["content"][0]["content"][0]["cache_control"] = {"type": "ephemeral"}
    proxy.post(PATHS["anthropic"], json=request)
    text, image, done = mock.requests[0].messages[-1]["content"][0]["content"]
    assert len(text["text"]) < len(LOG) / 2 and text["cache_control"] == {"type": "ephemeral"}
    assert (image, done["text"]) == (IMAGE["anthropic"], "done")


def rebuilt(proxy, shown):
    """The original, from the text that was shown and a recall of each gap."""

    def gap(marker):
        first, _, last = marker[0].split()[2].partition("-")
        (first, _, start), (last, _, end) = first.partition(":"), (last or first).partition(":")
        lines = split_lines(recall(proxy, shown, f"{first}-{last}"))
        lines[-1] = lines[-1][: int(end or len(lines[-1]))]
        text = "".join(lines)[int(start or 1) - 1 :]
        return text if marker.end() == len(marker.string) else text.removesuffix("\n")

    return GAP.sub(gap, shown.partition("\n")[2])


def test_12_a_failure_among_passing_lines_stays_and_every_gap_is_marked(start, mock):
    lines = [f"ok {n} - renders the list when given {n} items\n" for n in range(1, 301)]
    lines[149], lines[-1] = "SyntaxError in b.test.js\n", "Suites: 1 failed, 9 passed\n"
    proxy = start(view_token=VIEW)
    proxy.ask([run("npm test", "".join(lines))])
    [shown] = mock.requests[0].results
    assert lines[149] in shown and lines[-1] in shown and GAP.search(shown)
    assert rebuilt(proxy, shown) == "".join(lines)


def test_13_call_arguments_are_never_cut_and_a_marker_in_a_call_is_counted(start, mock):
    def write(content):
        return Step([Use("Written.", {"path": "a.py", "content": content}, "write_file")])

    proxy, steps = start(edits="always", max_context=1000), [write(LOG), *small_steps(7)]
    for more in ([], [write("a\n[... lines 2-9 cut ...]\nb")], [write("a\n[... lines 2-9 cut ...]\nb"), write("c")]):
        proxy.ask(steps + more)
        assert mock.requests[-1].body == body(steps + more)
    assert proxy.totals(3)["markers_written"] == 1


def test_14_an_overflow_reaches_the_client_unchanged_and_both_sizes_are_counted(proxy, mock):
    mock.context = 50
    through = proxy.ask(format="anthropic")
    direct = proxy.post(mock.url + PATHS["anthropic"], content=mock.requests[0].raw)
    assert (through.status_code, through.content) == (400, direct.content) and "prompt is too long" in through.text
    totals = proxy.totals(1)
    assert totals["raw_tokens"] > len(LOG) / 4 > totals["sent_tokens"] > 50 and totals["raw_bill"] == 0


def test_15_japanese_crlf_and_a_very_long_line_are_cut_exactly(start, mock):
    original = "".join(f"{n} 設定を読み込めません 🚫\r\n" for n in range(1, 301)) + "設定🚫" * 11_000 + "\r\n"
    proxy = start(view_token=VIEW, edits="always")
    proxy.ask([run("make check", original), *small_steps(3)])
    shown = mock.requests[0].results[0]
    assert len(shown) < len(original) / 2 and rebuilt(proxy, shown) == original

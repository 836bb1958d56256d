from functools import partial

import pytest

from attncompress.history.text import split_lines
from attncompress.proxy import ProxyConfig, running
from attncompress.proxy.access import owner_of
from attncompress.recall import tool
from attncompress.recall.remote import expand_from
from tests.histories import build, run
from tests.recall.conftest import LOG

LINES = split_lines(LOG)


@pytest.mark.parametrize(
    ("arguments", "flags", "expected"),
    [
        ({"lines": None, "pattern": ""}, "", LOG),
        ({"lines": "10-12"}, "--lines 10-12", "".join(LINES[9:12])),
        ({"lines": 7}, "--lines=7", LINES[6]),
        ({"lines": "399-900"}, "--lines 399-", "".join(LINES[398:])),
        ({"pattern": "step 25:"}, "--pattern 'step 25:'", f"25:{LINES[24]}"),
        ({"pattern": "absent"}, "--pattern absent", "No line matches."),
    ],
    ids=range(6),
)
def test_a_call_and_a_command_line_get_the_same_exact_text(compressor, stored, arguments, flags, expected):
    assert tool.answer(compressor.expand, {"id": stored, **arguments}) == (expected, False)
    assert tool.answer(compressor.expand, f"attncompress expand {stored} {flags}") == (expected, False)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ({"id": "aaaaaaaaaaaaa"}, "has expired"),
        ({}, "give the id"),
        ("attncompress expand ID --lines A-B", "write it as 10-40"),
        ("attncompress expand ID --lines 500-600", "has lines 1-400"),
        ("attncompress expand ID --pattern '('", "not a valid regular expression"),
        ("attncompress expand ID | head", "with no pipe"),
        ("attncompress expand 'ID", "usage:"),
    ],
)
def test_a_mistake_is_answered_with_what_to_do(compressor, stored, call, advice):
    text, failed = tool.answer(compressor.expand, call.replace("ID", stored) if isinstance(call, str) else call)
    assert failed
    assert advice in text


def test_a_server_answers_for_its_token_only(compressor):
    mine, other = "m" * 16, "o" * 16
    [cut] = compressor.compress(build([run("make", LOG)]), owner=owner_of(mine)).cuts
    with running(compressor, ProxyConfig(tokens=[mine, other])) as proxy:

        def ask(token, **arguments):
            return tool.answer(partial(expand_from, f"{proxy.url}/t/{token}"), {"id": cut.id, **arguments})

        assert ask(mine).text == LOG
        assert ask(mine, lines="-2").text == "".join(LINES[:2])
        assert ask(mine, lines="20-", pattern="step 2.:.*|#&").text.count("\n") == 10
        assert "has expired" in ask(other).text
        assert "token is missing or wrong" in ask("wrong").text
        assert "is not an id" in ask(mine, id="../../health").text
    text, failed = ask(mine)
    assert failed
    assert mine not in text

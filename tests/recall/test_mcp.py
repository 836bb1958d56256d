import json
import os
import sys

import anyio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from attncompress.history.text import split_lines
from attncompress.recall.mcp_server import serve
from tests.histories import build, run
from tests.recall.conftest import LOG


def test_the_official_client_lists_one_read_only_tool_and_recalls(compressor, stored):
    [broken] = compressor.compress(build([run("make", LOG + "half \ud83d")])).cuts
    args = ["-m", "attncompress", "mcp", "--store", os.environ["ATTNCOMPRESS_STORE"]]

    async def talk():
        async with stdio_client(StdioServerParameters(command=sys.executable, args=args)) as streams:  # noqa: SIM117
            async with ClientSession(*streams) as session:
                assert (await session.initialize()).capabilities.resources is None
                [declared] = (await session.list_tools()).model_dump(by_alias=True)["tools"]
                calls = [{"id": stored, "lines": "100-120"}, {"id": broken.id, "lines": 401}, {"id": "unknown"}]
                return declared, [(await session.call_tool("expand", one)).model_dump(by_alias=True) for one in calls]

    declared, answers = anyio.run(talk)
    assert (declared["name"], declared["annotations"]["readOnlyHint"]) == ("expand", True)
    texts = [answer["content"][0]["text"] for answer in answers]
    assert texts[:2] == ["".join(split_lines(LOG)[99:120]), "half ?"]
    assert "has expired" in texts[2]
    assert [answer["isError"] for answer in answers] == [False, False, True]


def test_a_bad_message_gets_an_error_and_the_server_goes_on():
    lines = [b"{", b"[]", b"", b'{"method": "notifications/initialized"}', b'{"id": 1, "method": "resources/list"}']
    lines += [b'{"id": 2, "method": "tools/call", "params": {"arguments": 3}}', b'{"id": 0, "method": "ping"}']
    sent = []
    serve(None, lines, lambda text: sent.append(json.loads(text)))
    codes = [(reply["id"], reply.get("error", {}).get("code")) for reply in sent]
    assert codes == [(None, -32700), (None, -32700), (1, -32601), (2, -32602), (0, None)]

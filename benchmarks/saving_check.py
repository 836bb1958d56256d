"""Play scripted sessions to the caching mock: directly, through the proxy, and in shadow.

It compares the share of the whole bill that the mock charged less with the one that the proxy reports.

    python -m benchmarks.saving_check
"""

import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from attncompress import Compressor
from attncompress.billing.prices import prices_for
from attncompress.proxy import ProxyConfig, proxy_settings, running
from tests.histories import TASK, log, source
from tests.mock_provider import MockProvider, Reply, ToolCall
from tests.proxy.harness import EXPAND, PATHS, Proxy, body, tools

RULES = "Follow the rules of the house. " * 400
SONNET, HAIKU, OPUS = "claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-5-5"


class Session(NamedTuple):
    models: tuple[str, ...] = (SONNET,)
    """The first does the work. Any other has a conversation in which nothing can be cut."""
    format: str = "anthropic"
    cache: bool = True
    recall_every: int = 0
    """After this many logs, the agent with our tool asks for all of one."""
    tasks: int = 2
    thinking: str | None = None
    bytes_per_token: int = 4
    """We estimate with 4."""


SESSIONS = {
    "plain": Session(),
    "some recalls": Session(recall_every=3),
    "a recall of every log": Session(recall_every=1, tasks=1),
    "two models": Session((HAIKU, SONNET)),
    "no cache": Session(cache=False, tasks=1),
    "no cache, recalls": Session(cache=False, recall_every=2, tasks=1),
    "bound thinking": Session((OPUS,), tasks=3, thinking="Let me think it over. " * 150),
    "denser tokens, recalls": Session(recall_every=3, bytes_per_token=3),
    "denser tokens": Session(bytes_per_token=3),
    "Responses, recalls": Session(("gpt-5",), "responses", recall_every=3),
}


def play(session, mock, client, ours):
    """The dollars that the mock charged. `ours` gives the agent our tool."""
    mock.reset()
    dollars = 0
    for model in session.models:
        prices, first = prices_for(model), len(mock.requests)
        mock.read = prices.read
        with patch("tests.mock_provider.prompt.BYTES_PER_TOKEN", session.bytes_per_token):
            _converse(session, model, mock, client, ours)
        for seen in mock.requests[first:]:
            dollars += seen.cost * prices.input_per_token + seen.output_tokens * prices.output_per_token
    return dollars


def _converse(session, model, mock, client, ours):
    format, messages = session.format, [{"role": "user", "content": f"{RULES}{TASK} ({model})"}]

    def step(call, output=""):
        mock.script = lambda seen: Reply("On it. " * 30, [call] if call else [], session.thinking)
        more = {"input": messages, "store": False} if format == "responses" else {"messages": messages}
        more |= {} if session.cache else {"cache_control": None}
        declared = tools(format, ["bash", *[EXPAND] * ours])
        reply = client.post(PATHS[format], json=body([], format, model=model, tools=declared, **more))
        content = reply.raise_for_status().json()["output" if format == "responses" else "content"]
        messages.extend(content if format == "responses" else [{"role": "assistant", "content": content}])
        if not call:
            messages.append({"role": "user", "content": "Now the next thing."})
        elif format == "responses":
            messages.append({"type": "function_call_output", "call_id": call.id, "output": output})
        else:
            result = {"type": "tool_result", "tool_use_id": call.id, "content": output}
            messages.append({"role": "user", "content": [result]})

    for task in range(session.tasks):
        for n in range(3 if model == session.models[0] else 0):
            step(ToolCall("bash", {"command": f"cat m{task}{n}.py"}), source(50, f"m{task}{n}"))
            step(ToolCall("bash", {"command": f"make {task}{n}"}), text := log(150, f"job{task}{n}"))
            if ours and session.recall_every and (n + 1) % session.recall_every == 0:
                step(ToolCall(EXPAND, {"id": "a" * 13}), text)
        for n in range(8):
            step(ToolCall("bash", {"command": f"echo {task}{n}"}), "ok")
        step(None)


def truth(without, with_us):
    return 1 - with_us / without


def reported(proxy, mock):
    return proxy.totals(len(mock.requests))


def main():
    print(f"{'':24}charged less  reported  in shadow")
    with MockProvider() as mock, Proxy(mock.url) as direct:
        for name, session in SESSIONS.items():
            without, shares = play(session, mock, direct, ours=False), []
            for shadow in (False, True):
                with (
                    tempfile.TemporaryDirectory() as folder,
                    Compressor(**proxy_settings(store=Path(folder, "store.db"))) as compressor,
                    running(compressor, ProxyConfig(mock.url, shadow=shadow)) as server,
                    Proxy(server.url, server.ledger) as proxy,
                ):
                    charged = play(session, mock, proxy, ours=not shadow)
                    shares += [truth(without, charged)] * (not shadow) + [reported(proxy, mock).saved_share]
            print(f"{name:24}{shares[0]:12.1%}{shares[1]:10.1%}{shares[2]:11.1%}", flush=True)


if __name__ == "__main__":
    main()

"""Play scripted sessions to the caching mock: directly, through the proxy, and in shadow.

It compares the share of the whole bill that the mock charged less with the one that the proxy reports.

    python -m benchmarks.saving_check
"""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from attncompress import Compressor
from attncompress.billing.prices import prices_for
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.stats.counts import Counts
from tests.histories import TASK, log, source
from tests.mock_provider import MockProvider, Reply, ToolCall
from tests.proxy.harness import EXPAND, PATHS, Proxy, body, tools

RULES = "Follow the rules of the house. " * 400
SONNET = "claude-sonnet-4-5"
HAIKU = "claude-haiku-4-5"
OPUS = "claude-opus-5-5"
THINKING = "Let me think it over. " * 150
SUGGESTION = "[SUGGESTION MODE: Suggest what the user might type next.]"


class Leg(NamedTuple):
    """The way that a session's requests take, from one of its steps on."""

    way: str
    """direct, shadow or proxy. Each leg has a new proxy, and they all share one store."""
    start: int = 0
    pause: float = 0
    """The idle seconds before it."""


@dataclass(frozen=True, kw_only=True)
class Script:
    """A session. Each task has fifteen steps."""

    models: tuple[str, ...] = (SONNET,)
    """The first does the work. Any other has a conversation in which nothing can be cut."""
    format: str = "anthropic"
    legs: tuple[Leg, ...] = (Leg("proxy"),)
    cache: bool = True
    has_recall: bool = True
    """The agent gets our tool while it goes through the proxy."""
    recall_every: int = 0
    """After this many logs, the agent with our tool asks for all of one."""
    rereads: bool = False
    """It does so by running the command again, and not with our tool."""
    tasks: int = 2
    thinking: str | None = None
    side_requests: bool = False
    """The client asks for a suggestion after each task."""
    varying_line: str = ""
    """Opens the system prompt, with another number each time. The provider takes it out."""
    bytes_per_token: int = 4
    """We estimate with 4."""


SCRIPTS = {
    "plain": Script(),
    "some recalls": Script(recall_every=3),
    "a recall of every log": Script(recall_every=1, tasks=1),
    "some rereads": Script(recall_every=3, rereads=True),
    "a reread of every log": Script(recall_every=1, rereads=True, tasks=1),
    "two models": Script(models=(HAIKU, SONNET)),
    "no cache": Script(cache=False, tasks=1),
    "no cache, recalls": Script(cache=False, recall_every=2, tasks=1),
    "bound thinking": Script(models=(OPUS,), tasks=3, thinking=THINKING),
    "denser tokens, recalls": Script(recall_every=3, bytes_per_token=3),
    "denser tokens": Script(bytes_per_token=3),
    "Responses, recalls": Script(models=("gpt-5",), format="responses", recall_every=3),
    "joined half-way": Script(legs=(Leg("direct"), Leg("proxy", 22)), tasks=3),
    "joined for two requests": Script(legs=(Leg("direct"), Leg("proxy", 28))),
    "joined, no recall": Script(legs=(Leg("direct"), Leg("proxy", 22)), tasks=3, has_recall=False),
    "joined cold, no recall": Script(legs=(Leg("direct"), Leg("proxy", 22, pause=900)), tasks=3, has_recall=False),
    "left and joined again": Script(legs=(Leg("proxy"), Leg("direct", 2), Leg("proxy", 22)), tasks=3),
    "resumed at once": Script(legs=(Leg("proxy"), Leg("proxy", 22)), tasks=3),
    "resumed after a pause": Script(legs=(Leg("proxy"), Leg("proxy", 22, pause=900)), tasks=3),
    "shadow, then real": Script(legs=(Leg("shadow"), Leg("proxy", 22)), tasks=3),
    "side requests": Script(models=(OPUS,), tasks=3, thinking=THINKING, side_requests=True),
    "billing header": Script(varying_line="x-anthropic-billing-header: cch=", tasks=3),
    "a line that a gateway drops": Script(varying_line="x-gateway-request: ", tasks=3),
}


class Played(NamedTuple):
    dollars: list[float]
    """What the mock charged for each step, with its recalls and side requests."""
    counted_steps: list[int]
    """Those that the proxies counted in `counts`."""
    counts: Counts


class Check(NamedTuple):
    true_share: float
    """How much less the counted steps cost than they do when the whole session is played directly."""
    played: Played


def check(script, mock):
    """Play a session directly and on its own legs."""
    direct = play(replace(script, legs=tuple(leg._replace(way="direct") for leg in script.legs)), mock)
    played = play(script, mock)
    without = sum(direct.dollars[step] for step in played.counted_steps)
    with_us = sum(played.dollars[step] for step in played.counted_steps)
    return Check(true_share=1 - with_us / without, played=played)


def in_shadow(script, mock):
    """The share that shadow says it would have saved."""
    return play(replace(script, legs=(Leg("shadow"),)), mock).counts.saved_share


def play(script, mock):
    mock.reset()
    with ExitStack() as stack:
        stack.enter_context(patch("tests.mock_provider.prompt.BYTES_PER_TOKEN", script.bytes_per_token))
        if script.varying_line:
            stack.enter_context(patch("tests.mock_provider.prompt.ATTRIBUTION", script.varying_line))
        client = _Client(script, mock, Path(stack.enter_context(tempfile.TemporaryDirectory()), "store.db"))
        stack.callback(client.end_leg)
        for model in script.models:
            client.converse(model)
    return client.played


class _Client:
    """A scripted agent."""

    def __init__(self, script, mock, store):
        self.played = Played(dollars=[], counted_steps=[], counts=Counts())
        self._script = script
        self._mock = mock
        self._store = store
        self._counted_way = script.legs[-1].way
        self._skipped_seconds = 0
        self._leg = ExitStack()
        self._way = self._http = None
        self._requests_of_leg = 0

    def converse(self, model):
        script = self._script
        self._model = model
        self._mock.read = prices_for(model).read
        self._messages = [{"role": "user", "content": f"{TASK} ({model})"}]
        for task in range(script.tasks):
            for n in range(3 if model == script.models[0] else 0):
                self._step(ToolCall("bash", {"command": f"cat m{task}{n}.py"}), source(50, f"m{task}{n}"))
                output = log(150, f"job{task}{n}")
                self._step(ToolCall("bash", {"command": f"make {task}{n}"}), output)
                if self._has_our_tool and script.recall_every and (n + 1) % script.recall_every == 0:
                    again = ToolCall("bash", {"command": f"make {task}{n}"})
                    self._call(again if script.rereads else ToolCall(EXPAND, {"id": "a" * 13}), output)
            for n in range(8):
                self._step(ToolCall("bash", {"command": f"echo {task}{n}"}), "ok")
            self._begin_step()
            self._messages += self._ask(self._messages, [])
            if script.side_requests:
                self._ask([*self._messages, {"role": "user", "content": SUGGESTION}], [])
            self._messages.append({"role": "user", "content": "Now the next thing."})

    def end_leg(self):
        if self._way not in (None, "direct"):
            totals = self._http.totals(self._requests_of_leg)
            if self._way == self._counted_way:
                self.played.counts.add(totals)
        self._leg.close()
        self._requests_of_leg = 0

    @property
    def _has_our_tool(self):
        return self._way == "proxy" and self._script.has_recall

    def _step(self, call, output):
        self._begin_step()
        self._call(call, output)

    def _begin_step(self):
        step = len(self.played.dollars)
        for leg in self._script.legs:
            if leg.start == step:
                self.end_leg()
                self._mock.advance(leg.pause)
                self._skipped_seconds += leg.pause
                self._way = leg.way
                self._http = self._leg.enter_context(self._connection(leg.way))
        self.played.dollars.append(0)
        if self._way == self._counted_way:
            self.played.counted_steps.append(step)

    @contextmanager
    def _connection(self, way):
        if way == "direct":
            with Proxy(self._mock.url) as direct:
                yield direct
            return
        settings = proxy_settings(store=self._store, **({} if self._script.has_recall else {"recall": "none"}))
        with (
            Compressor(clock=lambda: time.time() + self._skipped_seconds, **settings) as compressor,
            running(compressor, ProxyConfig(self._mock.url, shadow=way == "shadow")) as server,
            Proxy(server.url, server.ledger) as proxy,
        ):
            yield proxy

    def _call(self, call, output):
        self._messages += self._ask(self._messages, [call])
        if self._script.format == "responses":
            self._messages.append({"type": "function_call_output", "call_id": call.id, "output": output})
        else:
            result = {"type": "tool_result", "tool_use_id": call.id, "content": output}
            self._messages.append({"role": "user", "content": [result]})

    def _ask(self, messages, calls):
        """Send a request whose reply makes these calls. Return the messages that the reply adds."""
        script = self._script
        self._mock.script = lambda seen: Reply("On it. " * 30, calls, script.thinking)
        declared = tools(script.format, ["bash", EXPAND] if self._has_our_tool else ["bash"])
        request = body([], script.format, model=self._model, tools=declared, **self._fields(messages))
        reply = self._http.post(PATHS[script.format], json=request).raise_for_status().json()
        self._requests_of_leg += 1
        seen = self._mock.requests[-1]
        prices = prices_for(self._model)
        self.played.dollars[-1] += seen.cost * prices.input_per_token + seen.output_tokens * prices.output_per_token
        if script.format == "responses":
            return reply["output"]
        return [{"role": "assistant", "content": reply["content"]}]

    def _fields(self, messages):
        script = self._script
        if script.format == "responses":
            return {"instructions": RULES, "input": messages, "store": False}
        system = [{"type": "text", "text": RULES}]
        if script.varying_line:
            system.insert(0, {"type": "text", "text": f"{script.varying_line}{len(self._mock.requests)}"})
        if not script.cache:
            return {"system": system, "messages": messages, "cache_control": None}
        system[-1]["cache_control"] = {"type": "ephemeral"}
        return {"system": system, "messages": messages}


def main():
    print(f"{'':28}charged less  reported  in shadow")
    with MockProvider() as mock:
        for name, script in SCRIPTS.items():
            true_share, played = check(script, mock)
            shadow = f"{in_shadow(script, mock):11.1%}" if len(script.legs) == 1 else ""
            print(f"{name:28}{true_share:12.1%}{played.counts.saved_share:10.1%}{shadow}", flush=True)


if __name__ == "__main__":
    main()

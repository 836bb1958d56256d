"""Request bodies as agents send them, and a client for a running proxy."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from attncompress.recall import tool
from tests import histories
from tests.histories import log, run, source
from tests.mock_provider import Reply, ToolCall

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
MODELS = {"chat": "gpt-5", "responses": "gpt-5", "anthropic": "claude-sonnet-4-5"}
BOUND_MODEL = "claude-opus-5-5"
EXPAND = "mcp__attncompress__expand"
LOG = log(400)
ONE_LOG = [run("make check", LOG)]
HELD = "session-2"
CUT = "session-1"
"""With a hold-out of 0.5, these ids are drawn for those arms, by every replica and every release."""


def tools(format, names=("bash", EXPAND)):
    described = [{"name": name, "description": tool.DESCRIPTION if name == EXPAND else "Run it."} for name in names]
    if format == "anthropic":
        return [{**one, "input_schema": {"type": "object"}} for one in described]
    if format == "chat":
        return [{"type": "function", "function": one} for one in described]
    return [{"type": "function", **one} for one in described]


def body(steps=ONE_LOG, format="chat", task=histories.TASK, **more):
    field = "input" if format == "responses" else "messages"
    request = {"model": MODELS[format], field: histories.build(steps, format, task), "tools": tools(format)}
    if format == "anthropic":
        request |= {"max_tokens": 1024, "cache_control": {"type": "ephemeral"}}
    return request | more


class Proxy(httpx.Client):
    def __init__(self, url, ledger=None, compressor=None):
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)
        self.url, self.ledger, self.compressor = url, ledger, compressor

    def ask(self, steps=ONE_LOG, format="chat", prefix="", headers=None, **more):
        return self.post(prefix + PATHS[format], content=json.dumps(body(steps, format, **more)), headers=headers)

    def totals(self, requests):
        """A request is counted once its reply has gone, which the client may notice first."""
        wait_until(lambda: self.ledger.totals()["requests"] >= requests)
        self.ledger.flush()
        return self.ledger.totals()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


class Agent:
    """A client that keeps the model's signed thinking, as Claude Code and Codex do."""

    def __init__(self, mock, model=BOUND_MODEL, format="anthropic", thinking="Hm."):
        def script(seen):
            call = ToolCall("bash", {"command": f"make {len(seen.results)}"})
            return Reply("Done.", thinking=thinking) if self._finishing else Reply(calls=[call], thinking=thinking)

        mock.script, self._finishing = script, False
        self.model, self.format, self.messages = model, format, [{"role": "user", "content": histories.TASK}]

    def request(self):
        if self.format == "responses":
            return body([], "responses", model=self.model, input=self.messages, store=False)
        return body([], "anthropic", model=self.model, messages=self.messages, thinking={"type": "adaptive"})

    def work(self, client, outputs):
        """For each output: ask the model, and answer its call with that output."""
        for output in outputs:
            call = self._ask(client)
            if self.format == "responses":
                self.messages.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})
            else:
                result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
                self.messages.append({"role": "user", "content": [result]})

    def finish(self, client, prompt):
        """The model ends its task, and a person gives it the next."""
        self._finishing = True
        self._ask(client)
        self._finishing = False
        self.messages.append({"role": "user", "content": prompt})

    def _ask(self, client):
        reply = client.post(PATHS[self.format], json=self.request(), headers={"anthropic-beta": "clients-own"})
        assert reply.status_code == 200, reply.text
        content = reply.json()["output" if self.format == "responses" else "content"]
        self.messages += content if self.format == "responses" else [{"role": "assistant", "content": content}]
        return content[-1]


def sources(count, name="module", functions=20):
    """Code arrives whole, so only an edit cuts it."""
    return [source(functions, f"{name}_{n}") for n in range(count)]


def logs(count, lines=400, name="job"):
    return [log(lines, f"{name}{n}") for n in range(count)]


def extends(later, earlier):
    return later.results[: len(earlier.results)] == earlier.results


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve(*flags):
    """`attncompress serve` as a process: yields it, and a client."""
    command = [sys.executable, "-m", "attncompress", "serve", "--port", "0", "--scoring-model", "none", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            with Proxy(process.stdout.readline().split()[-1]) as client:
                yield process, client
        finally:
            process.kill()

"""Logs whose bill can be worked out by hand, and a way to run `spend` on them."""

import json
from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

from attncompress.cli import app
from tests.logs.clients import entry

MODEL = "claude-sonnet-4-5"
READ, WRITE, LONG_WRITE, OUTPUT = 0.3e-6, 3.75e-6, 6e-6, 15e-6
PREFIX, SAID, RETURNED = 10_000, 100, 2000
STEP = SAID + RETURNED
NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


def session(name="a", requests=4, *, misses=None, models=None, command="git diff", cwd="/work/kiln", long=False):
    """Each request adds a call and its output. `misses` gives the pause before those that read nothing."""
    entries, time, misses = [entry(parent := f"{name}-task", None, "Fix the kiln.")], NOON, misses or {}
    for n in range(requests):
        time += timedelta(seconds=misses.get(n, 10))
        context = PREFIX + n * STEP
        read = 0 if n == 0 or n in misses else context - STEP
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": context - read, "output_tokens": SAID}
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": (context - read) * long}
        call = {"type": "tool_use", "id": f"{name}-{n}", "name": "Bash", "input": {"command": command}}
        reply = entry(f"{name}-{n}", parent, [call], f"msg-{name}-{n}", timestamp=time.isoformat())
        reply["message"] |= {"model": (models or {}).get(n, MODEL), "usage": usage}
        text = "".join(f"{name} {n} heats to {n * 997 + line:06}\n" for line in range(400))[: 4 * RETURNED]
        result = [{"type": "tool_result", "tool_use_id": call["id"], "content": text}]
        entries += [reply, entry(parent := f"{name}-{n}-out", reply["uuid"], result)]
    return [each | {"sessionId": name, "cwd": cwd} for each in entries]


def run(*args, **env):
    return CliRunner().invoke(app, ["spend", *map(str, args)], env=env, catch_exceptions=False)


def spend(*args, sample=0, **env):
    return json.loads(run(*args, "--json", "--sample", sample, **env).stdout)


def compacted_session():
    """Four requests, a compaction that the user asked for, and three more requests."""
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "boundary", "parentUuid": None}
    boundary["compactMetadata"] = {"trigger": "manual"}
    summary, *later = session("b", requests=3)
    summary |= {"parentUuid": "boundary", "isCompactSummary": True}
    return [each | {"sessionId": "a"} for each in (*session(), boundary, summary, *later)]

"""Whether a call picks or computes what it prints. Every line of such an output is part of an answer."""

import re
from collections.abc import Iterable
from typing import Any

from attncompress.history.shell import Command, Pipeline

_PASSING_ON = {"cat", "tee", "less", "more", "tee-object", "out-string", "out-host"}
"""Programs that print their input unchanged. After a pipe, any other program is taken for a filter."""
_SELECTING_PROGRAMS = {
    "grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "findstr", "select-string", "sls", "head", "tail", "sed",
    "awk", "gawk", "cut", "sort", "uniq", "comm", "join", "jq", "yq", "xq", "mlr", "psql", "mysql", "mariadb", "sqlcmd",
    "sqlite3", "duckdb", "bq", "mongosh", "redis-cli", "clickhouse", "clickhouse-client", "invoke-sqlcmd",
    "hyperfine", "measure-command", "for", "while", "foreach", "unparsed",
}  # fmt: skip
"""Programs that filter, query or measure. A loop counts as the agent's own script; unparsed text may hold a filter."""
_INTERPRETER = re.compile(r"py|python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|rscript|julia|lua")
_RUNNERS = {"pytest", "unittest", "tox", "nox", "pip", "build", "setup.py", "test", "--test"}
"""An interpreter with one of these arguments runs tests or a build, and not a script of the agent's."""
_SELECTING_OPTION = re.compile(
    r"--?(?:grep|query|jq|jsonpath|where|select|pattern|tail|totalcount|since|until|durations)(?:=|$)"
    r"|https?://[^?]*\?\w+=",
    re.IGNORECASE,
)
_MEASURING = re.compile(
    r"(?<![a-z])(?:bench(?:marks?)?|measure|profile|perf|timings?|time|latency|stats|query|report)(?![a-z])",
    re.IGNORECASE,
)
_SELECTING_ARGUMENTS = {"query", "sql", "filter", "pattern", "regex", "expression", "code", "script", "url", "tail"}


def script_selects(steps: Iterable[Pipeline]) -> bool:
    """Whether any part of a shell script filters, queries or measures."""
    for pipeline in steps:
        if any(command.program not in _PASSING_ON for command in pipeline[1:]) or _command_selects(pipeline[0]):
            return True
    return False


def tool_selects(name: str, arguments: dict[str, Any]) -> bool:
    """Whether a tool that takes no shell command is given a query, a filter or code to run."""
    return bool(_MEASURING.search(name)) or any(key.lower() in _SELECTING_ARGUMENTS for key in arguments)


def _command_selects(command: Command) -> bool:
    arguments = command.words[1:]
    # An unknown program may run the rest of its line, as in `wsl grep x` or `nix-shell --run "a | b"`.
    words = [command.program, *arguments]
    if any(word in _SELECTING_PROGRAMS or " | " in word or _SELECTING_OPTION.match(word) for word in words):
        return True
    if any(map(_INTERPRETER.fullmatch, words)):
        return _RUNNERS.isdisjoint(arguments)
    # A script or a target is named for what it does: ./measure.sh, make bench, npm run perf.
    names = [command.program, *(word for word in arguments[:2] if not word.startswith("-"))]
    return command.program not in ("cd", "echo") and any(map(_MEASURING.search, names))

"""How a call ended, as numbers and statuses that are parsed from its result. None of the result's words are kept."""

import re
from collections import Counter
from dataclasses import dataclass

from attncompress.history.deeds import deed_of
from attncompress.history.turns import Call, Output

HEADER_CHARS = 400
"""A client gives the exit code, or the id of a process that is still running, this near to a result's start."""
SEARCHED_CHARS = 200_000
"""How much of a result's end is searched for totals and errors."""

_EXIT_CODE = re.compile(
    r"^(?:Exit code:?|Process exited with code|\[?Command (?:finished|exited) with (?:exit )?code) (-?\d{1,10})\b"
    r"|<returncode>(-?\d{1,10})<",
    re.MULTILINE,
)
# An escaped quote is inside an output's text. The quote comes before that test, so that `re` can skip to it.
_JSON_EXIT_CODE = re.compile(r'"(?<!\\")(?:exit_code|exitCode|returncode)": ?(-?\d{1,10})\b')
_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>|error\b|failed\b|Script failed|\w+ (?:verification )?failed\b|(?:Could not|Cannot) )",
    re.IGNORECASE,
)
_RUNNING = re.compile(r"\brunning (?:in background )?with (?:\w+ )?ID:? ([\w-]{1,20})\b")
_JSON_RUNNING = re.compile(r'"(?<!\\")session_id": ?(\d{1,20})\b')
_POLLED = re.compile(r"""(?:session|shell|bash|task|process|job|cell)_?id["']?: ?["']?([\w-]+)""", re.IGNORECASE)
_SILENCE = re.compile(r"\s*(?:\([\w ]*no (?:output|content)\))?\s*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TOTAL = re.compile(r"(?<![\w.])(\d{1,7}) (?:tests? )?(passed|passing|failed|failing|failures?|errors?|skipped)\b")
_TOTAL_NAMES = {"pass": "passed", "fail": "failed", "erro": "errors", "skip": "skipped"}
_GO_PACKAGE = re.compile(r"^(?:\[[\w:-]+\] )?(ok|FAIL) *\t", re.MULTILINE)
_ERROR = re.compile(
    r"^(?:\[[\w:-]+\] )?(?:(?:error|fatal|panic|Error|ERROR)(?:\[\w+\])?:|(?:--- )?FAIL(?:ED)?\b|Traceback \(|npm ERR!"
    r"|CONFLICT\b|BUILD FAIL|make: \*\*\*|\S+: (?:\S+: )?command not found"
    r"|\S+\.\w+(?::\d+:\d+:|\(\d+,\d+\):) (?!warning|note))",
    re.MULTILINE,
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one call ended."""

    exit_code: int | None
    """If the call ran several commands, the last code that is not 0."""
    is_error: bool
    """The client says that the call itself failed."""
    shows_error: bool
    """The text has a line that reports an error. A pipe hides an exit code, and some clients give none."""
    totals: tuple[tuple[str, int], ...]
    """What a test runner counted, such as ("passed", 12)."""
    process: str
    """The id of the process, if that was still running."""
    is_silent: bool
    """It printed nothing, as a compiler or a linter does when it is content."""

    @property
    def failed(self) -> bool:
        """Whether the client or the exit code says so."""
        return self.is_error or bool(self.exit_code)

    @property
    def is_doubtful(self) -> bool:
        """Whether anything at all suggests a failure."""
        counts_failures = any(name.endswith(("failed", "errors")) for name, _ in self.totals)
        return self.failed or self.shows_error or counts_failures


def outcome_of(result: Output) -> Outcome:
    text = result.text
    header = text[:HEADER_CHARS]
    stated = _EXIT_CODE.search(header)
    in_json = _JSON_EXIT_CODE.findall(text) if result.call.command else []
    codes = [int(stated[1] or stated[2])] if stated else list(map(int, in_json))
    running = _RUNNING.search(header) or (None if codes else _JSON_RUNNING.search(text))
    is_log = bool(result.analysis(deed_of).command or polled_process(result.call))
    body = text[-SEARCHED_CHARS:] if is_log else ""
    if in_json:
        body = body.replace("\\n", "\n").replace("\\t", "\t")
    body = _COLOUR.sub("", body)
    return Outcome(
        exit_code=next((code for code in reversed(codes) if code), 0) if codes else None,
        is_error=result.failed or bool(_REFUSED.match(header)),
        shows_error=bool(_ERROR.search(body)),
        totals=_totals(body),
        is_silent=bool(_SILENCE.fullmatch(header)),
        process=running[1] if running else "",
    )


def polled_process(call: Call) -> str:
    """The id of the process that a call asks about, or ""."""
    polled = _POLLED.search(" ".join(f"{key}: {value}" for key, value in call.arguments.items()))
    return polled[1] if polled else ""


def _totals(log: str) -> tuple[tuple[str, int], ...]:
    """The counts in a log's last line of totals. Cargo prints such a line for each crate, and Go none at all."""
    totals: Counter[str] = Counter()
    lines = [line for line in log.splitlines() if ("pass" in line or "fail" in line) and _TOTAL.search(line)]
    of_crates = [line for line in lines if "test result:" in line]
    # Mocha gives each count a line of its own.
    of_mocha = [line for line in lines if " passing" in line or " failing" in line]
    for line in of_crates or of_mocha or lines[-1:]:
        for count, word in _TOTAL.findall(line):
            totals[_TOTAL_NAMES[word[:4]]] += int(count)
    for status in _GO_PACKAGE.findall(log):
        totals["packages passed" if status == "ok" else "packages failed"] += 1
    return tuple((name, count) for name, count in totals.items() if count)

"""What each family of models binds and costs. A new model is one more row."""

import re
from typing import NamedTuple

HOUR = 3600


class Family(NamedTuple):
    """Prices are multiples of the input price, and stand in for any that genai-prices does not list."""

    names: str = ""
    since: tuple[int, int] = (0, 0)
    binds: bool = False
    """Its thinking is bound to everything before it: an earlier edit voids it, silently or with a 400."""
    optional_thinking: bool = True
    """Thinking from before a person's latest message may be left out."""
    appends_instructions: bool = False
    """It reads a request's `instructions` after the history, so they are outside the cache and the binding."""
    breakpoints: bool = True
    """Its cache has entries only at breakpoints, and finds those only a short way back."""
    expiry: float | None = None
    """Idle seconds after which its cache is as good as gone, where a request states no lifetime."""
    read: float = 0.1
    write: float = 1.25
    long_write: float = 2.0
    long_lifetime: float = HOUR
    """An entry that lives this long costs `long_write`."""


UNKNOWN = Family(binds=True, breakpoints=False)
"""A gateway's alias may stand for anything."""

# OpenAI promises 30 minutes at least.
_GPT = Family("gpt", (5, 6), expiry=HOUR, long_write=2.5, long_lifetime=12 * HOUR)
_PLAIN = Family(
    "gemini|gpt-oss|deepseek|kimi|glm|qwen|minimax|grok",
    optional_thinking=False,
    breakpoints=False,
    write=1,
    long_write=1,
)

# The first row that fits counts.
FAMILIES = (
    Family("fable|mythos", (5, 1), binds=True, read=0.025),
    Family("opus|sonnet", (5, 5), binds=True, read=0.05),
    Family("haiku", (5, 5), binds=True),
    Family("fable|mythos|opus|sonnet|haiku"),
    _GPT._replace(since=(6, 2), binds=True, appends_instructions=True, read=0.05),
    _GPT._replace(since=(6, 1), read=0.05),
    _GPT,
    _PLAIN._replace(names="gpt|o", optional_thinking=True, expiry=HOUR),
    _PLAIN._replace(names="gemini", since=(4, 0), read=0.05),
    _PLAIN,
)

_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>[1-9]?\d))?(?!\d)"
_SPELLINGS = (
    re.compile(rf"(?<![a-z])(?P<name>fable|mythos|opus|sonnet|haiku|gpt|gemini)-{_VERSION}"),
    re.compile(rf"claude-{_VERSION}-(?P<name>opus|sonnet|haiku)"),
    re.compile(rf"(?:^|/)(?P<name>o){_VERSION}"),
    re.compile(r"(?P<name>gemini|gpt-oss|deepseek|kimi|glm|qwen|minimax|grok)(?P<major>)(?P<minor>)"),
)


_BILL_OLD_THINKING_FROM = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5), "gpt": (5, 6), "o": (99, 0)}


def family_of(model: str | None) -> Family:
    if not (found := _name_and_version(model)):
        return UNKNOWN
    return next(row for row in FAMILIES if found[0] in row.names.split("|") and found[1] >= row.since)


def bills_old_thinking(model: str | None) -> bool:
    """Older models leave out earlier tasks' thinking by themselves, so our doing it saves nothing."""
    found = _name_and_version(model)
    return found is None or found[1] >= _BILL_OLD_THINKING_FROM.get(found[0], (0, 0))


def _name_and_version(model: str | None) -> tuple[str, tuple[int, int]] | None:
    name = (model or "").lower()
    found = next(filter(None, (spelling.search(name) for spelling in _SPELLINGS)), None)
    return (found["name"], (int(found["major"] or 0), int(found["minor"] or 0))) if found else None

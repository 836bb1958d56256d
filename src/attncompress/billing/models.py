"""How each family of models treats thinking, and what its cache costs. A new model is one more row in `FAMILIES`."""

import re
from functools import lru_cache
from typing import NamedTuple

HOUR = 3600
SHORT_LIFETIME = 300
"""The seconds for which a cache entry lives, unless the request or the model's family says otherwise."""
CODEX_WINDOW = 272_000
"""Codex gives GPT models this window by default. A longer request costs more for each of its tokens."""


class Family(NamedTuple):
    """Models that behave alike.

    The prices are multiples of the input price, and stand in for any that genai-prices does not list.
    """

    names: str = ""
    """The models' names without their versions, separated by `|`."""
    since: tuple[int, int] = (0, 0)
    """The first version, major and minor, that belongs to the family."""
    binds: bool = False
    """Thinking is bound to everything before it: an earlier edit voids it, silently or with a 400."""
    optional_thinking: bool = True
    """Thinking from before the user's latest message may be left out."""
    bills_old_thinking: bool = True
    """Thinking from earlier tasks is billed as input. Older models leave it out by themselves."""
    appends_instructions: bool = False
    """The model reads a request's `instructions` after the history, so they are outside the cache and the binding."""
    breakpoints: bool = True
    """The cache has entries only at breakpoints, and finds those only a short way back."""
    expiry: float | None = None
    """Idle seconds after which the cache is as good as gone, where a request states no lifetime."""
    read: float = 0.1
    """The price of reading a token from the cache."""
    write: float = 1.25
    """The price of writing a token to the cache."""
    long_write: float = 2.0
    """The price of writing a token to an entry that lives for `long_lifetime` or more."""
    long_lifetime: float = HOUR
    """The lifetime, in seconds, from which a write costs `long_write`."""
    client_window: int | None = None
    """The tokens that clients let a context grow to, where that is less than the model reads."""


UNKNOWN = Family(binds=True, breakpoints=False)
"""The family of a model whose name is not recognised. A gateway's alias may stand for anything, so it may bind."""

# OpenAI promises to keep an entry for 30 minutes at least.
_GPT = Family(
    names="gpt", since=(5, 6), expiry=HOUR, long_write=2.5, long_lifetime=12 * HOUR, client_window=CODEX_WINDOW
)
# Models whose cache needs no breakpoints and charges nothing extra for a write. Their names need no version.
_PLAIN = Family(
    names="gemini|gpt-oss|deepseek|kimi|glm|qwen|minimax|grok",
    optional_thinking=False,
    breakpoints=False,
    write=1,
    long_write=1,
)

# The first row that fits counts.
FAMILIES = (
    Family(names="fable|mythos", since=(5, 1), binds=True, read=0.025),
    Family(names="fable|mythos"),
    Family(names="opus|sonnet", since=(5, 5), binds=True, read=0.05),
    Family(names="haiku", since=(5, 5), binds=True),
    Family(names="opus", since=(4, 5)),
    Family(names="sonnet", since=(4, 6)),
    Family(names="opus|sonnet|haiku", bills_old_thinking=False),
    _GPT._replace(since=(6, 2), binds=True, appends_instructions=True, read=0.05),
    _GPT._replace(since=(6, 1), read=0.05),
    _GPT,
    _PLAIN._replace(
        names="gpt|o", optional_thinking=True, bills_old_thinking=False, expiry=HOUR, client_window=CODEX_WINDOW
    ),
    _PLAIN._replace(names="gemini", since=(4, 0), read=0.05),
    _PLAIN,
)

_VERSIONED_NAMES = "|".join(family.names for family in FAMILIES if family.since > (0, 0))
_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>[1-9]?\d))?(?!\d)"
_SPELLINGS = (
    re.compile(rf"(?<![a-z])(?P<name>{_VERSIONED_NAMES})-{_VERSION}"),  # claude-opus-4-5, gpt-5.6
    re.compile(rf"claude-{_VERSION}-(?P<name>opus|sonnet|haiku)"),  # claude-3-7-sonnet
    re.compile(rf"(?:^|/)(?P<name>o){_VERSION}"),  # o3
    re.compile(rf"(?P<name>{_PLAIN.names})(?P<major>)(?P<minor>)"),  # deepseek-chat
)


@lru_cache(maxsize=256)
def family_of(model: str | None) -> Family:
    """The family of a model, by its name as a provider or a gateway spells it."""
    found = _name_and_version(model)
    if not found:
        return UNKNOWN
    name, version = found
    for family in FAMILIES:
        if name in family.names.split("|") and version >= family.since:
            return family
    return UNKNOWN


def bills_old_thinking(model: str | None) -> bool:
    """Whether a model bills the thinking of earlier tasks as input. If it does not, dropping that saves nothing."""
    return family_of(model).bills_old_thinking


def _name_and_version(model: str | None) -> tuple[str, tuple[int, int]] | None:
    lowered = (model or "").lower()
    for spelling in _SPELLINGS:
        found = spelling.search(lowered)
        if found:
            return found["name"], (int(found["major"] or 0), int(found["minor"] or 0))
    return None

"""What the name of a setting says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

CUES = (rb"p(?:ass|w|sk|at(?![a-z])|roject)", rb"cre[dt]", rb"ke[yn]", rb"auth", rb"salt", rb"jwt")
"""Patterns in lower case, of which one matches in every name that `holds` knows. Each costs a pass over the text."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = re.compile(
    r"\w*(?:passwords?|passwd|passphrase|passcode)|(?:db|pg|ssh|require|store|key|root|bind)p(?:ass|w)"
)
_SHORT_PASSWORDS = {"pass", "pwd", "pw"}
_SECRET = re.compile(
    r"\w*(?:secrets?|tokens?|credentials?|(?:api|access|private|secret|auth|license)keys?)|creds?|pat|auth|authorization"
    r"|masterauth|psk|jwt|salt"
)
_SECRET_KEY_KINDS = {
    "api", "access", "private", "priv", "secret", "account", "signing", "encryption", "master", "license", "auth",
    "app", "client", "shared", "preshared", "subscription", "service", "admin", "session", "deploy", "ssh", "tls",
    "hmac", "instrumentation", "consumer", "nonce", "unseal", "functions", "crypt", "fernet", "write", "role",
}  # fmt: skip
_HARMLESS_KEY_KINDS = {
    "cache", "sort", "foreign", "partition", "idempotency", "public", "publishable", "pub", "hash", "lock", "object",
    "gpg", "recv", "host", "lookup", "row", "result",
}  # fmt: skip
_HARMLESS_TOKEN_KINDS = {"page", "next", "continuation", "sync", "cancel", "cancellation", "bos", "eos", "pad", "unk"}
_ENCODINGS = {"data", "value", "b", "base", "hex", "plain", "raw", "text", "string", "str", "encoded"}
_FACTS_ABOUT = {
    "file", "files", "path", "dir", "url", "uri", "endpoint", "host", "domain", "port", "id", "ids", "name", "names",
    "user", "username", "email", "type", "kind", "mode", "method", "provider", "backend", "store", "helper", "ref",
    "arn", "env", "var", "field", "prefix", "suffix", "pattern", "regex", "format", "length", "len", "size", "count",
    "limit", "ttl", "expiry", "expires", "expiration", "timeout", "at", "time", "days", "version", "algorithm",
    "policy", "enabled", "required", "sock", "socket", "fingerprint", "sha", "digest", "checksum", "label", "error",
    "command", "issuer", "audience", "scope", "scopes", "encoding", "encryption", "authentication", "prompt", "hint",
    "stdin",
}  # fmt: skip


class Holds(Enum):
    """What a setting holds, to judge by its name."""

    NOTHING = auto()
    MAYBE_SECRET = auto()
    """A secret only if the value looks like one too, as with `STRIPE_KEY` and `TOKEN_FOR_CI`."""
    SECRET = auto()
    """A token or a key. In code, the same names hold many other things."""
    PASSWORD = auto()
    """A password, which may be any word."""


@lru_cache(maxsize=4096)
def holds(name: bytes) -> Holds:
    """What a name in any style suggests: `DB_PASSWORD`, `client-key-data`, `auth.apiKey`, `/prod/db/password`."""
    words = _words(name)
    if not words or words[-1] in _FACTS_ABOUT:
        return Holds.NOTHING
    *earlier, last = [_held_by(word, word_before) for word_before, word in pairwise(["", *words])]
    if last is not Holds.NOTHING:
        return last
    if Holds.PASSWORD in earlier and name.isupper():
        return Holds.SECRET
    if Holds.PASSWORD in earlier or Holds.SECRET in earlier:
        return Holds.MAYBE_SECRET
    return Holds.NOTHING


def is_public(name: bytes) -> bool:
    """Whether the name explains a value that looks like a secret, as `BUILD_ID` and `PUBLIC_KEY` do."""
    words = _words(name)
    return not words or words[-1] in _FACTS_ABOUT or not _HARMLESS_KEY_KINDS.isdisjoint(words)


def _words(name: bytes) -> list[str]:
    """A name's words in lower case, without those at the end that only say how the value is encoded."""
    words = [word.lower() for word in _WORD.findall(name.decode())]
    while len(words) > 1 and words[-1] in _ENCODINGS:
        words.pop()
    return words


def _held_by(word: str, word_before: str) -> Holds:
    if _PASSWORD.fullmatch(word):
        return Holds.PASSWORD
    if word in _SHORT_PASSWORDS:
        is_working_directory = word == "pwd" and not word_before
        return Holds.MAYBE_SECRET if is_working_directory else Holds.PASSWORD
    if word in ("token", "tokens") and word_before == "attncompress":
        return Holds.PASSWORD
    if (word_before, word) == ("openai", "project"):
        return Holds.SECRET  # Codex carries the proxy's token in it.
    if word == "token" and word_before in _HARMLESS_TOKEN_KINDS:
        return Holds.NOTHING
    if _SECRET.fullmatch(word):
        return Holds.SECRET
    if word in ("key", "keys") and word_before and word_before not in _HARMLESS_KEY_KINDS:
        return Holds.SECRET if word_before in _SECRET_KEY_KINDS else Holds.MAYBE_SECRET
    return Holds.NOTHING

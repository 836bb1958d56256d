"""Secrets within URLs: a key in the place of a user, a token in the path, a signature in the query."""

import re
from collections.abc import Iterator

from attncompress.history.secrets.reading import is_placeholder, looks_random
from attncompress.history.text import Span

# A slash that JSON escaped is two here.
_URL = re.compile(rb"""://++(?:(?P<user>[^\s/"'<>\\]{1,512})@)?(?P<host>[\w.:\[\]-]*+)(?P<path>[\w/@.~%=+:-]*+)""")
_WEBHOOK = re.compile(
    rb"hooks\.slack\.com/+\w+/+(.+)"
    rb"|api\.telegram\.org/+(?:file/+)?bot(\d+:[\w-]+)"
    rb"|(?:hc-ping\.com|maker\.ifttt\.com/.{1,200}/key)/+([\w-]{16,})"
)
_ANY_HOOK = re.compile(rb"(?:^|[./_-])(?:web|incomingweb)?hooks?(?:b2)?[./]", re.IGNORECASE)
_HOOK_VARIABLE = re.compile(rb"(?i:hook\w{0,8})\W{1,6}https?\Z")
_LONG_SEGMENT = re.compile(rb"[\w@.~%=+-]{16,}")

_PROXY_TOKEN = re.compile(rb"/t/+([\w.~-]{16,256}+)(?P<rest>/+v\d|/+\d)?")
_PROXY_HOST = re.compile(rb"(?::\d{2,5}|localhost|(?:URL|url|BASE|base)\W{1,6}https?:/+[\w./-]{1,100}?)/?\Z")

_PARAMETER = rb"(?i:(?:x-amz-|x-goog-|oauth_)?signature|sig|hmac|(?P<unsure>key|code))=(?P<value>[\w%+/=.~-]{12,}+)"
_PARAMETERS = [re.compile(start + _PARAMETER) for start in (rb"\?", rb"&(?:amp;)?")]


def find(data: bytes) -> Iterator[Span]:
    for start, end in (*_in_addresses(data), *_proxy_tokens(data), *_in_queries(data)):
        if not is_placeholder(data[start:end]):
            yield start, end


def _in_addresses(data: bytes) -> Iterator[Span]:
    """Keys and passwords before a URL's host, and the secret parts of a webhook's path."""
    for url in _URL.finditer(data):
        if url["user"]:
            user, _, password = url["user"].partition(b":")
            if len(user) >= 16 and looks_random(user):
                yield url.start("user"), url.start("user") + len(user)
            if password:
                yield url.end("user") - len(password), url.end("user")
        if known := _WEBHOOK.match(data, url.start("host"), url.end()):
            yield known.span(known.lastindex or 0)
        elif len(url["path"]) > 16 and _is_webhook(data, url):
            segments = _LONG_SEGMENT.finditer(data, *url.span("path"))
            yield from (segment.span() for segment in segments if looks_random(segment[0]))


def _is_webhook(data: bytes, url: re.Match[bytes]) -> bool:
    nearby = data[max(url.start() - 30, 0) : url.end()]
    if b"hook" not in nearby.lower():
        return False
    return bool(_ANY_HOOK.search(url["host"] + url["path"]) or _HOOK_VARIABLE.search(nearby.removesuffix(url[0])))


def _proxy_tokens(data: bytes) -> Iterator[Span]:
    """The proxy's own token, which it takes as /t/TOKEN. Forums name their topics alike: /t/some-words/123."""
    for match in _PROXY_TOKEN.finditer(data):
        if match["rest"]:
            is_token = b"v" in match["rest"]
        else:
            before = data[max(match.start() - 140, 0) : match.start()]
            is_token = looks_random(match[1]) or bool(_PROXY_HOST.search(before))
        if is_token:
            yield match.span(1)


def _in_queries(data: bytes) -> Iterator[Span]:
    for pattern in _PARAMETERS:
        for match in pattern.finditer(data):
            if not match["unsure"] or looks_random(match["value"]):
                yield match.span("value")

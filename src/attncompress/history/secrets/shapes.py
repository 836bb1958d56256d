"""Secrets that only their shape or their position gives away."""

import base64
import re
import string
from collections.abc import Iterable, Iterator

from attncompress.history.secrets.names import is_public
from attncompress.history.secrets.reading import GUTTER, QUOTE, VALUE, is_placeholder, looks_random, value_span
from attncompress.history.text import Span

_TOKEN = re.compile(
    rb"(?:sntry[su]_|dapi|lin_api_|ntn_|glsa_|glc_|gl(?:ptt|cbt|soat)-|dp\.(?:pt|st|sa)\.|sbp_|sb_secret_|pul-|ATATT|ATBB"
    rb"|nvapi-|pplx-|r8_|tskey-|figd_|PMAK-|NRAK-|sq0(?:atp|csp)-|ABSK|rubygems_|pscale_(?:tkn|pw)_|hv[br]\.|tvly-"
    rb"|\w{14}\.atlasv1\.)([\w.+/=-]{20,})"
)
_ENCODED_PEM = re.compile(rb"LS0tLS1CRUdJTi[A-Za-z0-9+/]{46,}+={0,2}")
"""`-----BEGIN ` in base64, as Kubernetes keeps keys and certificates."""

_VARIABLE_VALUE = re.compile(rb"=(?<=[A-Z0-9]=)" + QUOTE + rb"?([\w+/=.~:%-]{20,}+)")
_VARIABLE_CHARACTERS = (string.ascii_uppercase + string.digits + "_").encode()
_MIXED_RUN = re.compile(rb"[A-Za-z0-9+]{12,}")

_POSITIONS = [
    re.compile(pattern)
    for pattern in (
        # A password's hash, as in /etc/shadow and .htpasswd.
        rb"\$(?:2[abxy]|[156y]|apr1|argon2i?d?)\$([\w./+$=,]{22,})",
        # Oracle's user/password@host.
        rb"jdbc:oracle:(?:thin|oci):\w{1,64}/+([^\s@]{1,128})@",
        rb"sqlplus (?:-\w{1,8} )?\w{1,64}/+([^\s@]{1,128})@",
        rb"IDENTIFIED (?:WITH \w{1,40} )?BY (?=" + QUOTE + rb")" + VALUE,
        rb"PASSWORD (?=')" + VALUE,
    )
]
_SOCKET = re.compile(rb"@(?:tcp|unix|cloudsql)\(")
_BEFORE_SOCKET = re.compile(rb"""(?<![\w.-])[\w.-]{1,64}:([^\s"']{1,128})\Z""")
"""Go's user:password@tcp(host)."""

_PGPASS = re.compile(
    rb":(?:\d{4,5}|\*):(?:[A-Za-z_][\w.-]{0,62}|\*):(?:[A-Za-z_][\w.@-]{0,62}|\*):([^\s\"]{3,200}+)(?![ \t]++\S)"
)
_PGPASS_HOST = re.compile(GUTTER + rb"""[ \t]*+(?:[^\n]*["'])?(?:[\w./-]+|\*)""")
_NOT_PGPASS = re.compile(
    rb"[\da-f:/]+$|.*?\.(?:py|js|ts|go|rs|rb|c|h|cpp|java|log|txt|md|ya?ml):\d+:[^:]+:[^:]+:[^:]+$"
)


def find(data: bytes, long_words: Iterable[Span]) -> Iterator[Span]:
    """The spans of such secrets in an ASCII text. Tokens are looked for only at the start of `long_words`."""
    found = list(_tokens(data, long_words))
    found += _random_variables(data)
    found += [value_span(match) for pattern in _POSITIONS for match in pattern.finditer(data)]
    found += _before_sockets(data)
    found += _pgpass(data)
    for start, end in found:
        if not is_placeholder(data[start:end]):
            yield start, end
    for pem in _ENCODED_PEM.finditer(data):
        if b"PRIVATE KEY" in base64.b64decode(pem[0][:60]):
            yield pem.span()


def _tokens(data: bytes, long_words: Iterable[Span]) -> Iterator[Span]:
    read_until = 0
    for start, _ in long_words:
        if start >= read_until and (token := _TOKEN.match(data, start)):
            read_until = token.end()
            if looks_random(token[1]):
                yield token.span()


def _random_variables(data: bytes) -> Iterator[Span]:
    """Environment variables of any name that hold random text in mixed case. In one case, it may well be a hash."""
    for match in _VARIABLE_VALUE.finditer(data):
        before = data[max(match.start() - 80, 0) : match.start()]
        name = before[len(before.rstrip(_VARIABLE_CHARACTERS)) :]
        if len(name) < 3 or is_public(name) or name.endswith((b"PATH", b"HOME", b"PWD")):
            continue
        runs = _MIXED_RUN.findall(match[1])
        if any(run not in (run.lower(), run.upper()) and looks_random(run) for run in runs):
            yield match.span(1)


def _before_sockets(data: bytes) -> Iterator[Span]:
    for socket in _SOCKET.finditer(data):
        if login := _BEFORE_SOCKET.search(data, max(socket.start() - 200, 0), socket.start()):
            yield login.span(1)


def _pgpass(data: bytes) -> Iterator[Span]:
    """The last field of a line host:port:database:user:password. Search hits and IPv6 addresses look alike."""
    for match in _PGPASS.finditer(data):
        host = data[max(match.start() - 300, 0) : match.start()].rpartition(b"\n")[2]
        if _PGPASS_HOST.fullmatch(host) and not _NOT_PGPASS.match(host + match[0]):
            yield match.start(1), match.start(1) + len(match[1].rstrip(b"\\'"))

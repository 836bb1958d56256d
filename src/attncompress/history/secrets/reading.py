"""What the searches share: how they see a text, and how they judge a value."""

import re
from collections.abc import Iterator

from attncompress.history.text import Span

QUOTE = rb"""(?:\\{0,7}["'])"""
"""A quotation mark, however often it was escaped."""
GUTTER = rb"(?:[^\s:]{1,200}?[:-]\d{1,9}[:-]|[ \t]{0,16}\d{1,9}(?:[\t:|?-]| \|)|[^\s:]{0,200}[./][^\s:]{1,40}:|[+<>-])?"
"""What a viewer, a search or a diff may put before a line. The `?` is an arrow, as ASCII."""
VALUE = (
    rb"""(?:\\{0,7}"((?:[^"\\\r\n]|\\++(?!"))*+)|\\?'([^'\r\n]*+)"""
    rb"""|((?:[^\s"'`\\&;,<]|[&;,](?![\w .-]{1,40}=|[\s&"'\\]|$)|<(?!/))++))"""
)
"""A value in double quotes, in single quotes or bare. The last group that matches holds it."""

_WORD_MARKS = bytes(ord("w" if re.match(rb"[\w.-]", bytes([code])) else " ") for code in range(256))
_LONG_WORD = b"w" * 20

# Each replacement is as long as its escape, and the searches take it for the one character that it stands for.
_ESCAPES = {
    rb"\\n": b"\r\r\n",
    rb"\n": b"\r\n",
    rb"\\r": b"\r\r\r",
    rb"\r": b"\r\r",
    rb"\t": b"\t\t",
    rb"\/": b"//",
    rb"\u0026": b"&&&&&&",
    rb"\u003c": b"     <",
    rb"\u003e": b">     ",
    rb"\u2192": b"\t\t\t\t\t\t",
}
_ESCAPE = re.compile(b"|".join(map(re.escape, _ESCAPES)))

_PLACEHOLDER = re.compile(
    rb"\$[{(]|\$(?:env:)?[a-z_][a-z_]*\d?$|[<{(\[]\W{0,3}[a-z_ .:/-]*(?:[]>})|]|$)|[#@]\{|%[({]|%[a-z_]+%?$|(.)\1*$"
    rb"|\$?[~.]{0,2}/+[a-z._-]{1,20}/|\w{1,10}://|/[a-z]{1,20}$|arn:|proj_|[a-z]:\\|\[secret\]"
    rb"|(?:true|false|null|none|nil|undefined|string|yes|no|on|off|required|optional|enabled|disabled|unset)$"
    rb"|(?:pass(?:word|wd)?|secret|token|pwd|key|value)$"
    rb"|.{0,40}?(?:redacted|example|placeholder|change.?me|your[_ -]|xxxx|\*\*\*|\.\.\.|\$\{|\{\{|dummy|fake)",
    re.IGNORECASE,
)
_LETTER_AFTER_DIGIT = re.compile(rb"\d[A-Za-z]")
_WORD = re.compile(rb"[A-Z]?[a-z]{3,}|[A-Z]{2,}(?![A-Za-z\d])|[^A-Za-z\d]")


def long_words(data: bytes) -> Iterator[Span]:
    """The words long enough to be a token. With their characters all turned into "w", one search finds them."""
    marks = data.translate(_WORD_MARKS) + b" "
    end = 0
    while (start := marks.find(_LONG_WORD, end)) >= 0:
        end = marks.find(b" ", start)
        yield start, end


def unescaped(data: bytes) -> bytes:
    """The text with JSON's escapes undone, except those of quotation marks, and with every offset as it was."""
    return _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], data)


def value_span(match: re.Match[bytes]) -> Span:
    """Where the value lies in a match of a pattern that ends with `VALUE` or with a group of its own."""
    return match.span(match.lastindex or 0)


def is_placeholder(value: bytes) -> bool:
    """Whether a value only stands for a secret or says where one is, as `$TOKEN` and `/run/secrets/db` do."""
    return bool(_PLACEHOLDER.match(value))


def looks_random(value: bytes) -> bool:
    """Tell `f81d4fae7dec` and `qXvTbRwLmZkPdHsN` from words, numbers and names such as `sha256_digest`."""
    if len(value) < 8 or b" " in value:
        return False
    sample = value[:200]
    if len(_LETTER_AFTER_DIGIT.findall(sample)) >= 2:
        return True
    digits = len(sample) - len(sample.translate(None, b"0123456789"))
    if sample.isalnum() and 3 <= digits < len(sample):
        return True
    is_mixed_case = sample not in (sample.lower(), sample.upper())
    outside_words = len(_WORD.sub(b"", sample))
    return len(sample) >= 16 and is_mixed_case and outside_words > len(sample) / 3

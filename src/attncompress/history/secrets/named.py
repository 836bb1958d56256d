"""Secrets that a name gives away, in the layouts of environments, settings files, markup and code."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple

from attncompress.history.secrets.names import CUES, Holds, holds
from attncompress.history.secrets.reading import GUTTER, QUOTE, VALUE, is_placeholder, looks_random, value_span
from attncompress.history.text import Span

LONGEST_NAME = 80
LOOK_BEHIND = 240
"""Characters before a name that may show its layout."""
MOST_BLOCK_LINES = 200
SHORTEST_TOKEN = 16

# From a cue to the end of its name, if a value may follow. Most cues are in prose and code, and fail here.
_NAME_END = (
    rb"""[\w.-]{0,40}+(?=\\{0,7}["']|[ \t]{0,40}+[:=<>#]|[\r\n]|, ?(?:parameter)?value"""
    rb"""|[ \t]{1,40}+(?:["']|\w{1,40}+=|\S{6,200}+ ?(?:[\r\n]|$|-)))"""
)
_NAME_ENDS = [re.compile(cue + _NAME_END) for cue in CUES]
_NAME_CHARACTERS = bytes(code for code in range(128) if re.match(rb"[\w./-]", bytes([code])))

_NEXT_LINE = rb"[ \t\r]*+\n" + GUTTER + rb"[ \t]*+"
_ASSIGNED = re.compile(
    QUOTE + rb"?\]?(?P<sign>[ \t]{0,40}(?::=|=>|\?=|[:=](?![:=]))[ \t]{0,40})(?:(?i:bearer|basic|token) )?" + VALUE
)
_AFTER_SPACE = re.compile(rb"[ \t]{1,40}" + VALUE)
_ARGUMENT = re.compile(QUOTE + rb"[ \t]{0,40},\s{0,80}(?=" + QUOTE + rb")" + VALUE)
_TEXT = rb"(?:" + _NEXT_LINE + rb")?\s*+(?:<!\[CDATA\[)?([^<\r\n]{1,4000}?)(?:\]\]>)?(?:" + _NEXT_LINE + rb")?\s{0,8}</"
_ELEMENT_TEXT = re.compile(QUOTE + rb"?(?: [^<>]{0,200})?>" + _TEXT)
_VALUE_ELEMENT = re.compile(rb"(?: {0,5}</+\w{1,20}|[^<>]{1,200})>[^<]{0,240}<(?i:value|string)>" + _TEXT)
# A field `value` after the name. The search must not run on into the next list item, object or element.
_VALUE_FIELD = re.compile(
    rb"""(?:(?![Nn]ame\b|\s- |valueFrom)[^}<>]){1,300}?"""
    rb"(?:\b(?:[Vv]alue|ParameterValue|default)|SecretString)" + QUOTE + rb"?[ \t]{0,40}[:=][ \t]{0,40}" + VALUE
)
_VALUE_FIELD_BEFORE = re.compile(
    rb"""(?:- |\{[^{}"']{0,80}|<\w{1,20} )""" + QUOTE + rb"?[Vv]alue" + QUOTE + rb"?[ \t]?[:=][ \t]?" + VALUE
)
_BETWEEN_FIELDS = re.compile(rb"""(?:(?!\s- )[^}<>\n])*+(?:\n(?:(?!- )[^}<>\n])*+)?""")
_LIST_ITEM = re.compile(rb",?(?:" + _NEXT_LINE + rb")?[ \t]*+(?:- |(?=" + QUOTE + rb"))" + VALUE + QUOTE + rb"?")
_BLOCK_LINE = re.compile(rb"[ \t\r-]*+\n" + GUTTER + rb"[ \t]++([^\s:\"\\]++)(?=[\r\n\"\\]|$)")
_MORE_TOKENS = re.compile(rb"""(?:[ ,]{1,2}[\w.~+/-]{16,}+=*+(?![\w=]))*+""")
_MORE_WORDS = re.compile(rb"""(?: (?!#)[^\s"'\\=]{1,64}+){0,40}+(?=[\r\n]|$)""")

# Before a name that is the value of a field such as `name`, or that opens an element.
_LABELLED = re.compile(
    rb"(?:[Nn]ame|[Kk]ey|\bid|\bvariable)" + QUOTE + rb"?[ \t]{0,20}[:= ][ \t]{0,4}" + QUOTE + rb"?\Z"
    rb"|<(?i:name|key)> {0,5}\Z|<(?:\w{1,20}:)?\Z"
)
_LABEL_CHARS = 40
_LINE_START = re.compile(GUTTER + rb"[ \t]*+(?:[#;-] ?)?")
_DIRECTIVE = re.compile(
    rb"(?:ENV|ARG|#define|(?i:setenv)|setx|set(?: -\w{1,4})?|fastcgi_param|config set|configure set) +\Z"
)
_DIRECTIVE_NAMES = (b"requirepass", b"masterauth", b"rootpw", b"bindpw", b"auth_pass", b"password", b"passwd")
_CONNECTION_FIELD = re.compile(
    rb"(?i:\b(?:server|host|data source|user(?: ?id|name)?|uid|dbname|database|driver|dsn)=|://|:\d{2,5},)"
)
_CODE = re.compile(
    rb"[A-Za-z_][\w:.>-]*[(\[{<]|[A-Za-z_]\w{0,30}(?:\??(?:\.|::|->)[A-Za-z_]\w{0,30})+[!)}\]]*$|[&*!]\w+$"
)
_VARIABLE = re.compile(
    rb"(?i:pass|pwd|secret|token|^(?:bytes|text|bool|boolean|secretstr|string\W*)$)|[)}\]:]$|^[a-z]+_"
)
_BLOCK_SIGNS = (b"|", b"|-", b">", b">-")
_CALL = re.compile(rb"\(?[A-Za-z_][\w.]*\(.*\)")
_PASSED_TEST = b"PASS:"
_USER_AND_PASSWORD = re.compile(rb"[!-9;-~]+:[ -~]+\n?")


class Name(NamedTuple):
    """A name that may stand for a secret, in its place in a text."""

    text: bytes
    start: int
    end: int
    holds: Holds
    before: bytes
    """The line up to the name, or as much of it as `LOOK_BEHIND` allows."""


def find(data: bytes) -> Iterator[Span]:
    """The spans of the secrets that follow, or stand beside, a telling name in an ASCII text."""
    lowered = data.lower()
    read_until = 0
    for end in sorted({match.end() for pattern in _NAME_ENDS for match in pattern.finditer(lowered)}):
        if end <= read_until:
            continue
        earliest = max(end - LONGEST_NAME, 0)
        start = earliest + len(data[earliest:end].rstrip(_NAME_CHARACTERS))
        text = data[start:end]
        held = holds(text)
        if held is Holds.NOTHING or data[start : end + 1] == _PASSED_TEST:
            continue
        before = data[max(start - LOOK_BEHIND, 0) : start].rpartition(b"\n")[2]
        name = Name(text=text, start=start, end=end, holds=held, before=before)
        for (value_start, value_end), is_secret in _values(data, name):
            if is_secret and not is_placeholder(data[value_start:value_end]):
                yield value_start, value_end
                read_until = max(read_until, value_end)
            elif value_end - value_start > LOOK_BEHIND:
                # A short value may hold the next name. A long one must not be read again and again.
                read_until = max(read_until, value_end)


def _values(data: bytes, name: Name) -> Iterator[tuple[Span, bool]]:
    """Each value that the name is given, and whether it is a secret."""
    if assigned := _ASSIGNED.match(data, name.end):
        yield from _assigned(data, name, assigned)
    elif data[name.end : name.end + 2] in (b":\n", b":\r"):
        yield from _judged(data, name, _list_items(data, name.end + 1), is_setting=False)
    elif _LABELLED.search(name.before[-_LABEL_CHARS:]):
        yield from _judged(data, name, _paired(data, name), is_setting=True)
    elif name.before.endswith((b'"', b"'")):
        # As in `define('DB_PASSWORD', '...')`. In a list of names, what follows is only the next name.
        is_call = name.before.rstrip(b"\"'\\ ").endswith(b"(")
        if is_call or name.text.startswith(b"--"):
            yield from _judged(data, name, _matched(_ARGUMENT, data, name.end), is_setting=name.text.isupper())
    elif _is_directive(name):
        yield from _judged(data, name, _matched(_AFTER_SPACE, data, name.end), is_setting=name.text != b"password")
    elif name.text.startswith(b"--") or _LINE_START.fullmatch(name.before):
        # A flag, a row of a table, or Gradle's `storePassword "..."`.
        is_quoted = data[name.end : name.end + 2] in (b' "', b" '")
        yield from _judged(data, name, _matched(_AFTER_SPACE, data, name.end), is_setting=is_quoted)


def _assigned(data: bytes, name: Name, match: re.Match[bytes]) -> Iterator[tuple[Span, bool]]:
    """The values of an assignment that `_ASSIGNED` has matched, and whether each is a secret."""
    start, end = value_span(match)
    value = data[start:end]
    sign = match["sign"]
    is_quoted = data[start - 1] in b"\"'"
    if not is_quoted and value.startswith(b"["):
        yield from _judged(data, name, _list_items(data, start + 1), is_setting=name.text.lower() == b"tokens")
        yield (start, end), False
    elif not is_quoted and value in _BLOCK_SIGNS:
        yield from _judged(data, name, _block(data, end), is_setting=True)
    elif not is_quoted and _CODE.match(value) and not (sign == b"=" and name.text.isupper() and looks_random(value)):
        yield (start, end), False
    elif sign == b"=" and _is_in_connection_string(name, data[end : end + _LABEL_CHARS]):
        is_keyword_argument = b", " in name.before and _VARIABLE.search(value)
        yield (start, end), len(value) >= 3 and not is_keyword_argument
    else:
        is_setting = _is_setting(name, sign, value, is_quoted=is_quoted, ends_line=data[end : end + 1] in b"\r\n")
        if is_setting and not is_quoted:
            pattern = _MORE_WORDS if name.text.lower().endswith(b"phrase") else _MORE_TOKENS
            if more := pattern.match(data, end):
                end = more.end()
        yield (start, end), _is_secret(name, data[start:end], is_setting)


def _is_setting(name: Name, sign: bytes, value: bytes, *, is_quoted: bool, ends_line: bool) -> bool:
    """Whether an assignment is in an environment or a settings file, where even a plain word is the value itself."""
    if name.text.isupper() and (sign == b"=" or is_quoted):
        return True
    if name.holds is not Holds.PASSWORD:
        return name.text.lower().endswith((b"secret", b"psk")) and is_quoted and b" " not in value and len(value) >= 12
    if name.text.startswith(b"--") or b"attncompress" in name.text.lower():
        return True
    if is_quoted:
        return b" " not in value or name.text.lower().endswith(b"phrase")
    is_whole_line = ends_line and _LINE_START.fullmatch(name.before)
    is_code = _VARIABLE.search(value) or name.text.startswith((b"self.", b"this."))
    return bool(is_whole_line) and not is_code


def _is_in_connection_string(name: Name, after_value: bytes) -> bool:
    """Whether a name is the password's field in a connection string, as in `Server=db;Password=...`."""
    if name.text.lower() not in (b"password", b"pwd", b"pass"):
        return False
    if name.before.endswith(b";") or (after_value.startswith(b";") and _CONNECTION_FIELD.search(after_value)):
        return True
    is_field = name.before.endswith((b"; ", b"&", b"?", b",")) or name.text == b"password"
    return is_field and bool(_CONNECTION_FIELD.search(name.before))


def _is_directive(name: Name) -> bool:
    """Whether a space alone parts this name from its value, as in a Dockerfile or in redis.conf."""
    if name.text in _DIRECTIVE_NAMES:
        return bool(_LINE_START.fullmatch(name.before))
    return bool(_DIRECTIVE.search(name.before[-_LABEL_CHARS:]))


def _judged(data: bytes, name: Name, spans: Iterator[Span], *, is_setting: bool) -> Iterator[tuple[Span, bool]]:
    """Each of the spans, and whether the value there is a secret."""
    for start, end in spans:
        yield (start, end), _is_secret(name, data[start:end], is_setting)


def _is_secret(name: Name, value: bytes, is_setting: bool) -> bool:
    """Whether a name's value is a secret. In a setting, unlike in code, the value need not look random."""
    if value.startswith(b"--") or value.lower() == name.text.lower() or _CALL.fullmatch(value):
        return False
    if is_setting and name.holds is Holds.PASSWORD:
        return len(value) >= 4
    if is_setting and name.holds is Holds.SECRET and len(value) >= 8:
        # A constant may hold a count of tokens, or the name of a variable.
        return not re.fullmatch(rb"[\d_,.]+|[A-Z]+(?:_[A-Z]+)+", value)
    if name.holds is Holds.MAYBE_SECRET:
        return len(value) >= SHORTEST_TOKEN and looks_random(value)
    if name.text.startswith(b"--") and name.text.endswith(b"token") and len(value) >= SHORTEST_TOKEN:
        return True
    is_long_word = len(value) >= SHORTEST_TOKEN and value.isalnum() and value.islower()
    return is_long_word or looks_random(value) or _is_basic_auth(value)


def _is_basic_auth(value: bytes) -> bool:
    """Whether a value is `user:password` in base64, as Docker and npm keep it."""
    try:
        return len(value) >= 8 and bool(_USER_AND_PASSWORD.fullmatch(base64.b64decode(value, validate=True)))
    except binascii.Error:
        return False


def _paired(data: bytes, name: Name) -> Iterator[Span]:
    """The value that stands apart from its name: in a field `value` beside it, or as the text of its element."""
    for pattern in (_VALUE_ELEMENT, _VALUE_FIELD, _ELEMENT_TEXT):
        if match := pattern.match(data, name.end):
            start, end = value_span(match)
            if data[start:end] in _BLOCK_SIGNS:
                yield from _block(data, end)
            else:
                yield start, end
            return
    for match in _VALUE_FIELD_BEFORE.finditer(data, max(name.start - 2 * LOOK_BEHIND, 0), name.start):
        if _BETWEEN_FIELDS.fullmatch(data, match.end(), name.start):
            yield value_span(match)


def _matched(pattern: re.Pattern[bytes], data: bytes, position: int) -> Iterator[Span]:
    if match := pattern.match(data, position):
        yield value_span(match)


def _list_items(data: bytes, position: int) -> Iterator[Span]:
    """The items of a YAML list, or the quoted values after a bracket, from this offset on."""
    for _ in range(MOST_BLOCK_LINES):
        item = _LIST_ITEM.match(data, position)
        if not item or item[0].endswith(b":"):
            return
        yield value_span(item)
        position = item.end()


def _block(data: bytes, position: int) -> Iterator[Span]:
    """The lines of a YAML block, as long as each is one word."""
    for _ in range(MOST_BLOCK_LINES):
        line = _BLOCK_LINE.match(data, position)
        if not line:
            return
        yield line.span(1)
        position = line.end()

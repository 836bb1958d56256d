"""The most common secrets: well-known tokens, private keys, assignments, headers and the flags of a few programs.

What this module finds must not change. Stores hold ids that were made with it alone, and `history/stored_ids.py` has
to make the same ones. New forms go into the other modules.
"""

import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache

from attncompress.history.text import Span

_TOKEN = re.compile(
    rb"(?=[AGSd-hnprswxy])(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
    rb"(?:sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}|gh[pousr]_\w{30,}"
    rb"|github_pat_\w{30,}|gl(?:pat|rt|dt)-[\w-]{20,}|x(?:ox[abeprs]|app)-\d[\w-]{14,}|A[KS]IA[A-Z0-9]{16}\b"
    rb"|AIza[\w-]{35,}|GOCSPX-[\w-]{24,}|ya29\.[\w.-]{30,}|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|xai-\w{30,}"
    rb"|pypi-AgE[\w-]{50,}|do[opr]_v1_[a-f0-9]{64}|shp(?:at|ss|ca)_[a-f0-9]{32}|dckr_pat_[\w-]{24,}|hvs\.[\w-]{24,}"
    rb"|SG\.[\w-]{22}\.[\w-]{43}|AGE-SECRET-KEY-1\w{58}|eyJ[\w-]{10,300}+\.eyJ[\w.-]{10,})"
)

_KEY_EDGE = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# A line of a key: after a line break, which may be escaped, and a gutter, a quote or a file's name.
_KEY_LINE = re.compile(
    rb"""(?:[ \t"',;+]|\\{1,2}[rn]|\r?\n(?:[^\n]{0,200}?[:-]\d{1,9}[:-]|[ \t]{0,16}\d{1,9}(?:[\t:|?-]| \|)|[#>*-])?"""
    rb"""|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}){0,80}+((?:[A-Za-z0-9+/=]|\\/)++)"""
)
_FULL_KEY_LINE = 16
"""The fewest characters in a line of a private key, other than its last."""

# The rest is searched in lower case, which is several times faster than IGNORECASE.
_VALUE = rb"""(?:\\?"((?:[^"\\\n]|\\[^"\n])*+)|'([^'\n]*+)|((?:[^\s"'`\\&;,]|[&;,](?![\w-]{1,40}=|\s|$))++))"""
_SIGN = rb"""\\?["']?\]?(?:[ \t]{0,40}(?::=|=>|[:=])[ \t]{0,40}|[ \t]{1,4})"""
_NAME_ENDS = (
    rb"pass(?:word|wd|phrase)?", rb"secret(?:_key_base)?", rb"token", rb"key", rb"pwd", rb"auth",
)  # fmt: skip
_NAMED = [re.compile(end + b"(?=" + _SIGN + rb"[^\s=])") for end in _NAME_ENDS]
_AFTER_NAME = re.compile(b"(" + _SIGN + b")" + _VALUE)
_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_-").encode()
_SECRET_NAME = re.compile(
    rb"(?:pass(?:word|wd|phrase)|(?:[_-]|db)(?:pass|pwd)|secret(?:_key_base)?|_auth|token"
    rb"|(?:api|access|private|secret|account|signing|encryption|master|license|auth|app)[_-]?key)$"
)
_HARMLESS_NAME = re.compile(
    rb"(?:(?:page|next|continuation|sync|cancel|[be]os|pad|unk)[_-]?token|old_?pwd"
    rb"|(?:cache|sort|primary|foreign|partition|idempotency|public|pub|hash|lock|object|storage|gpg)_key)$"
)
_PLACEHOLDER = re.compile(
    rb"[$<{(\[%*]|\.\.\.|[~.]{0,2}/[a-z._-]{1,20}/|\w{1,10}://|(.)\1*$|(?:true|false|null|none|nil|undefined|string)$"
    rb"|(?:pass(?:word|wd)?|secret|token|pwd|key)$"
    rb"|.{0,40}?(?:redacted|example|placeholder|change.?me|your[_ -]|xxxx|\*\*\*|\.\.\.|\$\{|\{\{|dummy|fake)"
)
_CODE = re.compile(rb"[a-z_][\w:.>-]*[(\[{<]|[a-z_]\w{0,30}(?:\??\.[a-z_]\w{0,30})+[!)}\]]*$|[&*]")
_RANDOM = re.compile(rb"(?=\D*\d\D*\d)(?=[^a-z]*[a-z])\S{8,}$")
_IN_PLACE = [
    re.compile(pattern)
    for pattern in (
        rb"""://[^\s/:@"']{0,128}+:([^\s/"']{1,256})@""",
        rb"""authorization\\?["']?\]?[ \t]{0,3}[:=,][ \t]{0,3}\\?["']?(?:bearer|basic|token|apikey) ([\w.+/=~-]{8,})""",
        rb"""authorization: ([\w.+/=~-]{20,})""",
        rb"""cookie: ([\w.-]{1,64}=[^\n"'\\]{16,})""",
    )
]
# Case matters in a flag: mysql's -P is the port.
_FLAGS = {
    program: re.compile(rb"[ \t]" + flag)
    for program, flag in {
        b"mysql": rb"-p" + _VALUE,
        b"mariadb": rb"-p" + _VALUE,
        b"sshpass": rb"-p ?" + _VALUE,
        b"docker login": rb"-p " + _VALUE,
        b"redis-cli": rb"-a " + _VALUE,
        b"curl": rb"""(?:-[a-zA-Z]{0,6}[uU] ?|--(?:proxy-)?user[ =])\\?["']?[^\s:"']{0,128}+:([^\s"'\\]+)""",
    }.items()
}
_BEFORE_NETRC_PASSWORD = re.compile(
    rb"(?:^|\n)[\s\d]*(?:(?:machine|default)\b[^\n]*\s+)?login \S+\s+$|machine \S+ (?:login \S+ )?$"
)
_COMMAND = re.compile(rb"(?:\\\r?\n|[^\n&|;]|[&|;](?![ &|]))*+")


def find(data: bytes, long_words: Iterable[Span]) -> list[Span]:
    """The spans of the common secrets in an ASCII text, in any order. Tokens are looked for only in `long_words`."""
    lowered = data.lower()
    found = [token.span() for start, end in long_words for token in _TOKEN.finditer(data, start, end)]
    found += _in_commands(data)
    found += _assigned(data, lowered)
    found += [match.span(1) for pattern in _IN_PLACE for match in pattern.finditer(lowered)]
    real = [(start, end) for start, end in found if start < end and not _PLACEHOLDER.match(lowered, start, end)]
    return [*real, *_private_keys(data)]


def _private_keys(data: bytes) -> Iterator[Span]:
    """The body of each private key, from its first line to its last. A key that was cut short lacks BEGIN or END."""
    edges = list(_KEY_EDGE.finditer(data))
    for index, edge in enumerate(edges):
        if edge[1] == b"BEGIN":
            next_edge = edges[index + 1].start() if index + 1 < len(edges) else len(data)
            lines = _key_lines(data, edge.end(), next_edge)
        else:
            previous_edge = edges[index - 1].end() if index else 0
            lines = _last_key_lines(data, previous_edge, edge.start())
        if lines:
            yield lines[0][0], lines[-1][1]


def _key_lines(data: bytes, start: int, end: int) -> list[Span]:
    """The lines of a private key, read forwards from its BEGIN line, which ends at `start`."""
    lines: list[Span] = []
    while line := _KEY_LINE.match(data, start, end):
        start = line.end()
        if len(line[1]) < _FULL_KEY_LINE:
            # The last line is short, but so is the first word of whatever follows a key with no END.
            if lines and re.match(rb"""[\r\n\\"']| ?-----|$""", data[start : min(start + 6, end)]):
                lines.append(line.span(1))
            break
        lines.append(line.span(1))
    return lines


def _last_key_lines(data: bytes, start: int, end: int) -> list[Span]:
    """The lines of a private key, read backwards from its END line, which starts at `end`."""
    lines: list[Span] = []
    end = data.rfind(b"\n", start, end)
    while end > start:
        first = max(data.rfind(b"\n", start, end) + 1, start)
        backwards = re.match(rb"(\r?)([A-Za-z0-9+/=]+)", data[first:end][::-1])
        if not backwards or (lines and len(backwards[2]) < _FULL_KEY_LINE):
            break
        lines.append((end - backwards.end(), end - backwards.end(1)))
        end = first - 1
    return lines[::-1] if len(lines) > 1 else []


def _in_commands(data: bytes) -> Iterator[Span]:
    """The passwords that command lines give to the programs in `_FLAGS`."""
    for program, flag in _FLAGS.items():
        start = data.find(program)
        while start >= 0:
            command = _COMMAND.match(data, start)
            assert command  # The pattern matches an empty text too.
            for match in flag.finditer(data, start, command.end()):
                yield match.span(match.lastindex or 0)
            start = data.find(program, command.end())


def _assigned(data: bytes, lowered: bytes) -> Iterator[Span]:
    """The secrets that follow a name such as `password` or `API_KEY`."""
    for pattern in _NAMED:
        read_until = 0
        for name_end in pattern.finditer(lowered):
            end = name_end.end()
            if end <= read_until:
                continue
            up_to_name_end = data[max(end - 80, 0) : end]
            name_start = len(up_to_name_end.rstrip(_NAME_CHARACTERS))
            name = up_to_name_end[name_start:][-60:]
            if not _names_secret(name):
                continue
            match = _AFTER_NAME.match(lowered, end)
            if not match:
                continue
            value_start, value_end = match.span(match.lastindex or 0)
            if _is_secret(up_to_name_end.removesuffix(name), name, match):
                yield value_start, value_end
                read_until = value_end
            elif value_end - value_start > 100:
                # A short value may be the next name. A long one must not be read again and again.
                read_until = value_end


@lru_cache(maxsize=4096)
def _names_secret(name: bytes) -> bool:
    lowered = name.lower()
    return bool(_SECRET_NAME.search(lowered) or name.endswith(b"_KEY")) and not _HARMLESS_NAME.search(lowered)


def _is_secret(before: bytes, name: bytes, match: re.Match[bytes]) -> bool:
    """Tell `token = "f81d4fae7dec"` from code such as `token = next_token`, and from prose.

    `before` is the text before the name, and `match` is that of `_AFTER_NAME`.
    """
    sign = match[1]
    value = match[match.lastindex or 0]
    is_quoted = match[4] is None
    is_password = bool(re.search(rb"pass|pwd", name.lower()))
    is_flag = name.startswith(b"--")
    is_random = bool(_RANDOM.match(value))
    if not sign.strip():
        if is_flag:
            return len(sign) == 1 and not value.startswith(b"-") and (is_random or name == b"--password")
        return name == b"password" and bool(_BEFORE_NETRC_PASSWORD.search(before))
    if sign.strip() in (b'"', b"'", b'\\"', b"]") or (not is_quoted and _CODE.match(value)):
        return False
    if sign == b"=" and (is_flag or name.isupper()):
        shortest = 3 if is_password else 8
        # A name that merely ends in _KEY says little, so its value must look like a key.
        return len(value) >= shortest and (is_random or bool(_SECRET_NAME.search(name.lower())))
    if is_random:
        return True
    if not is_password or len(value) < 4:
        return False
    if is_quoted:
        return b" " not in value
    # A bare word is a password in a settings file, and a variable or a type in code.
    ends_line = match.string[match.end() : match.end() + 1] in (b"", b"\n", b"\r")
    starts_line = re.search(rb"(?:^|\n)[\s\d?+-]*$", before)
    is_code = re.search(rb"pass|pwd|_|[)}\]:]$|^(?:bytes|text|bool|secretstr|required)$", value)
    return bool(ends_line and starts_line and sign in (b": ", b"=") and not is_code)

"""Recognise credentials, so that an output that holds one is never written to the store."""

import re

_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY"
    r"|\b(?:sk-[\w-]{20}|[sr]k_(?:live|test)_\w{16}|gh[pousr]_\w{30}|github_pat_\w{30}|glpat-[\w-]{20}"
    r"|xox[abeprs]-[\w-]{10}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30}|npm_[A-Za-z0-9]{36}"
    r"|pypi-[\w-]{50}|gsk_\w{30}|xai-\w{30}|eyJ[\w-]{10,200}\.eyJ[\w-]{10})"
    r"|://[^\s/:@]{0,64}:(?![$<{*%])[^\s/@]{3,128}@"
)
# The rest is searched in lower case, which is several times faster than IGNORECASE.
_HEADER = re.compile(r"authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token) [\w.+/=~-]{16}")
_ASSIGNMENT = re.compile(
    r"(?:secret|password|passwd|token|api[_-]?key|access[_-]?key|private[_-]?key|secret[_-]?key)"
    r"[\"']?[ \t]{0,3}[:=][ \t]{0,3}[\"']?([\w+/=~!@#%^&*-]{8,200})(?![\w(\[.])"
)
_ENVIRONMENT = re.compile(r"(?:SECRET|PASSWORD|PASSWD|TOKEN|_KEY)=[\"']?[^\s\"'$<{(]{8}")


def holds_secret(text: str) -> bool:
    lowered = text.lower()
    return bool(
        _TOKEN.search(text)
        or _ENVIRONMENT.search(text)
        or _HEADER.search(lowered)
        or any(map(_looks_random, _ASSIGNMENT.findall(lowered)))
    )


def _looks_random(value: str) -> bool:
    """Tell `token = "f81d4fae7dec"` from code such as `token = next_token`."""
    return sum(map(str.isdigit, value)) >= 2 and any(map(str.isalpha, value))

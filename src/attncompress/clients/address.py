"""The background proxy's addresses. Each spells out its upstream, so that no record is needed to get that back."""

import re

_ADDRESS = re.compile(r"http://127\.0\.0\.1:\d+/t/[\w-]+/to/(https?)/(.+)", re.DOTALL)
GUARD_PATH = "/attncompress-write-guard"


def routed(base: str, url: str) -> str:
    """As in http://127.0.0.1:PORT/t/TOKEN/to/https/api.openai.com/v1."""
    return f"{base}/to/{url.replace('://', '/', 1)}"


def direct(url: str) -> str:
    """Where an address of the background proxy leads. Any other URL stays as it is."""
    return f"{found[1]}://{found[2]}" if (found := _ADDRESS.fullmatch(url)) else url

"""The address that the background service of earlier releases wrote into clients' files. Nothing listens there now."""

import re

_ADDRESS = re.compile(r"http://127\.0\.0\.1:\d+/t/[\w-]+/to/(https?)/(.+)", re.DOTALL)


def direct(url: str) -> str:
    """The upstream that such an address spells out. Any other URL stays as it is."""
    found = _ADDRESS.fullmatch(url)
    return f"{found[1]}://{found[2]}" if found else url

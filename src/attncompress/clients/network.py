"""Behind a company's network proxy, the client must reach us directly, and we go out in its place."""

import os
from collections.abc import Mapping


def exempting_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add, so that a request to us, with its key in the clear, never leaves the machine."""
    exempt = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if exempt == "*" or "127.0.0.1" in exempt.split(","):
        return dict.fromkeys(("no_proxy", "NO_PROXY"), exempt)
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},127.0.0.1".lstrip(","))


def adopt_network_proxy(env: Mapping[str, str]) -> None:
    """Use the network proxy that a client's own files name. Call it before the first relay is made."""
    names = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
    os.environ.update({name: value for name, value in env.items() if name.upper() in names})

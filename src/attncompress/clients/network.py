"""Behind a company's network proxy, the client must reach us directly, and we go out in its place."""

import os
from collections.abc import Mapping

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def exempting_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add, so that a request to us, with its key in the clear, never leaves the machine."""
    exempt = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if exempt == "*" or "127.0.0.1" in exempt.split(","):
        return dict.fromkeys(("no_proxy", "NO_PROXY"), exempt)
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},127.0.0.1".lstrip(","))


def adopt_network_proxy(env: Mapping[str, str]) -> None:
    """Use the network proxy that a client's own files name. Call it before the first relay is made."""
    os.environ.update({name: value for name, value in env.items() if name.upper() in _PROXY_VARIABLES})


def has_network_settings() -> bool:
    """Any that the proxy's HTTP client could refuse. Our own exemption of loopback is not one."""
    names = (*_PROXY_VARIABLES, "SSL_CERT_FILE")
    return any(name.upper() in names and value not in ("", "127.0.0.1") for name, value in os.environ.items())

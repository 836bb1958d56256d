"""Ask the background proxy something. Quick to import, and deaf to any network proxy."""

import json
import secrets
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from attncompress.service.state import State

PATIENCE_SECONDS = 10


def ask(state: State, path: str, patience: float = PATIENCE_SECONDS) -> dict[str, Any]:
    """Empty if no proper answer came."""
    try:
        with closing(HTTPConnection("127.0.0.1", state.port, timeout=patience)) as connection:
            connection.request("GET", path)
            found = json.loads(connection.getresponse().read(2**16))
    except (OSError, HTTPException, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def answer(state: State) -> dict[str, Any]:
    """Its health, if it is our proxy that has the port."""
    challenge = secrets.token_hex(16)
    health = ask(state, f"/health?challenge={challenge}")
    return health if health.get("proof") == state.proof(challenge) else {}


def is_taken(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(PATIENCE_SECONDS)
        return probe.connect_ex(("127.0.0.1", port)) == 0

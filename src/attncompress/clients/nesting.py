"""An agent may start another client, which inherits the variables that point at the agent's own proxy.

Each run therefore notes what it has replaced, and an inner run puts that back before it looks for its upstream.
"""

import hashlib
import json
import os
from collections.abc import Mapping, MutableMapping

REPLACED_VARIABLE = "ATTNCOMPRESS_REPLACED"
CHAIN_VARIABLE = "ATTNCOMPRESS_CHAIN"
"""The ids of the launchers and `wrap`s above this process. A launcher tells by them that it was called back."""


def note_replaced(plain: Mapping[str, str], wrapped: Mapping[str, str]) -> dict[str, str]:
    """The variable to add for a client whose commands get `wrapped` where they would have got `plain`."""
    replaced = {
        name: {"ours": _fingerprint(value), "theirs": plain.get(name)}
        for name, value in wrapped.items()
        if value != plain.get(name)
    }
    return {REPLACED_VARIABLE: json.dumps(replaced)}


def restore_replaced(env: MutableMapping[str, str]) -> None:
    """Undo an outer run's changes. A variable that the agent has set since then keeps its value."""
    for name, values in json.loads(env.pop(REPLACED_VARIABLE, "") or "{}").items():
        if name not in env or _fingerprint(env[name]) != values["ours"]:
            continue
        if values["theirs"] is None:
            del env[name]
        else:
            env[name] = values["theirs"]


def join_chain(env: MutableMapping[str, str]) -> None:
    """Add this process to the chain."""
    chain = env.get(CHAIN_VARIABLE, "").split()
    env[CHAIN_VARIABLE] = " ".join([*chain, str(os.getpid())])


def _fingerprint(value: str) -> str:
    """Recognises a value without repeating the token in it."""
    return hashlib.sha256(os.fsencode(value)).hexdigest()[:16]

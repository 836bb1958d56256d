"""Holds the port, and keeps a proxy running behind it. While that restarts, clients wait and nobody can take over."""

import json
import logging
import multiprocessing
import secrets
import select
import socket
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from attncompress.errors import AttnCompressError, SettingsError
from attncompress.proxy.listening import listen
from attncompress.service.log import start_log
from attncompress.service.probe import answer
from attncompress.service.state import State, load

PORT_TRIES, PAUSE_SECONDS = 32, 0.25
"""Longer than the proxy of a killed keeper takes to stop."""
SHORT_LIFE_SECONDS = 5
_CAUSE = {"error": {"message": "attncompress: the background proxy cannot start; run `attncompress status`"}}
_REFUSAL = f"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n{json.dumps(_CAUSE)}".encode()

log = logging.getLogger(__name__)


def keep(folder: Path) -> None:
    state = load(folder)
    start_log(folder)
    if not (listener := _take_port(state)):
        if not answer(state):
            _release_clients(folder, state)
        return
    while True:
        # A new interpreter each time, which loads whatever version is installed by then.
        proxy = multiprocessing.get_context("spawn").Process(target=_work, args=(folder, listener))
        started = time.monotonic()
        proxy.start()
        proxy.join()
        if proxy.exitcode:
            log.warning("the proxy ended with code %d, and is started again", proxy.exitcode)
        # A negative code is a signal's. This is an error that will come again.
        if (proxy.exitcode or 0) > 0 and time.monotonic() - started < SHORT_LIFE_SECONDS:
            _refuse_for_a_while(listener)


def _work(folder: Path, listener: socket.socket) -> None:
    start_log(folder)
    try:
        from attncompress.service.worker import work

        work(folder, listener)
    except Exception:
        log.exception("the proxy failed")
        raise SystemExit(1) from None


def _take_port(state: State) -> socket.socket | None:
    for _ in range(PORT_TRIES):
        with suppress(SettingsError):
            return listen("127.0.0.1", state.port)
        time.sleep(PAUSE_SECONDS)
    return None


def _release_clients(folder: Path, state: State) -> None:
    """They would send their keys to whoever has the port, who may have the token by now."""
    from attncompress.service.files.ledger import Ledger

    ledger = Ledger(folder)
    if ledger.entries:
        replace(state, token=secrets.token_hex(16)).save(folder)
    for path in list(ledger.entries):
        try:
            ledger.restore(path)
        except AttnCompressError as error:
            log.warning("%s", error)
        else:
            log.warning("another program has port %d, so our edits were taken out of %s", state.port, path)


def _refuse_for_a_while(listener: socket.socket) -> None:
    """Clients would otherwise wait with no word."""
    end = time.monotonic() + SHORT_LIFE_SECONDS
    while (left := end - time.monotonic()) > 0 and select.select([listener], [], [], left)[0]:
        with suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(PAUSE_SECONDS)
            connection.sendall(_REFUSAL)
            connection.shutdown(socket.SHUT_WR)
            # Closing with a request unread would lose the answer.
            while connection.recv(2**16) and time.monotonic() < end:
                pass

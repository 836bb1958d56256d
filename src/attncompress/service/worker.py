"""The background proxy's process. It ends with its keeper, and when it is out of date."""

import multiprocessing
import socket
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import attncompress
from attncompress.proxy.server import serving
from attncompress.service.routes import Routes
from attncompress.service.state import load
from attncompress.settings import config_path

POLL_SECONDS = 1


def work(folder: Path, listener: socket.socket) -> None:
    (state := load(folder)).adopt()
    keeper, loaded = multiprocessing.parent_process(), _stamp()
    assert keeper
    routes = Routes(state, folder)
    with serving(routes.app, listener):
        # A reply in progress is not cut short for an upgrade.
        while keeper.is_alive() and (routes.busy or _stamp() == loaded):
            keeper.join(POLL_SECONDS)


def _stamp() -> list[object]:
    """Changes when the package is installed again, or the settings file is edited."""
    try:
        files = [path.stat() for path in (Path(attncompress.__file__), config_path()) if path.exists()]
        return [version("attncompress"), *((found.st_ino, found.st_mtime_ns) for found in files)]
    except (OSError, PackageNotFoundError):
        return []

import os
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import click

from attncompress.cli.options import with_settings
from attncompress.cli.status import show_health
from attncompress.clients.finding import real_program
from attncompress.clients.table import CLIENTS
from attncompress.engine import LocalReader
from attncompress.errors import AttnCompressError, StoreError
from attncompress.settings import Settings, config_path, load_settings
from attncompress.store import REDIS_SCHEMES, open_store

Finding = tuple[str, str]


@click.command()
@with_settings()
def command(settings: dict[str, Any]) -> None:
    # First, since it does not need the settings, and may name the fault in them.
    failed = show_health()
    chosen = load_settings(**settings)
    checks = {"settings": _settings(chosen), "store": _store(chosen), "client": _clients(), "model": _model(chosen)}
    for name, findings in checks.items():
        try:
            for finding in findings:
                _show(*finding)
        except AttnCompressError as error:
            _show(name, f"FAILED: {' '.join(str(error).split())}")
            failed = True
    raise SystemExit(int(failed))


def _show(name: str, text: str) -> None:
    print(f"{name:<10}{text}", flush=True)


def _settings(settings: Settings) -> Iterator[Finding]:
    yield "version", f"attncompress {version('attncompress')} on Python {python_version()}"
    yield "settings", f"{config_path()}{'' if config_path().exists() else ' (absent)'}; method {settings.method}"


def _store(settings: Settings) -> Iterator[Finding]:
    store = open_store(settings)
    try:
        size = store.size()
    finally:
        store.close()
    # A URL may hold a password.
    place = "Redis" if settings.store.startswith(REDIS_SCHEMES) else _writable(Path(settings.store).expanduser())
    yield "store", f"{place}; {size / 2**20:,.1f} of {settings.store_limit_mb:,g} MB used"


def _writable(path: Path) -> Path:
    """Reading a store creates nothing, so it does not show that cuts can be saved."""
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not (folder.is_dir() and all(os.access(one, os.W_OK) for one in (folder, path) if one.exists())):
        raise StoreError(f"cannot write the store {path}; choose another with --store")
    return path


def _clients() -> Iterator[Finding]:
    paths = {name: real_program(name) for name in CLIENTS}
    found = [f"{name}: {path}" for name, path in paths.items() if path]
    for line in found or [f"none of {', '.join(CLIENTS)} is on PATH"]:
        yield "client", line


def _model(settings: Settings) -> Iterator[Finding]:
    if not settings.uses_model:
        yield "model", "none; text signals alone score the output"
        return
    reader = LocalReader(settings)
    info = reader.info()
    yield "model", f"{info.name}; reads {info.context:,} tokens at once"
    yield "device", f"{info.device}, {info.dtype}; {info.kv_budget_bytes / 2**20:,.0f} MB for cached prefixes"
    yield "speed", f"{reader.tokens_per_second():,.0f} tokens a second through all layers"

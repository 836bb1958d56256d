"""Options that several commands share, and one flag for each setting."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from attncompress.settings import FIELDS, LAUNCH_SETTINGS

STORE_SETTINGS = ("store",)
PATH, POSITIVE = click.Path(path_type=Path, readable=False), click.IntRange(min=1)

server_url = click.option(
    "--url", envvar="ATTNCOMPRESS_URL", metavar="URL", help="Ask a server: http://HOST:PORT/t/TOKEN."
)


def with_settings(*names: str, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command's `settings` parameter receives the flags that were given, as keywords for `Compressor`.

    With no names, every setting but the `LAUNCH_SETTINGS` gets a flag. Values stay text: `load_settings` alone parses
    and checks them.
    """
    usual = [name for name in FIELDS if name not in LAUNCH_SETTINGS]
    chosen = [name for name in names or usual if name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in chosen}
            command(**arguments, settings={name: value for name, value in flags.items() if value is not None})

        for name in reversed(chosen):
            _flag(name)(run)
        return run

    return decorate


def _flag(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The option for one setting. Its value is None unless it is given."""
    field = FIELDS[name]
    word = name.replace("_", "-")
    meaning = field.metadata["help"]
    if name in LAUNCH_SETTINGS:
        return click.option(f"--{word}/--no-{word}", default=None, help=meaning)
    if isinstance(field.default, str | int | float):
        meaning += f" [default: {str(field.default).lower()}]"
    return click.option(f"--{word}", metavar="VALUE", help=meaning)

"""Give a command one flag for each setting."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from attncompress.settings import FIELDS

STORE_SETTINGS = ("store",)

ServerUrl = Annotated[
    str | None,
    typer.Option("--url", envvar="ATTNCOMPRESS_URL", metavar="URL", help="Ask a server: http://HOST:PORT/t/TOKEN."),
]


def with_settings(*names: str, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command's `settings` parameter receives the flags that were given, as keywords for `Compressor`.

    With no names, every setting gets a flag. Values stay text: `load_settings` alone parses and checks them.
    """
    chosen = [name for name in names or FIELDS if name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in chosen}
            command(**arguments, settings={name: value for name, value in flags.items() if value is not None})

        own = [
            parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "settings"
        ]
        parameters = [*own, *map(_flag, chosen)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _flag(name: str) -> inspect.Parameter:
    field = FIELDS[name]
    default = str(field.default).lower() if isinstance(field.default, str | int | float) else False
    option = typer.Option(
        help=field.metadata["help"], show_default=default, metavar="VALUE", rich_help_panel="Settings"
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )

"""Options that several commands share, and one flag for each setting."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from attncompress.settings import FIELDS, LAUNCH_SETTINGS, MODEL_SETTINGS, SWITCHES

STORE_SETTINGS = ("store",)
PATH, POSITIVE = click.Path(path_type=Path, readable=False), click.IntRange(min=1)

TUNING = "Fine tuning"
RESEARCH = "Research settings (the paper's method, the scoring model, LLM baselines)"
_CACHE_SETTINGS = {"cache_read_price", "cache_write_price", "cache_lifetime"}
_PAPER_SETTINGS = {"window", "threshold", "layers", "segmenter", "scorer", "schedule"}
_UNDER_HEADING = {
    TUNING: _CACHE_SETTINGS | {"ratio", "tail", "store_limit_mb", "store_days"},
    RESEARCH: _PAPER_SETTINGS | MODEL_SETTINGS | {"method", "rank_by", "deadline", "llm_url", "llm_model"},
}
"""The settings that `--help` lists apart. The rest, which any user may need, stand with the command's own options."""

server_url = click.option(
    "--url", envvar="ATTNCOMPRESS_URL", metavar="URL", help="Ask a server: http://HOST:PORT/t/TOKEN."
)


class _ListedApart(click.Option):
    """A flag that `ContextWithHeadings` lists under a heading, and not among the command's options."""

    def get_help_record(self, ctx: click.Context) -> None:
        return None

    def help_row(self, ctx: click.Context) -> tuple[str, str] | None:
        return super().get_help_record(ctx)


class ContextWithHeadings(click.Context):
    """Ends a command's `--help` with the settings that few users need, each group under its heading."""

    def get_help(self) -> str:
        formatter = self.make_formatter()
        self.command.format_help(self, formatter)
        flags = [flag for flag in self.command.params if isinstance(flag, _ListedApart)]
        for heading, names in _UNDER_HEADING.items():
            rows = [flag.help_row(self) for flag in flags if flag.name in names]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl([row for row in rows if row])
        return formatter.getvalue().rstrip("\n")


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
    if name in SWITCHES:
        return click.option(f"--{word}/--no-{word}", default=None, help=meaning)
    if isinstance(field.default, str | int | float) and "Default:" not in meaning:
        meaning += f" [default: {str(field.default).lower()}]"
    is_apart = any(name in names for names in _UNDER_HEADING.values())
    return click.option(f"--{word}", cls=_ListedApart if is_apart else click.Option, metavar="VALUE", help=meaning)

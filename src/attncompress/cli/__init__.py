"""The command line. Each command is a thin module: parse, call, print."""

import sys
from importlib import import_module

import typer

from attncompress.errors import AttnCompressError

# Each names a module here with a function `command`, and optionally `CONTEXT`, its Click context settings.
COMMANDS = (
    "wrap", "demo", "compress", "expand", "bench", "study", "serve", "mcp", "stats", "doctor", "purge", "eval"
)  # fmt: skip


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def overview() -> None:
        """Cut a coding agent's old tool output to the lines that still matter."""

    for name in names:
        module = import_module(f"attncompress.cli.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def main() -> None:
    # Agents run `expand` in the middle of a task, so a command loads none of the others' libraries.
    chosen = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build_app(chosen or COMMANDS)(prog_name="attncompress")
    except AttnCompressError as error:
        sys.exit(f"attncompress: {' '.join(str(error).split())}")

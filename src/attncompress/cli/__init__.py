"""The command line. Each command is a thin module: parse, call, print."""

import gc
import sys
from importlib import import_module
from typing import Literal

import typer

from attncompress.errors import AttnCompressError

# Each names a module here with a function `command`, and optionally `CONTEXT`, its Click context settings.
COMMANDS = {
    "wrap": "Run a coding agent with compression and recall. Options go before its name. Here deadline is 0.",
    "demo": "Compress a small recorded history, and show before and after. Needs no key and leaves your store alone.",
    "compress": "Print a history as it would be sent next, in the same JSON shape.",
    "expand": "Print the original text of a cut output.",
    "bench": "Replay recorded runs, and show what each method would have saved and lost. Your store is not touched.",
    "study": "Repeat one of the paper's ablations, sweeps or comparisons of scoring models on recorded runs.",
    "serve": "Run a compressing proxy for the OpenAI and Anthropic APIs. Here deadline is 0 and recall is tool.",
    "mcp": "Serve the read-only `expand` tool to an MCP client, on standard input and output.",
    "stats": "Show what the proxy sent and saved, by day and by conversation.",
    "doctor": "Check the store, the clients and the scoring model. The model is downloaded if it is not here yet.",
    "purge": "Delete every stored output, decision and count.",
    "eval": "Have a real agent solve tasks once per method, and compare pass rate, cost and time. This spends money.",
}


def build_app(names: tuple[str, ...] = ()) -> typer.Typer:
    """Only these commands are imported. With none, the app can only list them all, and needs no rich to do so."""
    markup: Literal["rich"] | None = "rich" if names else None
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=markup
    )

    @app.callback()
    def overview() -> None:
        """Cut a coding agent's old tool output to the lines that still matter."""

    for name in names:
        module = import_module(f"attncompress.cli.{name}")
        app.command(name, help=COMMANDS[name], context_settings=getattr(module, "CONTEXT", None))(module.command)
    for name in () if names else COMMANDS:
        app.command(name, short_help=COMMANDS[name])(overview)
    return app


def main() -> None:
    first = [word for word in sys.argv[1:] if word != "--"][:1]
    try:
        build_app(tuple(name for name in first if name in COMMANDS))(prog_name="attncompress")
    except AttnCompressError as error:
        sys.exit(f"attncompress: {' '.join(str(error).split())}")
    finally:
        gc.freeze()  # Python would spend longer collecting modules on its way out than most commands take.

"""The command line. Each command is a thin module: parse, call, print."""

import gc
import sys
from importlib import import_module

import click

from attncompress.cli.options import ContextWithHeadings
from attncompress.errors import AttnCompressError

# Each names a module here with a Click command called `command`.
COMMANDS = {
    "spend": "Show where your agents' money went, from their own logs, and what would save most. Sends nothing.",
    "wrap": "Run a coding agent with compression and recall. Options go before its name.",
    "enable": "Make a plain `claude`, `codex`, `gemini` or `opencode` run under `wrap`. Asks first.",
    "show": "List what was cut from your latest session in this folder, why, and at what price.",
    "disable": "Take out what `enable` installed.",
    "status": "Show whether this shell starts each agent through us, and with which settings.",
    "pause": "Make no new cuts, in running sessions too. Earlier cuts stay, so the prompt cache survives.",
    "resume": "End a pause.",
    "statusline": "Print Claude Code's status line, from the JSON that it sends on standard input.",
    "demo": "Compress a small recorded history, and show before and after. Needs no key and leaves your store alone.",
    "compress": "Print a history as it would be sent next, in the same JSON shape.",
    "expand": "Print the original text of a cut output.",
    "bench": "Replay recorded runs, and show what each method would have saved and lost. Your store is not touched.",
    "study": "Repeat one of the paper's ablations, sweeps or comparisons of scoring models on recorded runs.",
    "serve": "Run a compressing proxy for the models' APIs and clouds. Here recall is tool.",
    "mcp": "Serve the read-only `expand` tool to an MCP client, on standard input and output.",
    "stats": "Show what the proxy sent and saved, by day and by session, and compare the arms of a hold-out.",
    "doctor": "Check the store, the clients, the launchers and the scoring model, which may be downloaded.",
    "purge": "Delete every stored output, decision and count.",
    "eval": "Have a real agent solve tasks once per method, and compare pass rate, cost and time. This spends money.",
}


class _Commands(click.Group):
    """Imports a command only to run it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        command: click.Command = import_module(f"attncompress.cli.{name}").command
        command.name, command.help = name, COMMANDS[name]
        command.context_class = ContextWithHeadings
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


app = _Commands(help="Cut a coding agent's old tool output to the lines that still matter.")
click.version_option(package_name="attncompress", message="%(prog)s %(version)s")(app)


def main() -> None:
    try:
        app(prog_name="attncompress")
    except AttnCompressError as error:
        sys.exit(f"attncompress: {' '.join(str(error).split())}")
    finally:
        gc.freeze()  # Python would spend longer collecting modules on its way out than most commands take.

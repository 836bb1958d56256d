from typing import Any

import click

from attncompress.cli.options import with_settings
from attncompress.clients.session import wrap
from attncompress.settings import FIELDS


# Everything after the client's name is the client's, --help too.
@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="CLIENT is claude, codex, gemini, opencode, mini, trae-cli, or another program. ARGS are its own.",
)
@click.argument("client")
@click.argument("args", nargs=-1)
@click.option("--upstream", metavar="URL", help="Origin or base URL. Default: the one that the client uses.")
@with_settings(*FIELDS)
def command(client: str, args: tuple[str, ...], upstream: str | None, settings: dict[str, Any]) -> None:
    raise SystemExit(wrap(client, args, settings, upstream))

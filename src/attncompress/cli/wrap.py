from typing import Annotated, Any

import typer

from attncompress.cli.options import with_settings
from attncompress.clients.session import wrap

# Everything after the client's name is the client's, --help too.
CONTEXT = {"allow_interspersed_args": False}


@with_settings()
def command(
    client: Annotated[
        str, typer.Argument(metavar="CLIENT", help="claude, codex, opencode, mini, trae-cli, or another program.")
    ],
    args: Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="The client's own arguments.")] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Origin or base URL. Default: the one that the client uses.")
    ] = None,
    *,
    settings: dict[str, Any],
) -> None:
    raise typer.Exit(wrap(client, args or (), settings, upstream))

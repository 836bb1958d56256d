import logging
import secrets
import signal
import threading
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import httpx
import typer

from attncompress.cli.options import with_settings
from attncompress.clients.recipes import recipes
from attncompress.compressor import Compressor
from attncompress.engine.availability import require_extra
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.proxy.upstream import upstream_of
from attncompress.settings import Settings, load_settings


def _option(variable: str, metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, envvar=f"ATTNCOMPRESS_{variable}", metavar=metavar, help=help)


@with_settings()
def command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8484,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs --token.")] = "127.0.0.1",
    upstream: Annotated[
        str | None, _option("UPSTREAM", "URL", "Origin or base URL. Default: each API's maker.")
    ] = None,
    anthropic_upstream: Annotated[str | None, _option("ANTHROPIC_UPSTREAM", "URL", "For Messages only.")] = None,
    openai_upstream: Annotated[str | None, _option("OPENAI_UPSTREAM", "URL", "For the OpenAI APIs only.")] = None,
    token: Annotated[
        list[str] | None, _option("TOKENS", "TOKEN", "An access token that requests must carry. One for each user.")
    ] = None,
    view_token: Annotated[
        str | None, _option("VIEW_TOKEN", "TOKEN", "Opens the page and recall without access tokens. Default: random.")
    ] = None,
    allow_host: Annotated[list[str] | None, _option("ALLOWED_HOSTS", "NAME", "A name that clients call us by.")] = None,
    recall_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The recall command, or the tool's name in a Codex script.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Then a request goes on with no new cut. Default: 10.")
    ] = None,
    replicas: Annotated[int | None, typer.Option(min=1, metavar="N", help="Run on Ray Serve.")] = None,
    *,
    settings: dict[str, Any],
) -> None:
    config = ProxyConfig(
        upstream=upstream,
        anthropic_upstream=anthropic_upstream,
        openai_upstream=openai_upstream,
        host=host,
        allowed_hosts=_listed(allow_host),
        tokens=_listed(token),
        view_token=None if token else view_token or secrets.token_hex(16),
        recall_name=recall_name,
        timeout=timeout,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    settings = proxy_settings(**settings)
    require_extra(chosen := load_settings(**settings))
    ready = partial(_announce, config=config, settings=chosen)
    if replicas:
        from attncompress.fleet import serve_replicas

        serve_replicas(replicas, host=host, port=port, settings=settings, proxy=asdict(config), ready=ready)
        return
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Compressor(**settings) as compressor, running(compressor, config, port) as proxy:
        ready(proxy.url)
        # Windows delivers no signal during an endless wait.
        while not stop.wait(1):
            pass


def _listed(values: list[str] | None) -> list[str]:
    return [word for value in values or () for word in value.split(",") if word]


def _announce(url: str, config: ProxyConfig, settings: Settings) -> None:
    with_token = f"{url}/t/{config.view_token or 'TOKEN'}"
    base = with_token if config.needs_token else url
    anthropic, openai = (httpx.URL(upstream_of(config, maker)).netloc.decode() for maker in ("anthropic", "openai"))
    lines = [
        f"Listening on {url}",
        f"  ANTHROPIC_BASE_URL={base}  (goes to {anthropic})",
        f"  OPENAI_BASE_URL={base}/v1  (goes to {openai})",
        f"  Savings and cuts: {with_token}/",
    ]
    if config.needs_token and not config.tokens:
        lines.append(
            "The upstream URL holds a key, so every request needs that token. ATTNCOMPRESS_VIEW_TOKEN sets it."
        )
    lines.append(
        "\nOn the newest models nothing is cut unless the agent has recall, and Codex ignores these variables."
    )
    lines.append("Use `attncompress wrap CLIENT`, or start the client like this.")
    lines += [f"\n{heading}:\n  {command}" for heading, command in recipes(url, config, settings).items()]
    lines.append("\nAn agent with only a shell, such as mini-swe-agent: serve with --recall command.")
    print("\n".join(lines), flush=True)

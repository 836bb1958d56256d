import logging
import secrets
import signal
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from typing import Any

import click
import httpx

from attncompress.cli.options import POSITIVE, with_settings
from attncompress.clients.recipes import recipes
from attncompress.compressor import Compressor
from attncompress.engine.availability import require_model
from attncompress.errors import SettingsError
from attncompress.pausing import is_paused
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.proxy.upstream import upstream_of
from attncompress.settings import FIELDS, Settings, load_settings


def _option(
    flag: str, variable: str, metavar: str, help: str, multiple: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        flag, envvar=f"ATTNCOMPRESS_{variable}", show_envvar=True, metavar=metavar, help=help, multiple=multiple
    )


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8484, show_default=True, metavar="N", help="0 takes a free one."
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Any but loopback needs --token."
)
@_option("--upstream", "UPSTREAM", "URL", "Origin or base URL. Default: each API's maker.")
@_option("--anthropic-upstream", "ANTHROPIC_UPSTREAM", "URL", "For Messages only.")
@_option("--openai-upstream", "OPENAI_UPSTREAM", "URL", "For the OpenAI APIs only.")
@_option("--token", "TOKENS", "TOKEN", "An access token that requests must carry. One for each user.", multiple=True)
@_option("--view-token", "VIEW_TOKEN", "TOKEN", "Opens the page and recall without access tokens. Default: random.")
@_option("--allow-host", "ALLOWED_HOSTS", "NAME", "A name that clients call us by.", multiple=True)
@click.option("--sign-aws", is_flag=True, help="Sign Bedrock requests again, with your AWS credentials.")
@click.option("--recall-name", metavar="NAME", help="The recall command, or the tool's name in a Codex script.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Then a request goes on with no new cut. Default: 10.")
@click.option("--replicas", type=POSITIVE, metavar="N", help="Run on Ray Serve.")
@with_settings(*FIELDS, without=("enabled", "status_line"))
def command(
    port: int,
    token: tuple[str, ...],
    view_token: str | None,
    allow_host: tuple[str, ...],
    replicas: int | None,
    settings: dict[str, Any],
    **proxy_options: Any,
) -> None:
    settings = proxy_settings(**settings)
    chosen = load_settings(**settings)
    config = ProxyConfig(
        shadow=chosen.shadow,
        allowed_hosts=_listed(allow_host),
        tokens=_listed(token),
        view_token=None if token else view_token or secrets.token_hex(16),
        **proxy_options,
    )
    if config.sign_aws and not find_spec("botocore"):
        raise SettingsError("--sign-aws needs the extra: pip install '.[bedrock]'")
    logging.basicConfig(format="%(asctime)s %(message)s")
    require_model(chosen)
    if config.shadow:
        chosen = load_settings(**settings | {"recall": "none"})  # The commands that we print add no tool.
    ready = partial(_announce, config=config, settings=chosen)
    if replicas:
        from attncompress.fleet import serve_replicas

        serve_replicas(replicas, host=config.host, port=port, settings=settings, proxy=asdict(config), ready=ready)
        return
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Compressor(**settings) as compressor, running(compressor, config, port) as proxy:
        ready(proxy.url)
        # Windows delivers no signal during an endless wait.
        while not stop.wait(1):
            pass


def _listed(values: tuple[str, ...]) -> list[str]:
    return [word for value in values for word in value.split(",") if word]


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
    if config.tokens:
        lines.append("Put your own access token in place of TOKEN.")
    elif config.needs_token:
        why = "The proxy signs with your AWS credentials" if config.sign_aws else "The upstream URL holds a key"
        lines.append(f"{why}, so every request needs that token. ATTNCOMPRESS_VIEW_TOKEN sets it.")
    if config.shadow:
        lines.append("\nShadow: requests go unchanged, and the figures say what would have been saved.")
    else:
        lines.append(
            "\nWithout recall, the agent cannot get cut lines back and less is cut. Codex ignores these variables."
        )
    if settings.holdout and not config.shadow:
        lines.append(f"Hold-out: {settings.holdout:.0%} of the new sessions that send an id run in shadow.")
    if is_paused():
        lines.append("Paused: no new cuts are made until `attncompress resume`.")
    wrap = "wrap --shadow" if config.shadow else "wrap"
    lines.append(f"Use `attncompress {wrap} CLIENT`, or start the client like this.")
    lines += [f"\n{heading}:\n  {command}" for heading, command in recipes(url, config, settings).items()]
    lines.append("\nAn agent with only a shell, such as mini-swe-agent: serve with --recall command.")
    print("\n".join(lines), flush=True)

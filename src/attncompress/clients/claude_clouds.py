"""Claude Code's Bedrock and Vertex modes: which variable names the server, and which server that is."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from attncompress.clients.launch import CannotWrap, read_config
from attncompress.proxy import clouds

BEDROCK_URL, VERTEX_URL = "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"
CHOOSING = ("AWS_", "CLAUDE_CODE_USE_", BEDROCK_URL, VERTEX_URL)
"""Starts of the variables that choose a server, or credentials and so a program that prints them."""

_AWS_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_USE_FIPS_ENDPOINT", "AWS_SERVICES")


def is_on(env: Mapping[str, str], name: str) -> bool:
    return env.get(name, "").lower() not in ("", "0", "false", "no", "off")


def cloud_route(env: Mapping[str, str]) -> tuple[str, str] | None:
    """The variable to set, and the base URL that it stands for now. None in neither mode."""
    if is_on(env, "CLAUDE_CODE_USE_BEDROCK"):
        return BEDROCK_URL, env.get(BEDROCK_URL) or _bedrock_url(env)
    if is_on(env, "CLAUDE_CODE_USE_VERTEX"):
        return VERTEX_URL, env.get(VERTEX_URL) or _vertex_url(env)
    return None


def signs(env: Mapping[str, str]) -> bool:
    unsigned = env.get("AWS_BEARER_TOKEN_BEDROCK") or is_on(env, "CLAUDE_CODE_SKIP_BEDROCK_AUTH")
    return is_on(env, "CLAUDE_CODE_USE_BEDROCK") and not unsigned


def adopt_aws_credentials(env: Mapping[str, str]) -> None:
    """Let the proxy sign as the client does, with the profile or the keys that the client's files name."""
    if not find_spec("botocore"):
        raise CannotWrap("signing for Bedrock needs the extra: pip install '.[bedrock]'")
    os.environ.update({name: value for name, value in env.items() if name.startswith("AWS_")})


def _bedrock_url(env: Mapping[str, str]) -> str:
    settings = {f"AWS_{name.upper()}": value for name, value in _aws_profile(env).items()} | dict(env)
    if any(name.startswith(_AWS_ENDPOINTS) and is_on(settings, name) for name in settings):
        raise CannotWrap(f"your AWS settings choose an endpoint; set {BEDROCK_URL} to the one that you use")
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ""
    if env.get("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION", region) != region:
        raise CannotWrap("its models are in several regions, and a base URL stands for one")
    if not (url := clouds.bedrock(region)):
        raise CannotWrap("set AWS_REGION to your Bedrock region")
    return url


def _aws_profile(env: Mapping[str, str]) -> dict[str, str]:
    def parse(text: str) -> dict[str, str]:
        from configparser import Error, RawConfigParser  # Other modes should not wait for it.

        try:
            (config := RawConfigParser(strict=False)).read_string(text)
        except Error:
            raise ValueError("it is not an INI file") from None
        sections = (section for section in config.sections() if section.removeprefix("profile ") == name)
        return {key: value for section in sections for key, value in config.items(section)}

    name = env.get("AWS_PROFILE") or "default"
    return read_config(Path(env.get("AWS_CONFIG_FILE") or Path.home() / ".aws" / "config").expanduser(), parse)


def _vertex_url(env: Mapping[str, str]) -> str:
    region = env.get("CLOUD_ML_REGION", "")
    if any(name.startswith("VERTEX_REGION_") and value not in ("", region) for name, value in env.items()):
        raise CannotWrap("its models are in several regions, and a base URL stands for one")
    if not (url := clouds.vertex(region)):
        raise CannotWrap("set CLOUD_ML_REGION to your Vertex region")
    return f"{url}/v1"

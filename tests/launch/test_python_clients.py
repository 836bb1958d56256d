import json
import re
import sys
from pathlib import Path

import pytest

from attncompress.clients.launch import CannotWrap
from attncompress.clients.mini import EXPAND_ALONE
from tests.launch.conftest import PROXY

TRAE_CONFIG = """
agents: {trae_agent: {model: main}}
models: {main: {model_provider: first}}
model_providers:
  first: {provider: openai, base_url: first}
  second: {provider: anthropic}
  gemini: {provider: google}
"""


@pytest.fixture
def start(user):
    """Each client's script and packages, holding only the files that `wrap` reads."""
    for name in ("litellm/__init__.py", "trae_agent/__init__.py", "minisweagent/config/mini.yaml"):
        user.write(f"installed/lib/{name}", "")
    user.write("installed/lib/minisweagent/config/benchmarks/swebench.yaml", "environment: {environment_class: docker}")

    def start(name, *args, **env):
        program = user.write(f"installed/bin/{name}", f"#!{sys.executable}\n")
        return user.prepare(program, *args, PYTHONPATH=str(user.home / "installed/lib"), **env)

    return start


@pytest.mark.parametrize(
    ("args", "env", "url"),
    [
        (["-m", "claude-sonnet-4-5"], {}, "from the global file"),
        (["-m", "anthropic/claude"], {"ANTHROPIC_BASE_URL": "variable"}, "variable"),
        ([], {"MSWEA_MODEL_NAME": "gpt-5"}, "beside the package"),
        (["-c", "model.model_name=openrouter/a/b"], {}, "https://openrouter.ai/api/v1"),
        (["-m", "groq/a", "-c", "model.model_kwargs.api_base=keyword"], {}, "keyword"),
    ],
)
def test_mini_keeps_its_server(user, start, args, env, url):
    user.write(".config/mini-swe-agent/.env", "export ANTHROPIC_BASE_URL='from the global file'\r\n")
    user.write("installed/.env", "OPENAI_API_BASE=beside the package\nANTHROPIC_BASE_URL=outranked")
    specs = start("mini", *args, **env).values("-c")
    assert user.services.urls == [url]
    assert json.loads(Path(specs[-2]).read_text()) == {"model": {"model_kwargs": {"api_base": PROXY}}}
    assert PROXY not in str(specs)
    assert specs[0].endswith("mini.yaml") == ("-c" not in args)
    assert user.services.recall == "command"


@pytest.mark.parametrize(
    "command",
    [
        ["mini", "-m", "gpt-5", "-c", "swebench.yaml"],
        ["mini", "-m", "gpt-5", "--environment-class=singularity"],
        ["trae-cli", "run", "--docker-image", "python"],
    ],
)
def test_a_shell_in_a_container_is_offered_no_command(user, start, command):
    user.write("project/trae_config.yaml", TRAE_CONFIG)
    start(*command)
    assert user.services.recall == "none"


@pytest.mark.parametrize(
    ("rest", "allowed"),
    [
        (" --lines 1-9 --pattern 'a; $(b)'", True),
        ("; rm a", False),
        ("\nrm a", False),
        (' --pattern "$(rm a)"', False),
        (" --pattern a > b", False),
        (" --store b", False),
    ],
)
def test_mini_runs_nothing_but_recall_without_asking(rest, allowed):
    assert bool(re.match(EXPAND_ALONE, f"attncompress expand abc{rest}")) == allowed


@pytest.mark.parametrize(
    ("args", "env", "url"),
    [
        (["-pp", "a.patch"], {}, "first"),
        ([], {"OPENAI_BASE_URL": "variable"}, "variable"),
        (["--model-base-url", "flag"], {"OPENAI_BASE_URL": "variable"}, "flag"),
        (["-p", "second"], {}, "https://api.anthropic.com"),
        ([], {"TRAE_CONFIG_FILE": "old.yaml"}, "old"),
    ],
)
def test_trae_keeps_its_server(user, start, args, env, url):
    user.write("project/trae_config.yaml", "\ufeff" + TRAE_CONFIG.replace("\n", "\r\n"))
    user.write("project/old.json", json.dumps({"model_providers": {"anthropic": {"base_url": "old"}}}))
    launch = start("trae-cli", "run", *args, **env)
    assert PROXY in launch.env.values() and not launch.has("--model-base-url")
    assert user.services.urls == [url]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["mini", "-m", "gemini/gemini-3-pro"], "is not known"),
        (["mini", "-m", "gpt-5", "--model-class", "portkey"], "takes no base URL"),
        (["mini", "-m", "gpt-5", "-c", "broken"], r"broken.yaml: it is not valid YAML at line 2$"),
        (["trae-cli", "run", "-p", "gemini"], "does not speak"),
        (["trae-cli", "run", "--config-file", "two.yaml"], "Lakeview's provider own"),
    ],
)
def test_no_server_is_guessed(user, start, command, reason):
    user.write("project/trae_config.yaml", TRAE_CONFIG)
    two = TRAE_CONFIG.replace("models: {", "lakeview: {model: b}\nmodels: {b: {model_provider: own}, ")
    user.write("project/two.yaml", two + "  own: {provider: openai}")
    user.write("project/broken.yaml", "model:\n\tapi_key: secret")
    with pytest.raises(CannotWrap, match=reason):
        start(*command)
    assert not user.services.urls

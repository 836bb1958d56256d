"""The cluster's config file and its builder. No Ray process is started here."""

from pathlib import Path

import pytest

from attncompress import SettingsError

pytest.importorskip("ray.serve", reason="the extra `fleet` is not installed")

import yaml
from ray.serve.schema import ServeDeploySchema

from attncompress.fleet.app import build
from tests.engine.tiny import needs_attention

CONFIG = Path(__file__).parents[2] / "deploy" / "serve.yaml"
TOKENS = ["a" * 16, "b" * 16]


@pytest.fixture(autouse=True)
def node(own_settings, monkeypatch):
    monkeypatch.setenv("ATTNCOMPRESS_STORE", "redis://127.0.0.1:6379/0")  # Building connects to nothing.
    monkeypatch.setenv("ATTNCOMPRESS_TOKENS", ", ".join(TOKENS))


def test_the_config_file_builds_the_deployments_that_it_names():
    [config] = ServeDeploySchema.model_validate(yaml.safe_load(CONFIG.read_text())).applications
    assert config.import_path == f"{build.__module__}:build"
    proxy = build(config.args)._bound_deployment
    settings, proxy_config, scorer = proxy.init_args
    assert ([each.name for each in config.deployments], scorer) == ([proxy.name], None)
    assert (settings["recall"], proxy_config.tokens) == ("tool", TOKENS)


@pytest.mark.parametrize("settings", [{"rank_by": "attention"}, {"method": "paper"}])
def test_a_model_gets_the_deployment_that_the_config_file_describes(settings):
    needs_attention()
    scorer = build({"settings": settings})._bound_deployment.init_args[2]
    assert f"# - name: {scorer._bound_deployment.name}" in CONFIG.read_text()


@pytest.mark.parametrize("settings", [{}, {"method": "obsmask"}])
def test_no_scoring_replica_is_started_without_a_use(settings):
    assert build({"settings": settings})._bound_deployment.init_args[2] is None


@pytest.mark.parametrize(("variable", "message"), [("STORE", "must share a store"), ("TOKENS", "set an access token")])
def test_a_cluster_needs_redis_and_tokens(monkeypatch, variable, message):
    monkeypatch.delenv(f"ATTNCOMPRESS_{variable}")
    with pytest.raises(SettingsError, match=message):
        build({})


@pytest.mark.parametrize("args", [{"colour": 1}, {"settings": {"colour": 1}}, {"proxy": {"colour": 1}}])
def test_an_unknown_key_is_named(args):
    with pytest.raises(SettingsError, match="colour"):
        build(args)

from contextlib import ExitStack
from dataclasses import fields

import pytest

from attncompress import Compressor
from attncompress.proxy import ProxyConfig, proxy_settings, running
from tests.mock_provider import MockProvider
from tests.proxy.harness import Proxy


@pytest.fixture(scope="package")
def shared_mock():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def mock(shared_mock):
    defaults = dict(vars(shared_mock))
    yield shared_mock
    vars(shared_mock).update(defaults)
    shared_mock.reset()


@pytest.fixture
def start(mock):
    """Start a proxy in front of the mock. Keywords are fields of ProxyConfig, or settings."""
    with ExitStack() as stack:

        def start(reader=None, **given):
            config = {field.name: given.pop(field.name) for field in fields(ProxyConfig) if field.name in given}
            compressor = stack.enter_context(
                Compressor(reader=reader, **proxy_settings(**{"scoring_model": "none", **given}))
            )
            server = stack.enter_context(running(compressor, ProxyConfig(**{"upstream": mock.url, **config})))
            return stack.enter_context(Proxy(server.url, server.ledger, compressor))

        yield start


@pytest.fixture
def proxy(start):
    return start()

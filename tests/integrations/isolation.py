import os

import pytest

KEY = "dummy-key"


def needs(module):
    """Skip the calling test module unless the framework is installed and cut off from the network."""
    if not os.environ.get("ISOLATED_FRAMEWORKS"):
        pytest.skip("real frameworks run only through tests/integrations/run", allow_module_level=True)
    pytest.importorskip(module)


def provider_variables(mock):
    return {
        "OPENAI_API_KEY": KEY,
        "ANTHROPIC_API_KEY": KEY,
        "OPENAI_BASE_URL": f"{mock.url}/v1",
        "ANTHROPIC_BASE_URL": mock.url,
    }

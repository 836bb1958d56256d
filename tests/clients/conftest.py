import os
import tempfile
from pathlib import Path

import pytest

from tests.clients.stage import Stage
from tests.mock_provider import MockProvider


@pytest.fixture
def stage(request):
    """The client that the test module names in PROGRAM, a mock provider, a home and a project."""
    if not (copies := os.environ.get("CLIENT_COPIES")) or Path("/proc/net/route").read_text().count("\n") > 1:
        pytest.skip("real clients run only through tests/clients/run, which cuts them off from the network")
    if not (program := Path(copies).absolute() / request.module.PROGRAM).exists():
        pytest.skip(f"{program} is not installed")
    # Codex does not set up its sandbox for a home under /tmp.
    with tempfile.TemporaryDirectory(dir=copies) as home, MockProvider() as mock:
        yield Stage(program, Path(home).resolve(), mock)

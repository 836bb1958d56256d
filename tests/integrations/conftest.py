import pytest

from tests.integrations.isolation import provider_variables
from tests.integrations.model import LOG
from tests.mock_provider import MockProvider


@pytest.fixture
def mock(own_settings, tmp_path, monkeypatch):
    """A provider that the frameworks find by their variables, and a project with one large log."""
    (tmp_path / "build.log").write_text(LOG)
    (tmp_path / "small.txt").write_text("small")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATTNCOMPRESS_SCORING_MODEL", "none")
    monkeypatch.setenv("ATTNCOMPRESS_EDITS", "always")
    with MockProvider() as provider:
        for name, value in provider_variables(provider).items():
            monkeypatch.setenv(name, value)
        yield provider
    assert not provider.rejected

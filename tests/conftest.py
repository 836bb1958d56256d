import os
import signal
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

RECORDED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """No test reads the developer's settings or writes to their store."""
    for name in [name for name in os.environ if name.startswith("ATTNCOMPRESS_")]:
        monkeypatch.delenv(name)
    config = tmp_path / "config.toml"
    config.touch()
    monkeypatch.setenv("ATTNCOMPRESS_CONFIG", str(config))
    monkeypatch.setenv("ATTNCOMPRESS_STORE", str(tmp_path / "store.db"))
    # Nor does any find their pause switch.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # The choice of a GPU changes the default model, its limits and its number format.
    monkeypatch.setenv("ATTNCOMPRESS_DEVICE", "cpu")


@pytest.fixture(scope="session")
def recorded():
    """The folder of recorded runs (runs/dev, runs/native) and task lists, which is not part of this repository."""
    if not RECORDED.is_dir():
        pytest.skip("the recorded runs are not in ../shared/data")
    return RECORDED


@pytest.fixture(scope="session")
def needs_model():
    """Call it with a model's name. Offline, a download would be retried for a long time, and then fail."""

    def check(name):
        hub = pytest.importorskip("huggingface_hub")
        if not isinstance(hub.try_to_load_from_cache(name, "config.json"), str):
            if hub.constants.HF_HUB_OFFLINE:
                pytest.skip(f"{name} is not downloaded, and HF_HUB_OFFLINE is set")
            try:
                httpx.head(hub.hf_hub_url(name, "config.json"), follow_redirects=True).raise_for_status()
            except httpx.HTTPError as error:
                pytest.skip(f"{name} cannot be downloaded: {error}")

    return check

import pytest


@pytest.fixture
def full_precision(monkeypatch):
    """Exact comparisons need fp32, which a CPU with bf16 would not choose."""
    torch = pytest.importorskip("torch", reason="the extra `attention` is not installed")

    from attncompress.engine.loading import _load

    monkeypatch.setattr("attncompress.engine.loading.choose_dtype", lambda device: torch.float32)
    # The last weights are kept for the next engine, in the format that they were loaded in.
    _load.cache_clear()
    yield
    _load.cache_clear()

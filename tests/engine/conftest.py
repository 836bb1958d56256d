import pytest


@pytest.fixture
def full_precision(monkeypatch):
    """Exact comparisons need fp32, which a CPU with bf16 would not choose."""
    torch = pytest.importorskip("torch", reason="the extra `attention` is not installed")

    monkeypatch.setattr("attncompress.engine.loading.choose_dtype", lambda device: torch.float32)

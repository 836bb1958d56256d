from tests.engine.conftest import full_precision  # noqa: F401

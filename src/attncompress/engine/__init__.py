"""The local scoring model. This is the only package that uses torch, and it imports torch on first use."""

from attncompress.engine.local import LocalReader

__all__ = ["LocalReader"]

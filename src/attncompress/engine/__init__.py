"""The local scoring model. This is the only package that uses torch, and it imports torch on first use."""

from attncompress.engine.local import Counters, LocalReader

__all__ = ["Counters", "LocalReader"]

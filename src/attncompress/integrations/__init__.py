"""Adapters for agent frameworks. Each module needs its own extra, so none is imported here."""

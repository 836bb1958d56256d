"""Segmenting, selecting and rendering, as pure functions."""

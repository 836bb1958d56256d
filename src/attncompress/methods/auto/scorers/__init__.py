"""Scorers give numbers; they never cut."""

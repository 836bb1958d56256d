"""Replay recorded sessions through a method, and work out what they would have cost."""

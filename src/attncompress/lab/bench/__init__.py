"""Replay recorded runs, and measure what each method costs and what it loses."""

"""Schedules decide, for one request, which outputs are cut and how. One file for each."""

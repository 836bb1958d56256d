"""For researchers: replaying recorded runs, and live experiments."""

"""Run a coding agent behind a proxy of its own. One module for each client."""

"""What a command loads decides how long an agent waits for it."""

import subprocess
import sys

import pytest

HEAVY = {"torch", "numpy", "pydantic", "httpx", "genai_prices", "rich", "uvicorn", "starlette", "jinja2", "mcp", "yaml"}
LISTING = """
import atexit, sys
atexit.register(lambda: print("\\n", *sys.modules))
from attncompress.cli import main
main()
"""


@pytest.mark.parametrize(
    "args", [["--help"], ["expand", "unknown"], ["mcp"], ["statusline"], ["wrap", sys.executable, "--version"]]
)
def test_a_quick_command_loads_no_heavy_library(args):
    done = subprocess.run([sys.executable, "-c", LISTING, *args], input="", capture_output=True, text=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "Traceback" not in done.stderr and "click" in loaded
    assert not loaded & HEAVY

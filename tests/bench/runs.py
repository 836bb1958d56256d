"""A small run with known evidence, and a way to call the command line in this process."""

import json
import sys

import pytest

from attncompress.cli import main
from tests.histories import build, log, run, small_steps, source

MODEL = "claude-sonnet-4-5"
QUOTED = "kept.sort(key=lambda row: row[7]) # parser"


def steps(**rest):
    """Turn 0 reads a file. Turn 6 quotes one of its lines."""
    return [
        run("cat parser.py", source(40), **rest),
        run("make check", log(150), **rest),
        *small_steps(4, **rest),
        run(QUOTED, "ok", **rest),
        *small_steps(3, "t", **rest),
    ]


def save(path, format="chat", **rest):
    path.write_text(json.dumps(build(steps(**rest), format)))
    return path


def call(*arguments):
    """Run the command line, and return its exit status or its error line."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["attncompress", *map(str, arguments)])
        main()
    return stop.value.code

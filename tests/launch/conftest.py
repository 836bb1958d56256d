import os
from pathlib import Path

import pytest

from attncompress.clients import claude_policy
from attncompress.clients.launch import Launch
from attncompress.clients.table import client_for

PROXY = "http://proxy"


class Noting:
    """Starts nothing, and notes where requests would go."""

    upstream = None

    def __init__(self):
        self.urls, self.recall = [], None

    def relay(self, url, recall):
        self.urls.append(url)
        self.recall = recall
        return PROXY

    def relay_apart(self, url, recall):
        return self.relay(url, recall), "the-token"

    def write_guard(self):
        return "http://guard"

    def status_line(self):
        return "http://status"


class User:
    """Someone with a home and a project, about to start a client."""

    def __init__(self, home):
        self.home, self.services = home, Noting()

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def install(self, name, script):
        """A shell script in the place of a client."""
        path = self.write(f"installed/{name}", f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)
        return path

    def prepare(self, program, *args, **env):
        launch = Launch(str(program), list(args), {"PATH": os.defpath, **env}, self.home)
        client_for(launch.program).prepare(launch, self.services)
        return launch


@pytest.fixture
def user(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    places = {"XDG_CONFIG_HOME": str(tmp_path / ".config"), "XDG_CACHE_HOME": str(tmp_path / ".cache")}
    monkeypatch.setattr(os, "environ", {**os.environ, **places})
    monkeypatch.setattr(claude_policy, "MANAGED_FOLDER", tmp_path / "managed")
    return User(tmp_path)

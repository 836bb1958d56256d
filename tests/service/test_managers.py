import os
import plistlib
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from attncompress.service.managers.base import ServiceError
from attncompress.service.managers.launchd import Launchd
from attncompress.service.managers.systemd import Systemd
from attncompress.service.managers.windows import LogonTask
from tests.service.home import stand_in
from tests.service.systemctl import words

ODD = '/home/Ann "O\'Neil" & <ü> %h $HOME \\ ;\nExecStop=/x'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path / 'stand-ins'}{os.pathsep}{os.environ['PATH']}")


def test_a_path_stays_text_in_a_unit(tmp_path):
    unit = Systemd().definition(["/bin/echo", ODD])
    [line] = [line.removeprefix("ExecStart=") for line in unit.splitlines() if line.startswith("Exec")]
    assert subprocess.check_output(list(words(line)), text=True) == ODD + "\n"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_itself_accepts_the_unit(tmp_path):
    (path := tmp_path / "a.service").write_text(Systemd().definition([f"{ODD}/python", ODD]))
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "PATH": os.defpath}
    done = subprocess.run(
        ["systemd-analyze", "--user", "--generators=no", "verify", path], env=env, capture_output=True
    )
    assert done.returncode == 0 and b"a.service" not in done.stderr


def test_a_launchd_agent_is_loaded_replaced_and_removed(tmp_path):
    script = 'case $1 in bootstrap) [ ! -e ~/job ] && cp "$3" ~/job;; bootout) rm ~/job;; print) [ -e ~/job ];; esac'
    stand_in(tmp_path, "launchctl", script)
    for command in (["old"], ["python", ODD]):
        (manager := Launchd()).install(command)
    job = plistlib.loads((tmp_path / "job").read_bytes())
    assert (job["ProgramArguments"], job["KeepAlive"]) == (["python", ODD], True)
    manager.remove()
    assert not manager.is_registered() and not manager.path.exists()


def test_a_logon_task_is_created_and_removed(tmp_path):
    stand_in(tmp_path, "schtasks", 'case $1 in /Create) cp "$6" ~/task;; /Delete) rm ~/task;; *) [ -e ~/task ];; esac')
    (manager := LogonTask(tmp_path)).install([r"C:\Jörg & Co\python.exe", "run", r"C:\a <b>"])
    action = [part.text for part in ElementTree.parse(tmp_path / "task").find(".//{*}Exec")]
    assert action == [r'"C:\Jörg & Co\pythonw.exe"', r'run "C:\a <b>"']
    manager.remove()
    assert not manager.is_registered()
    with pytest.raises(ServiceError, match="%"):
        manager.install([r"C:\%TEMP%\python.exe"])

"""Windows: a task that runs at this user's logon."""

import getpass
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.sax.saxutils import escape

from attncompress.service.managers.base import NAME, Manager, ServiceError, run, succeeds

# The second trigger brings back a task that has ended. While one runs, it is ignored.
_TEMPLATE = """\
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers>
    <LogonTrigger><UserId>{user}</UserId></LogonTrigger>
    <TimeTrigger>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
      <Repetition><Interval>PT1M</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author"><UserId>{user}</UserId><LogonType>InteractiveToken</LogonType></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec><Command>"{program}"</Command><Arguments>{arguments}</Arguments></Exec>
  </Actions>
</Task>
"""


class LogonTask(Manager):
    kind = "Windows logon task"

    def __init__(self, folder: Path) -> None:
        self.path = folder / "task.xml"
        self._user = "\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()]))
        # All users' tasks share one folder.
        self._name = f"{NAME}-{getpass.getuser()}"

    def definition(self, command: Sequence[str]) -> str:
        if " ".join(command).count("%") > 1:
            raise ServiceError("Task Scheduler would read the % signs in our path as a variable")
        program = PureWindowsPath(command[0]).with_name("pythonw.exe")  # It opens no window.
        values = {"user": self._user, "program": str(program), "arguments": subprocess.list2cmdline(command[1:])}
        text = _TEMPLATE.format_map({name: escape(value) for name, value in values.items()})
        # Plain ASCII reads the same in whichever code page schtasks assumes.
        return text.encode("ascii", "xmlcharrefreplace").decode()

    def check(self) -> None:
        run("schtasks", "/Query", "/?")

    def start(self) -> None:
        succeeds("schtasks", "/End", "/TN", self._name)
        run("schtasks", "/Create", "/F", "/TN", self._name, "/XML", str(self.path))
        run("schtasks", "/Run", "/TN", self._name)

    def stop(self) -> None:
        succeeds("schtasks", "/End", "/TN", self._name)
        run("schtasks", "/Delete", "/F", "/TN", self._name)

    def is_registered(self) -> bool:
        return succeeds("schtasks", "/Query", "/TN", self._name)

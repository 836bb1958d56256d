"""Type into a real client's terminal interface, as a person does."""

import time

import pexpect
import pyte

ROWS = 50
COLUMNS = 140
QUIET_SECONDS = 1.5


class Terminal:
    """Use it as a context manager. Leaving it ends the client, if the test has not."""

    def __init__(self, stage, command):
        self._mock = stage.mock
        self._screen = pyte.HistoryScreen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        program, *args = map(str, command)
        env = stage.env | {"TERM": "xterm-256color"}
        self._child = pexpect.spawn(program, args, cwd=stage.project, env=env, dimensions=(ROWS, COLUMNS))
        # Clients ask the terminal where its cursor is, and wait for the answer.
        self._screen.write_process_input = self._child.send

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.text)
        self._child.close(force=True)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display).strip()

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it did not happen in time"
            self._read()

    def wait_for(self, words):
        self.wait_until(lambda: words in self.text)

    def settle(self):
        """Wait until the client has stopped making requests."""
        count = None
        while count != len(self._mock.requests):
            count = len(self._mock.requests)
            self._pause(QUIET_SECONDS)

    def press(self, key):
        self._child.send(key)
        self._pause(0.5)

    def enter(self, line):
        """Clients take an Enter that follows the text at once for a part of a paste."""
        self._child.send(line)
        self.wait_for(line)
        self._pause(1)
        self.press("\r")

    def wait_for_exit(self):
        self.wait_until(lambda: not self._child.isalive())
        self._pause(0.3)

    def _pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def _read(self):
        try:
            self._stream.feed(self._child.read_nonblocking(65536, timeout=0.05))
        except pexpect.TIMEOUT:
            pass
        except pexpect.EOF:
            time.sleep(0.05)

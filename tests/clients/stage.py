"""Run a real client through `wrap`, with a generator in the place of its model."""

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import venv
from itertools import product
from pathlib import Path
from threading import Timer

from attncompress.cuts.note import NOTE
from attncompress.cuts.render import GAP, NOTICE
from attncompress.history.text import split_lines
from tests.histories import log, source
from tests.mock_provider import Reply
from tests.mock_provider.script import blocks_of

KEY = "dummy-key"
TOKEN = "ann-0123456789abcdef"
SERVE_OPTIONS = [[], [f"--token={TOKEN}"]]
LOG = log(170, "設定")
"""Large enough to be cut on arrival, and small enough that no client truncates it."""
MOST_FILLERS = 12


class Stage:
    def __init__(self, program, home, mock):
        self.program, self.home, self.mock = program, home, mock
        self.project = home / "project"
        self.write("project/build.log", LOG)
        # Neither attncompress nor its Python is on this PATH, as after `uvx` or `pipx run`.
        path = os.pathsep.join([str(program.parent), str(Path(shutil.which("node") or "/bin/sh").parent), os.defpath])
        self.env = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"}
        self.done = None
        self.on_the_side = lambda seen: None
        """Answers a request that is not the model's next step, or gives None."""
        self._package = None

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def command(self, *args, options=()):
        ours = ["--scoring-model=none", "--store=../own store.db", *options]
        return [sys.executable, "-m", "attncompress", "wrap", *ours, self.program.name, *args]

    def play(self, model, *args, options=(), input=""):
        """`model` yields replies, and is sent the request that follows each. Its last reply must end the run."""
        self.run(model, self.command(*args, options=options), input)
        assert "saved about" in self.done.stderr

    def resume(self, change):
        """Run the last line that `wrap` printed, which `change` makes headless. The cuts must be as they were."""
        before = self.mock.requests[-1].results

        def model():
            yield "Resumed."

        self.run(model(), change(shlex.split(self.done.stderr.splitlines()[-1])))
        assert self.mock.requests[-1].results == before

    def report(self, *args):
        """The JSON that `show` or `stats` prints in the project's folder."""
        command = [sys.executable, "-m", "attncompress", *args, "--json", "--store=../own store.db"]
        return json.loads(subprocess.check_output(command, cwd=self.project, env=self.env))

    def assert_stays_held_out(self, model, args, headless):
        """Play a held-out session whose model prints the log, and resume it while hardly any is held out."""
        self.play(model, *args, options=["--holdout=1"])
        assert "this session was held out" in self.done.stderr
        self.resume(lambda words: headless(["0.000001" if word == "1" else word for word in words]))
        assert "this session was held out" in self.done.stderr
        assert not any(NOTICE.search(result) for seen in self.mock.requests if seen.api for result in seen.results)
        assert b"attncompress" in self.mock.requests[-1].raw, "it has the tool, as the other arm does"
        [session] = self.report("stats", "--holdout")["sessions"]
        assert session["held_out"] and session["outputs_cut"]
        assert self.report("show")["cuts"]

    def follow_recipe(self, model, heading, options, *args):
        """Start the client with the line that `serve` prints for it."""
        ours = ["--port=0", "--scoring-model=none", "--store=own store.db", f"--upstream={self.mock.url}", *options]
        command = [sys.executable, "-m", "attncompress", "serve", *ours]
        with subprocess.Popen(command, cwd=self.home, env=self.env, stdout=subprocess.PIPE, text=True) as serve:
            try:
                next(line for line in serve.stdout if line.startswith(heading))
                if options:
                    # Where there are access tokens, the client's machine has the command.
                    self.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
                recipe = next(serve.stdout).strip().replace("/t/TOKEN", f"/t/{TOKEN}").replace("=TOKEN", f"={TOKEN}")
                self.run(model, ["sh", "-c", f"{recipe} {shlex.join(args)}"])
            finally:
                serve.terminate()

    def enable(self, folder, *options):
        """Run `enable` from a new environment in this folder. It cannot be in the home, which is in a cache."""
        venv.create(folder, symlinks=True)
        [packages] = folder.glob("lib/python*/site-packages")
        self._package = packages / "ours.pth"
        self._package.write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
        ours = ["enable", self.program.name, "--yes", "--scoring-model=none", "--store=own store.db", *options]
        command = [folder / "bin/python", "-m", "attncompress", *ours]
        subprocess.run(command, cwd=self.home, env=self.env, check=True)

    def assert_runs_uninstalled(self, *args):
        """Remove the package without `disable`. The client must still run."""

        def model():
            yield "Done."

        self._package.unlink()
        self.run(model(), self.plainly(*args))
        assert "no longer installed" in self.done.stderr

    def plainly(self, *args):
        """The command that starts the client by its plain name, from a new shell."""
        return ["bash", "-ic", shlex.join([self.program.name, *args])]

    @property
    def launcher(self):
        return self.home / ".local/share/attncompress/launchers" / self.program.name

    def run(self, model, command, input="", may_be_refused=False):
        script = Script(model)
        self.mock.script = lambda seen: self.on_the_side(seen) or script(seen)
        self.done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            input=input,
            capture_output=True,
            text=True,
            timeout=180,
            start_new_session=True,  # An interactive shell would take the developer's terminal.
        )
        print(self.done.stdout[-3000:], self.done.stderr[-3000:])
        assert may_be_refused or not self.mock.rejected, self.mock.rejected
        script.check()
        assert self.done.returncode == 0

    def assert_all_went_to(self, prefix):
        calls = [seen for seen in self.mock.requests if seen.api]
        assert calls
        for seen in calls:
            assert seen.path.startswith(prefix)
            assert KEY in (seen.headers.get("x-api-key"), seen.headers.get("authorization", "").removeprefix("Bearer "))


class Conversation:
    """A client that speaks JSON lines on its standard input and output, as it does to an editor."""

    def __init__(self, stage, model, command):
        self._stage = stage
        self._script = stage.mock.script = Script(model)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=stage.project, env=stage.env, stdin=pipe, stdout=pipe, text=True)
        self._timer = Timer(120, self._process.terminate)
        self._timer.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self._process.communicate()
        self._timer.cancel()
        if not failure:
            self._script.check()
            assert not self._stage.mock.rejected and self._process.returncode == 0

    def send(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self, **wanted):
        """The next message that has these fields. Every line before it must be JSON too."""
        return next(message for message in map(json.loads, self._process.stdout) if wanted.items() <= message.items())


class Script:
    def __init__(self, model):
        self._model, self._started, self._failure = model, False, None

    def __call__(self, seen):
        if not (seen.tools or any(item.get("type") == "additional_tools" for item in seen.messages)):
            return "A title"
        try:
            reply, self._started = self._model.send(seen if self._started else None), True
        except Exception as error:  # noqa: BLE001 (raised again in the test's thread)
            self._failure = self._failure or error
            return "Stopping."
        return reply

    def check(self):
        if self._failure:
            raise self._failure
        assert self._started
        assert next(self._model, None) is None, "the client stopped before the script's end"


def text_of(result):
    """A tool result, out of the JSON that mini-swe-agent wraps it in."""
    return json.loads(result)["output"] if result.lstrip().startswith('{\n  "returncode"') else result


def until_cut(call, shell, **reply):
    """Make a call, then small talk until its output is cut. Returns the output as the model sees it."""
    seen = yield Reply(calls=[call], **reply)
    position = len(seen.results) - 1
    for count in range(MOST_FILLERS):
        if NOTICE.search(shown := text_of(seen.results[position])):
            return shown
        seen = yield Reply(calls=[shell(f"echo {count}")], **reply)
    raise AssertionError(f"the output was not cut: {seen.results[position][:500]}")


def recalling(shell, expand, named, **reply):
    """Print the log, see it cut, recall a gap in the way that its notice names, and get the exact lines."""
    shown = yield from until_cut(shell("cat build.log"), shell, **reply)
    notice, lines = NOTICE.search(shown), split_lines(shown[NOTICE.search(shown).end() + 1 :])
    assert named in notice[0]
    index = max(range(len(lines)), key=lambda n: _size(lines[n]))
    first, last = _bounds(lines[index])
    # The log numbers its lines, so the line after the gap shows which ones it hides, whatever header the client adds.
    after = split_lines(LOG).index(lines[index + 1].rstrip("\n") + "\n")
    hidden = "".join(split_lines(LOG)[after - (last - first + 1) : after])
    assert hidden.splitlines()[0] not in shown
    seen = yield Reply(calls=[expand(notice["id"], f"{first}-{last}")], **reply)
    assert hidden.rstrip("\n") in text_of(seen.results[-1])
    assert text_of(seen.results[-1]).count(" step ") == last - first + 1


def _bounds(marker):
    numbers = marker.split()[2].split("-")
    return int(numbers[0]), int(numbers[-1])


def _size(line):
    return _bounds(line)[1] - _bounds(line)[0] if GAP.match(line) else -1


def filling_session(stage, shell, expand, prompted, is_compaction, summary):
    """400 requests over ten prompts, which outgrow a window of 200,000 tokens, run directly and then through `wrap`.

    `is_compaction(seen)` tells the client's request for a summary, and `summary` answers it.
    """
    steps, compactions, recalled = 39, [], []

    def model(task):
        for n in range(steps):
            name = f"task{task}_{n}"
            command = f"cat {name}.py" if n % 3 else f"echo '{' '.join(f'{name} is checked.' for _ in range(40))}' | wc"
            seen = yield Reply(calls=[shell(command)], thinking=f"Step {n} of task {task}. " + "Let me think. " * 30)
        thoughts_of_task = [f"Step {n} of task {task}.".encode() in seen.raw for n in range(steps)]
        assert compactions or all(thoughts_of_task)
        if task == 9 and (note := next(filter(None, map(_noted_read, seen.messages)), None)):
            seen = yield Reply(calls=[expand(f"{note['id']}.{note['number']}", None)], thinking="What did it say?")
            recalled.append((note["name"], seen.results[-1]))
        yield Reply("Done.", thinking="That is all.")

    def compact(seen):
        if is_compaction(seen):
            compactions.append(seen)
            return summary
        return None

    for task, n in product(range(10), range(steps)):
        stage.write(f"project/task{task}_{n}.py", source(12, f"task{task}_{n}"))
    stage.mock.context, stage.on_the_side, figures = 200_000, compact, []
    for command in (lambda *args: [stage.program, *args], stage.command):
        stage.mock.reset()
        compactions.clear()
        for task in range(10):
            # Claude Code's own compaction voids bound thinking, which it then leaves out.
            stage.run(model(task), command(*prompted(task)), may_be_refused=command != stage.command)
        replies = [seen for seen in stage.mock.requests if seen.output_tokens]
        assert len(replies) >= 400
        figures.append((stage.mock.whole_bill, len(compactions), max(seen.usage.total for seen in replies)))
    print(f"{replies[-1].body['model']}: bill, compactions and largest request, direct and wrapped: {figures}")
    (direct_bill, direct_compactions, _), (bill, compactions, _) = figures
    assert not any(seen.dropped for seen in replies)
    assert direct_compactions and not compactions and bill < direct_bill
    [(name, text)] = recalled
    assert source(12, name).rstrip("\n") in text


def _noted_read(message):
    """The first file that a fold's note in this message names as read."""
    text = "\n".join(block.get("text", "") for block in blocks_of(message)) if message.get("role") == "user" else ""
    return re.search(rf"{NOTE.pattern}.*?\nRead: (?P<name>\w+)\.py \(#(?P<number>\d+)\)", text, re.DOTALL)

"""The launcher starts the real client exactly once, whatever has become of attncompress."""

import shlex
import shutil
import signal
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import attncompress
from attncompress.clients.table import CLIENTS

ARGS = ["-p", "two words", "", "it's", "$HOME", "*", "a\nb", "--", "--help"]
ECHOING = "print(sys.stdin.read(), end=''); sys.exit(7)"


def assert_runs_alone(user, reason, **env):
    done = user.run("claude", *ARGS, input='{"id": 1}\n', CLIENT_DOES=ECHOING, **env)
    [start] = user.starts
    assert (start["args"], start["env"]["ANTHROPIC_BASE_URL"]) == (ARGS, user.mock.url)
    assert (done.stdout, done.returncode) == ('{"id": 1}\n', 7)
    [line] = done.stderr.splitlines()
    assert "without compression" in line and reason in line


@pytest.fixture
def packages(user):
    """Enable from an environment of the user's own, and return its site-packages, which a test may break."""
    folder = user.home / "venv"
    venv.create(folder, symlinks=True)
    [own] = folder.glob("lib/python*/site-packages")
    (own / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    (own / "attncompress").symlink_to(Path(attncompress.__file__).parent)
    user.python = str(folder / "bin/python")
    user.enable()
    return own


def test_arguments_input_output_and_the_exit_code_pass(user):
    user.enable()
    done = user.run("claude", *ARGS, input='{"id": 1}\n', CLIENT_DOES=f"ask(); {ECHOING}")
    [start] = user.starts
    assert start["args"][-len(ARGS) :] == ARGS
    assert (done.stdout, done.returncode) == ('{"id": 1}\n', 7)
    assert "requests: 1;" in done.stderr


def test_it_runs_where_sh_is_bash_and_standard_error_is_closed(user):
    user.enable()
    done = user.run("bash", "-c", 'bash --posix "$0" 2>&-', user.launchers / "claude", CLIENT_DOES="ask(); print(1)")
    assert "--settings" in user.starts[0]["args"]
    assert (done.stdout, done.returncode) == ("1\n", 0)


def test_ctrl_c_before_the_client_starts_ends_the_launcher(user, packages):
    (packages / "slow.pth").write_text("import time; print(1, flush=True); time.sleep(50)")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([user.launchers / "claude"], env=user.env, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read(), user.starts) == (128 + signal.SIGINT, b"", [])


def test_a_gateway_that_is_exported_later_gets_its_own_key(user):
    user.enable()
    user.run("claude", ANTHROPIC_BASE_URL=f"{user.mock.url}/later", ANTHROPIC_API_KEY="later", CLIENT_DOES="ask()")
    [seen] = user.mock.requests
    assert (seen.path, seen.headers["x-api-key"]) == ("/later/v1/messages", "later")


def test_with_the_package_removed(user, packages):
    (packages / "attncompress").unlink()
    (packages / "libraries.pth").unlink()
    assert_runs_alone(user, "no longer installed")


def test_with_its_environment_removed(user, packages):
    shutil.rmtree(user.home / "venv")
    assert_runs_alone(user, "is gone or cannot run")


def test_with_a_python_that_cannot_start(user):
    user.enable()
    user.install("bin/claude", '#!/bin/sh\necho "$@"')
    done = user.run("claude", "Hi", PYTHONHOME="/nowhere")
    assert done.stdout == "Hi\n" and "cannot run" in done.stderr


# Only the proxy imports uvicorn, in a thread that `wrap` alone does not wait for.
@pytest.mark.parametrize("library", ["platformdirs", "uvicorn"])
def test_with_a_broken_library(user, packages, library):
    (packages / f"{library}.py").write_text("def (")
    assert_runs_alone(user, "SyntaxError")


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("slow.pth", "import time; time.sleep(50)"),
        ("uvicorn.py", "import time; time.sleep(50)"),
        ("platformdirs.py", "import time\nwhile True:\n try: time.sleep(50)\n except BaseException: pass"),
    ],
    ids=["python", "proxy", "past-interrupting"],
)
def test_with_a_slow_start(user, packages, file, code):
    (packages / file).write_text(code)
    (user.home / "tmp").mkdir()
    assert_runs_alone(user, "did not start within 1.5 s", ATTNCOMPRESS_START_SECONDS="1.5", TMPDIR=user.home / "tmp")
    assert not list((user.home / "tmp").iterdir())


@pytest.mark.parametrize(
    ("config", "reason"),
    [("tail = = 3", "config.toml"), ("tial = 3", "unknown setting 'tial'")],
)
def test_with_bad_settings(user, config, reason):
    user.enable()
    user.write(".config/attncompress/config.toml", config)
    assert_runs_alone(user, reason)


def test_a_session_that_outlasts_the_time_to_start_is_not_started_again(user):
    user.enable()
    done = user.run("claude", ATTNCOMPRESS_START_SECONDS="6", CLIENT_DOES="time.sleep(8.5); ask()")
    assert (len(user.starts), done.returncode) == (1, 0)
    assert "requests: 1;" in done.stderr


def test_a_fault_after_the_client_has_run_keeps_its_exit_code(user, packages):
    breaking = "import attncompress.clients.session as session; session.closing_lines = None"
    (packages / "zz.pth").write_text(breaking)
    done = user.run("claude", CLIENT_DOES="sys.exit(7)")
    assert (len(user.starts), done.returncode) == (1, 7)
    assert "cannot sum up" in done.stderr


@pytest.mark.parametrize(
    "args", [["--version"], ["-v"], ["mcp", "list"], ["agents", "-h"], [], ["-p", "--help"], ["Fix", "mcp"], ["m*"]]
)
def test_python_starts_only_for_a_command_that_may_call_a_model(user, packages, args):
    shutil.rmtree(user.home / "venv")
    done = user.run("claude", *args)
    assert (done.stderr == "") == CLIENTS["claude"].calls_no_model(args)
    assert [start["args"] for start in user.starts] == [args]


@pytest.mark.parametrize("variables", [{}, {"ATTNCOMPRESS_TAIL": "wrong"}], ids=["wrapped", "alone"])
def test_a_signal_reaches_the_client_and_nohup_protects_it(user, variables):
    user.enable()
    waiting = (
        "import signal; signal.signal(signal.SIGTERM, lambda *_: sys.exit(9)); print(1, flush=True); time.sleep(50)"
    )
    env = user.env | variables | {"CLIENT_DOES": waiting}
    with subprocess.Popen(["nohup", "claude"], cwd=user.project, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"1\n"
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(30) == 9


@pytest.mark.parametrize("variables", [{}, {"ATTNCOMPRESS_TAIL": "wrong"}], ids=["wrapped", "alone"])
def test_a_script_with_no_first_line_runs_and_a_closed_pipe_ends_its_commands_quietly(user, variables):
    user.enable()
    user.install("bin/claude", "yes | head -n 1")
    done = user.run("claude", **variables)
    assert done.stdout == "y\n" and "Broken pipe" not in done.stderr


def test_the_client_is_found_anew_at_each_run(user):
    user.enable()
    (user.home / "bin/claude").unlink()
    missing = user.run("claude")
    assert missing.returncode == 127 and "not installed" in missing.stderr
    moved = user.install("new/claude")
    (user.home / "bin/claude").symlink_to(user.launchers / "claude")
    user.run("claude", PATH=f"{user.launchers}:{user.env['PATH']}:{moved.parent}")
    assert [start["program"] for start in user.starts] == [str(moved)]


SEARCHING = """#!/bin/sh
IFS=:
for folder in $PATH; do
    if [ -x "$folder/claude" ] && ! [ "$folder/claude" -ef "$0" ]; then
        {run} "$folder/claude" "$@"
        exit
    fi
done
"""


@pytest.mark.parametrize("run", ["exec", ""])
@pytest.mark.parametrize("order", ["{ours}:{shim}:{rest}", "{shim}:{ours}:{rest}"])
@pytest.mark.parametrize("args", [["-p", "Hi"], ["--version"]])
def test_a_shim_that_searches_path_makes_no_loop(user, run, order, args):
    rest = user.env["PATH"]
    user.enable()
    shim = user.install("shims/claude", SEARCHING.format(run=run))
    done = user.run("claude", *args, PATH=order.format(ours=user.launchers, shim=shim.parent, rest=rest))
    [start] = user.starts
    assert done.returncode == 0
    assert start["args"].count("--settings") == (1 if "-p" in args else 0)


def test_a_script_that_names_the_launcher_makes_no_loop(user):
    rest = user.env["PATH"]
    user.enable()
    script = user.install("own/claude", f'#!/bin/sh\nexec {shlex.quote(str(user.launchers / "claude"))} "$@"')
    user.run("claude", PATH=f"{script.parent}:{rest}")
    assert len(user.starts) == 1


def test_wrap_does_not_wrap_the_launcher(user):
    user.enable()
    done = user.ours("wrap", "claude", CLIENT_DOES="ask()")
    assert user.starts[0]["args"].count("--settings") == 1
    assert done.stderr.count("requests: 1;") == 1


@pytest.mark.parametrize("inner_gateway", [None, "/inner"])
def test_a_client_that_an_agent_starts_gets_its_own_proxy_to_the_users_upstream(user, inner_gateway):
    user.enable()
    user.write(".claude/settings.json", f'{{"env": {{"ANTHROPIC_BASE_URL": "{user.mock.url}/outer"}}}}')
    inner = {"CLIENT_DOES": "ask()", "CLAUDE_CONFIG_DIR": str(user.home / "other")}
    if inner_gateway:
        inner["ANTHROPIC_BASE_URL"] = user.mock.url + inner_gateway
    done = user.run("claude", CLIENT_DOES=f"subprocess.run(['claude', '-p'], env=os.environ | {inner!r})")
    outer_token = user.starts[0]["env"]["ANTHROPIC_BASE_URL"].split("/")[4]
    assert outer_token not in str(user.starts[1])
    assert [seen.path for seen in user.mock.requests] == [f"{inner_gateway or '/outer'}/v1/messages"]
    assert done.stderr.count("requests: 1;") == 1 and "no request came through" in done.stderr


def test_under_wrap_with_an_upstream_an_inner_clients_key_still_goes_there(user):
    user.enable()
    starting = "import subprocess; subprocess.run('claude; true', shell=True)"
    user.ours("wrap", f"--upstream={user.mock.url}/chosen", sys.executable, "-c", starting, CLIENT_DOES="ask()")
    assert [seen.path.split("/")[1] for seen in user.mock.requests] == ["chosen"]


def test_an_editor_names_its_own_copy_or_has_no_path(user):
    assert '"claudeCode.claudeProcessWrapper"' in user.enable().stdout
    bundled = user.install("extension/native-binary/claude")
    user.run(user.launchers / "claude", bundled, "auth", "status", PATH="/nowhere")
    user.run(user.launchers / "claude", "auth", "status", PATH="/nowhere")
    assert [start["program"] for start in user.starts] == [str(bundled), str(user.home / "bin/claude")]
    assert [start["args"] for start in user.starts] == [["auth", "status"]] * 2


def test_the_status_line_wrap_and_status_say_when_we_are_paused(user):
    session = {"session_id": "session-1", "context_window": {"current_usage": {"input_tokens": 84000}}}
    session["context_window"]["context_window_size"] = 200000
    drawing = (
        f"ask(); subprocess.run(settings['statusLine']['command'], shell=True, input=json.dumps({session}).encode())"
    )
    user.enable("--status-line")
    user.ours("pause")
    paused = user.run("claude", CLIENT_DOES=drawing)
    assert paused.stdout.startswith("context 84k (42%) | attncompress saved about")
    assert paused.stdout.endswith(" | paused\n")
    assert "paused" in paused.stderr and "\npaused" in user.ours("status").stdout
    user.ours("resume")
    resumed = user.run("claude", CLIENT_DOES=drawing)
    assert "paused" not in resumed.stdout and "paused:" not in resumed.stderr
    assert "\npaused" not in user.ours("status").stdout


def test_the_users_own_status_line_stays(user):
    user.write(".claude/settings.json", '{"statusLine": {"type": "command", "command": "date"}}')
    assert "Your own status line stays" in user.enable("--status-line").stdout
    user.run("claude")
    assert "statusLine" not in user.starts[0]["settings"]

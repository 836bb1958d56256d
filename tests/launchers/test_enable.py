"""`enable`, `status` and `disable`, with real shells."""

import json
from pathlib import Path, PureWindowsPath

import pexpect
import pytest

from attncompress.clients.launchers import windows_path
from attncompress.clients.launchers.folder import windows_script

FISH_FILE = ".config/fish/config.fish"


@pytest.mark.parametrize(("shell", "flags"), [("bash", "-ic"), ("bash", "-lc"), ("zsh", "-ic"), ("fish", "-ic")])
@pytest.mark.parametrize("data_folder", ["", """../it's "data" `id` $HOME\\"""])
def test_a_new_shell_reaches_the_launcher(user, shell, flags, data_folder):
    # The client's installer has put its folder first, as Debian's .profile does too.
    for name in (".bashrc", ".profile", ".zshrc"):
        user.write(name, 'PATH="$HOME/bin:$PATH"\n')
    user.write(FISH_FILE, 'set -gx PATH "$HOME/bin" $PATH\n')
    if data_folder:
        user.env["XDG_DATA_HOME"] = str((user.home / data_folder).resolve())
    assert user.ours("enable", "--yes").returncode == 0
    done = user.in_new_shell(shell, flags, "claude -p Hi")
    [start] = user.starts
    assert "/t/" in start["env"]["ANTHROPIC_BASE_URL"], done.stderr
    assert not list(user.home.parent.rglob("owned"))


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_line_that_is_synced_to_a_machine_without_us_does_nothing(user, shell):
    user.env["SHELL"] = f"/bin/{shell}"
    before = user.in_new_shell(shell, "-ic", "printenv PATH")
    user.ours("enable", "--yes")
    user.launchers.rename(user.home / "elsewhere")
    after = user.in_new_shell(shell, "-ic", "printenv PATH")
    assert (after.stdout, after.stderr.count("\n")) == (before.stdout, before.stderr.count("\n"))


@pytest.mark.parametrize(
    "content",
    [b"", b"A=1\n", b"A=1", b"A=1\r\n", b"# a\r\nA=1", b"\xef\xbb\xbf# \xe9\n\n\n", None],
    ids=["empty", "plain", "unterminated", "crlf", "crlf-unterminated", "odd-bytes", "absent"],
)
def test_disable_restores_every_byte(user, content):
    if content is not None:
        user.write(".bashrc", content)
    before = user.files()
    for _ in range(2):
        assert user.ours("enable", "--yes").returncode == 0
    assert (user.home / ".bashrc").read_bytes().count(b"attncompress enable") == 1
    assert user.in_new_shell("bash", "-ic", "command -v claude").stdout == f"{user.launchers / 'claude'}\n"
    assert user.ours("disable").returncode == 0
    assert user.files() == before
    assert not user.launchers.exists()


def test_a_linked_file_keeps_its_link_its_mode_and_later_edits(user):
    target = user.write("dotfiles/bashrc", "A=1")
    target.chmod(0o640)
    (user.home / ".bashrc").symlink_to(target)
    user.ours("enable", "--yes")
    with target.open("a") as file:
        file.write("B=2\n")
    user.ours("disable")
    assert (user.home / ".bashrc").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("A=1\nB=2\n", 0o640)


def test_enabling_again_gets_ahead_of_a_later_installer_and_of_a_line_that_was_commented_out(user):
    file = user.write(".bashrc", "A=1")
    user.ours("enable", "--yes")
    installer = 'PATH="$HOME/bin:$PATH"\n'
    file.write_text(file.read_text() + installer)
    assert "moves to the end" in user.ours("enable", "--yes").stdout
    assert user.in_new_shell("bash", "-ic", "command -v claude").stdout == f"{user.launchers / 'claude'}\n"
    user.ours("disable")
    assert file.read_text() == f"A=1\n{installer}"
    user.ours("enable", "--yes")
    file.write_text(file.read_text().replace("if [", "# if ["))
    assert "gets one line" in user.ours("enable", "--yes").stdout


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (b"A=1\n", 0o444, "is read-only"),
        ("A=1\n".encode("utf-16"), 0o644, "is not plain text"),
        (b"echo \\\n", 0o644, "ends in an unfinished command"),
    ],
)
def test_a_file_that_cannot_take_the_line_is_left_to_the_user(user, content, mode, reason):
    file = user.write(".bashrc", content)
    file.chmod(mode)
    assert f"{reason}, so add this line to it yourself:\n  if [ -d" in user.enable().stdout
    assert file.read_bytes() == content


def test_it_asks_first(user):
    before = user.files()
    assert "add --yes" in user.ours("enable").stderr
    for answer, is_enabled in (("n", False), ("y", True)):
        assert user.files() == before
        terminal = pexpect.spawn(user.python, ["-m", "attncompress", "enable"], env=user.env, encoding="utf-8")
        terminal.expect_exact("Make these changes?")
        assert ".bashrc is created" in terminal.before
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        assert (user.launchers / "claude").exists() == is_enabled


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["--store=redis://:hunter2@127.0.0.1:1/0"], {}),
        (["--store=redis://:hunter2[@127.0.0.1:1/0"], {}),
        ([], {"ATTNCOMPRESS_LLM_URL": "https://llm.example/v1?key=hunter2"}),
    ],
)
def test_a_setting_with_a_secret_is_refused(user, flags, variables):
    before = user.files()
    done = user.ours("enable", "--yes", *flags, **variables)
    assert done.returncode == 1 and "saves no secret" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    assert user.files() == before


def test_no_key_or_token_is_written_and_no_file_of_a_client_changes(user):
    settings = user.write(".claude/settings.json", '{"model": "opus"}')
    user.env |= {"ANTHROPIC_API_KEY": "hunter2", "ANTHROPIC_BASE_URL": f"{user.mock.url}/hunter2"}
    user.enable("--status-line")
    user.run("claude", CLIENT_DOES="ask()")
    token = user.starts[0]["env"]["ANTHROPIC_BASE_URL"].split("/")[4]
    (user.home / "starts").unlink()
    written = b"".join(user.files().values())
    assert b"hunter2" not in written and token.encode() not in written
    assert settings.read_text() == '{"model": "opus"}'


def test_a_plain_enable_ends_shadow_and_keeps_the_other_settings(user):
    assert "In shadow nothing is cut" in user.enable("--shadow", "--holdout=0.25").stdout
    said = user.enable().stdout
    assert "Shadow ends" in said and "They run with --holdout=0.25\n" in said
    assert "; saved about" in user.run("claude", CLIENT_DOES="ask()").stderr


def test_settings_last_until_disable_and_clients_leave_one_by_one(user):
    user.enable("claude", "--shadow", "--store=own.db")
    assert '"chatgpt.cliExecutable"' in user.enable("codex", "--tail=3").stdout
    status = user.ours("status", ATTNCOMPRESS_TAIL="4")
    assert status.returncode == 0
    assert "--shadow" in status.stdout and "/project/own.db" in status.stdout
    assert "--tail=4, from your variables" in status.stdout and "--tail=3" not in status.stdout
    user.ours("disable", "codex")
    assert "would have saved" in user.run("claude", CLIENT_DOES="ask()").stderr
    user.enable("--no-shadow")
    assert "shadow" not in user.run("claude", CLIENT_DOES="ask()").stderr
    user.ours("disable", "claude")
    assert not (user.home / ".bashrc").exists()
    assert user.ours("disable").stdout == "Nothing was enabled.\n"


def test_disable_needs_neither_its_record_nor_valid_settings(user):
    file = user.write(".bashrc", "A=1\n")
    user.enable()
    (user.launchers / "enabled.json").write_text("[")
    user.write(".config/attncompress/config.toml", "tail = = 3")
    assert user.ours("disable").returncode == 0
    assert file.read_text() == "A=1\n" and not user.launchers.exists()


def test_status_says_why_this_shell_would_miss_the_launcher(user):
    def fault(**env):
        done = user.ours("status", **env)
        assert done.returncode == 1
        return done.stdout

    assert "off;" in user.ours("status").stdout
    old_path = user.env["PATH"]
    user.enable()
    assert f"on; runs {user.home}/bin/claude" in user.ours("status").stdout
    assert "open a new terminal" in fault(PATH=old_path)
    assert f"finds {user.home}/bin/claude first" in fault(PATH=f"{old_path}:{user.launchers}")
    assert "tail='x' is not valid" in fault(ATTNCOMPRESS_TAIL="x")
    user.write(".zshrc", 'alias claude="~/.claude/local/claude"\n')
    assert "an alias in" in fault()


def test_what_the_old_service_left_is_named_and_its_address_is_not_used(user):
    old = "http://127.0.0.1:1/t/0123456789abcdef"
    settings = {
        "env": {"ANTHROPIC_BASE_URL": f"{old}/to/{user.mock.url.replace('://', '/')}/gateway"},
        "hooks": {"PreToolUse": [{"hooks": [{"type": "http", "url": f"{old}/attncompress-write-guard"}]}]},
    }
    user.write(".claude/settings.json", json.dumps(settings, indent=2))
    user.write(".claude.json", json.dumps({"mcpServers": {"attncompress": {"args": ["-m", "attncompress.service"]}}}))
    user.write(".config/systemd/user/attncompress.service", "[Unit]")
    status = user.ours("status")
    wrap = user.ours("wrap", "claude", CLIENT_DOES="ask()")
    assert status.returncode == 1
    assert [seen.path for seen in user.mock.requests] == ["/gateway/v1/messages"]
    for text in (status.stdout, wrap.stderr):
        assert "settings.json, line 3: remove this base URL" in text
        assert "settings.json, line 11: remove the hook" in text
        assert ".claude.json, line 1: remove the MCP server" in text
        assert "systemctl --user disable --now" in text
        assert "0123456789abcdef" not in text


def test_the_windows_path_keeps_its_other_entries():
    folder = PureWindowsPath(r"C:\Users\Ann Lee\launchers")
    before = r"%USERPROFILE%\bin;;C:\Tools;"
    enabled = windows_path.with_folder_first(rf"c:\users\ann lee\launchers\;{before}", folder)
    assert enabled == f"{folder};{before}"
    assert windows_path.without_folder(enabled, folder) == before


def test_the_windows_launcher_has_crlf_and_reads_a_percent_sign_as_text():
    script = windows_script("claude", Path("100%"))
    assert script.count(b"\n") == script.count(b"\r\n")
    assert b"100%%" in script and b"{{" not in script

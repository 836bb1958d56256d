"""`--help` keeps the research settings apart from those that a user needs."""

import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from attncompress.cli import COMMANDS, app
from attncompress.cli.options import RESEARCH, TUNING


def help_of(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0, result.output
    return result.output


def flags_in(text):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("command", ["wrap", "serve", "enable"])
def test_research_settings_stand_under_their_own_heading(command):
    everyday, rest = help_of(command).split(f"\n{TUNING}:\n")
    tuning, research = rest.split(f"\n{RESEARCH}:\n")
    assert {"--shadow", "--thinking", "--protect", "--store", "--help"} <= set(flags_in(everyday))
    assert {"--tail", "--cache-lifetime"} <= set(flags_in(tuning))
    assert {"--method", "--window", "--scoring-model", "--rank-by", "--llm-url"} <= set(flags_in(research))
    assert not re.search("paper|scoring model|llmsummary", everyday + tuning)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_listed_once(command):
    params = app.get_command(click.Context(app), command).params
    options = [param.opts[0] for param in params if isinstance(param, click.Option) and not param.hidden]
    assert sorted(flags_in(help_of(command))) == sorted([*options, "--help"])


def test_a_command_with_no_such_setting_has_no_empty_heading():
    text = help_of("purge")
    assert TUNING not in text
    assert RESEARCH not in text


def test_the_version_is_the_newest_in_the_changelog():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    newest = re.search(r"^## (\d\S+)", changelog, re.MULTILINE)[1]
    assert CliRunner().invoke(app, ["--version"], prog_name="attncompress").output == f"attncompress {newest}\n"


def test_recall_does_not_claim_the_default_of_the_library():
    assert "[default: none]" not in " ".join(help_of("serve").split())

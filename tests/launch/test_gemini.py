import shutil

import pytest

from attncompress.clients.launch import CannotWrap


def policies(user, *args):
    shutil.rmtree(user.home / "bin", ignore_errors=True)
    return user.prepare("gemini", *args).values("--policy")


def test_each_login_keeps_its_server(user):
    user.write(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://own.test\nGOOGLE_CLOUD_LOCATION=europe-west4")
    user.prepare("gemini")
    assert user.services.urls == ["https://own.test", "https://europe-west4-aiplatform.googleapis.com"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("project/.env", "GOOGLE_GEMINI_BASE_URL=https://theirs.test", "names a server"),
        (".gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}', "Google's terms"),
        (".gemini/.env", "GOOGLE_GENAI_USE_GCA=true", "Google's terms"),
        (".gemini/.env", "CLOUD_SHELL=true\nGEMINI_API_KEY=key", "Google's terms"),
        (".gemini/settings.json", '{"tools": {"sandbox": "docker"}} // mine', "sandbox"),
    ],
)
def test_it_runs_alone_where_we_cannot_stand_in(user, name, text, reason):
    user.write(name, text)
    with pytest.raises(CannotWrap, match=reason):
        user.prepare("gemini")
    assert not user.services.urls


def test_the_users_policies_stay_in_force(user):
    ours = str(user.home / "recall.toml")
    assert policies(user) == [str(user.home / ".gemini" / "policies"), ours]
    assert policies(user, "--policy", "given") == ["given", ours]
    user.write(".gemini/settings.json", '{"policyPaths": ["mine"]}')
    assert policies(user) == ["mine", ours]
    user.write("project/.gemini/settings.json", '{"policyPaths": ["theirs"]}')
    assert policies(user) == []


def test_a_saved_key_login_outranks_the_variables_of_a_google_login(user):
    user.write(".gemini/settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    launch = user.prepare("gemini", "-p", "Go.", GOOGLE_GENAI_USE_GCA="true")
    assert "CODE_ASSIST_ENDPOINT" not in launch.env
    assert not launch.notes


def test_choosing_the_login_for_a_headless_run_is_told(user):
    launch = user.prepare("gemini", "-p", "Go.", GEMINI_API_KEY="key")
    assert launch.env["GEMINI_CLI_AUTH_OVERRIDE"] == "gemini-api-key"
    assert "longer prompt" in launch.notes[0]

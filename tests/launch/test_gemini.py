import shutil

import pytest

from attncompress.clients.launch import CannotWrap


def policies(user, *args):
    shutil.rmtree(user.home / "bin", ignore_errors=True)
    return user.prepare("gemini", *args).values("--policy")


def test_each_login_keeps_its_server(user):
    user.write(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://own.test\nGOOGLE_CLOUD_LOCATION=europe-west4")
    user.prepare("gemini")
    google = ["https://europe-west4-aiplatform.googleapis.com", "https://cloudcode-pa.googleapis.com"]
    assert user.services.urls == ["https://own.test", *google]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("project/.env", "CODE_ASSIST_ENDPOINT=https://theirs.test", "names a server"),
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

"""A model that cannot be used gets one clear line."""

import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

pytest.importorskip("transformers", reason="the extra `attention` is not installed")

from transformers import AutoConfig

from attncompress.errors import ModelError
from tests.engine.tiny import reader_for, tiny_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def refusal(folder, **settings):
    with pytest.raises(ModelError) as caught:
        reader_for(folder, **settings).info()
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_other_architectures_are_refused(folder):
    AutoConfig.for_model("gpt2").save_pretrained(folder)
    assert "is a gpt2 model" in refusal(folder)


def test_soft_capped_attention_is_refused():
    assert "soft-capped" in refusal(tiny_model("gemma3", attn_logit_softcapping=30.0))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "chat_template.jinja"])
@pytest.mark.parametrize("content", [None, b"{}", b"\x00\xff damaged"])
def test_a_damaged_folder_is_refused(folder, name, content):
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    assert "cannot load the scoring model" in refusal(folder)


def test_missing_weights_are_not_made_up(folder):
    AutoConfig.from_pretrained(folder, num_hidden_layers=4).save_pretrained(folder)
    assert "lack the weight model.layers.3" in refusal(folder)


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_looked_for(folder):
    AutoConfig.from_pretrained(folder, hidden_size=2**20, intermediate_size=2**20).save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    assert re.search(r"needs about [\d,.]+ GiB in \w+, and the device cpu has", refusal(folder))


def test_a_containers_limit_counts_as_the_machines_memory(folder, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("1000\n")
    monkeypatch.setattr("attncompress.engine.hardware.CONTAINER_LIMIT", tmp_path / "limit")
    assert "set scoring_model to a smaller model" in refusal(folder)


def test_a_missing_folder_is_named(tmp_path):
    assert "no such folder" in refusal(tmp_path / "absent")


def test_a_missing_device_is_refused():
    assert "no device cuda:63" in refusal(tiny_model(), device="cuda:63")


def test_a_failure_is_remembered_for_a_while(folder, monkeypatch):
    reader = reader_for(folder)
    (folder / "config.json").rename(folder / "away")
    with pytest.raises(ModelError):
        reader.info()
    (folder / "away").rename(folder / "config.json")
    with pytest.raises(ModelError):
        reader.info()
    monkeypatch.setattr("attncompress.engine.local.RETRY_SECONDS", 0)
    assert reader.info().layers == 3


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD


SCRIPT = """
import sys
from attncompress.errors import ModelError
from tests.engine.tiny import reader_for
readers = [reader_for(name) for name in sys.argv[1:]]
assert "torch" not in sys.modules
assert readers[0].tokens_per_second() > 0
try:
    readers[1].info()
except ModelError as error:
    sys.exit(str(error))
"""


def test_loading_is_lazy_and_silent_and_a_failed_download_is_one_line(tmp_path):
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = [sys.executable, "-c", SCRIPT, tiny_model(), "nobody/nothing"]
        done = subprocess.run(command, env=env | {"NO_PROXY": "127.0.0.1"}, capture_output=True, text=True)
        hub.shutdown()
    (line,) = (done.stdout + done.stderr).splitlines()
    assert line.startswith("cannot load the scoring model nobody/nothing")

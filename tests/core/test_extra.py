"""With and without the extra `attention`."""

import subprocess
import sys
from importlib.machinery import ModuleSpec

import pytest

from attncompress import Compressor, SettingsError
from attncompress.engine import availability
from attncompress.settings import load_settings

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from attncompress.cli import main; main()"


@pytest.mark.parametrize(
    "settings", [{"method": "paper"}, {"scoring_model": "a/b"}, {"scoring_model": "a/b", "deadline": 0}]
)
def test_a_missing_extra_is_named_when_the_compressor_is_made(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SettingsError, match=r"\[attention\].*whl/cpu"):
        Compressor(**settings)


@pytest.mark.parametrize(
    "command",
    [
        "demo --method paper",
        "compress absent.json --method paper",
        "bench absent -m paper",
        "study ratio absent",
        "serve --port 0 --scoring-model a/b",
        "wrap --method paper --upstream http://127.0.0.1:1 echo started",
    ],
)
def test_every_command_says_so_in_one_line(command):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *command.split()], capture_output=True, text=True, timeout=60
    )
    [line] = done.stderr.splitlines()
    assert "[attention]" in line
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize(
    ("settings", "build", "visible", "used"),
    [
        ({}, "libtorch_cuda.so", "0", True),
        ({}, "libtorch_cuda.so", "", False),
        ({}, "libtorch_cpu.so", "0", False),
        ({}, None, "0", False),
        ({"device": "cpu"}, "libtorch_cuda.so", "0", False),
        ({"device": "cuda"}, "libtorch_cpu.so", "", True),
        ({"scoring_model": "none"}, "libtorch_cuda.so", "0", False),
        ({"method": "obsmask"}, "libtorch_cuda.so", "0", False),
        ({"method": "paper"}, "libtorch_cpu.so", "", True),
        ({"scoring_model": "a/b"}, "libtorch_cpu.so", "", True),
    ],
)
def test_auto_gets_a_model_only_with_the_extra_and_a_gpu(settings, build, visible, used, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o700)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / str(build)).touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(sys, "platform", "linux")
    spec = build and ModuleSpec("torch", None, origin=str(tmp_path / "__init__.py"))
    monkeypatch.setattr(availability, "find_spec", lambda name: spec)
    assert availability.uses_model(load_settings(**{"device": "auto", **settings})) == used

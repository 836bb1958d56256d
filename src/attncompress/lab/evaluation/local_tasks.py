"""A folder of the user's own tasks, each graded by its own test command."""

import shlex
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from attncompress.history.text import digest, to_bytes
from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.tasks import Task, read_text

_WORKDIR = "/testbed"
_DOCKER_FAILED = 125
_GIT = ["git", "-c", "user.name=eval", "-c", "user.email=eval@localhost", "-c", "commit.gpgsign=false"]


class _Spec(BaseModel):
    """task.toml."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    statement: str = Field(min_length=1)
    test: str = Field(min_length=1)
    image: str = Field("python:3.12", pattern=r"^\w\S*$")
    language: str = ""
    timeout: float = Field(600, gt=0)


class LocalTasks:
    """Each subfolder holds `task.toml`, `repo/`, and optionally `hidden/`, which is copied over it for the test."""

    def __init__(self, folder: Path, host: bool) -> None:
        self._folder = folder.resolve()
        self.name = str(self._folder)
        self._specs = {path.parent.name: _read_spec(path) for path in sorted(self._folder.glob("*/task.toml"))}
        if not self._specs:
            raise EvalError(f"{folder} holds no task: each is a folder with task.toml and repo/")
        self.tasks = [
            Task(name, spec.statement, None if host else self._image_of(name), _WORKDIR, spec.language)
            for name, spec in self._specs.items()
        ]
        self._built: set[str] = set()
        self._building = Lock()

    @contextmanager
    def staged(self, task: Task, log: Path) -> Iterator[Task]:
        if task.image:
            self._build(task, task.image, log)
            yield task
        else:
            with self._fresh_copy(task) as repo:
                yield replace(task, workdir=str(repo))

    def grade(self, task: Task, patch: str, folder: Path) -> bool:
        spec, log = self._specs[task.id], folder / "grader.log"
        (folder / "patch.diff").write_bytes(to_bytes(patch))
        (folder / "hidden").mkdir()
        if (hidden := self._folder / task.id / "hidden").is_dir():
            shutil.copytree(hidden, folder / "hidden", dirs_exist_ok=True)
        # All within the container, because a patch can plant a link for the copy to write through.
        script = f'git apply "$1/patch.diff" && cp -R "$1/hidden/." . && exec sh -c {shlex.quote(spec.test)}'
        with self.staged(task, log) as fresh:
            if fresh.image:
                return _passes_in_container(fresh.image, script, folder, log, spec.timeout)
            command = ["sh", "-c", script, "sh", str(folder)]
            return (
                programs.run(command, log, timeout=spec.timeout, cwd=Path(fresh.workdir), env=programs.blank_keys())
                == 0
            )

    def _image_of(self, name: str) -> str:
        return f"attncompress-task:{digest(self.name, name)}"

    def _build(self, task: Task, image: str, log: Path) -> None:
        with self._building:
            if task.id in self._built:
                return
            with self._fresh_copy(task) as repo:
                recipe = f"FROM {self._specs[task.id].image}\nUSER root\nCOPY repo {_WORKDIR}\nWORKDIR {_WORKDIR}\n"
                (repo.parent / "Dockerfile").write_text(f"{recipe}RUN git --version && bash --version\n")
                programs.check(["docker", "build", "--tag", image, repo.parent], log, timeout=3600)
            self._built.add(task.id)

    @contextmanager
    def _fresh_copy(self, task: Task) -> Iterator[Path]:
        """With one commit, against which the agent makes its patch. An older history might show the fix."""
        with TemporaryDirectory(prefix="attncompress-task-", ignore_cleanup_errors=True) as parent:
            repo = Path(parent).resolve() / "repo"
            source = self._folder / task.id / "repo"
            shutil.copytree(source, repo, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            for arguments in (["init"], ["add", "--all"], ["commit", "--no-verify", "--allow-empty", "-m", "Start"]):
                programs.output_of([*_GIT, *arguments], cwd=repo)
            yield repo


def _passes_in_container(image: str, script: str, folder: Path, log: Path, timeout: float) -> bool:
    name = f"attncompress-grade-{digest(str(folder))}"
    options = ["--rm", "--name", name, "--volume", f"{folder}:/grading:ro", "--entrypoint", "sh"]
    try:
        status = programs.run(["docker", "run", *options, image, "-c", script, "sh", "/grading"], log, timeout=timeout)
    finally:
        with suppress(EvalError):  # It is gone already, unless it was cut short.
            programs.output_of(["docker", "rm", "--force", name])
    if status == _DOCKER_FAILED:
        raise programs.failure(status, log)
    return status == 0


def _read_spec(path: Path) -> _Spec:
    if not (path.parent / "repo").is_dir():
        raise EvalError(f"the task {path.parent} has no repo/ folder")
    try:
        return _Spec.model_validate(tomllib.loads(read_text(path)))
    except ValidationError as error:
        problem = error.errors()[0]
        raise EvalError(f"cannot read {path}: {problem['loc'][0]}: {problem['msg']}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise EvalError(f"cannot read {path}: {error}") from None

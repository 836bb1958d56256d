import json

import pytest

from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.local_tasks import LocalTasks
from attncompress.lab.evaluation.tasks import Task, read_rows, select

TASKS = [Task(name, "", None, "") for name in "abc"]
PATCH = "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-VALUE = 0\n+VALUE = {}\n"


@pytest.mark.parametrize("content", [b'["c", "a"]', b'\xef\xbb\xbf\r\n[\r\n"c",\r\n"a"]\r\n', b"c\r\n\r\n a \r\nc"])
def test_id_lists(tmp_path, content):
    (ids := tmp_path / "ids").write_bytes(content)
    assert [task.id for task in select(TASKS, ids, None)] == ["c", "a"]
    assert [task.id for task in select(TASKS, ids, 1)] == ["c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nz", "such as 'z'"), (b"[]", "no task"), (b'["a"', "neither a JSON list"), ("a".encode("utf-16"), "UTF-8")],
)
def test_wrong_id_lists(tmp_path, content, message):
    (ids := tmp_path / "ids").write_bytes(content)
    with pytest.raises(EvalError, match=message):
        select(TASKS, ids, None)


@pytest.mark.parametrize(("name", "count"), [("test-200.json", 200), ("validation-100.json", 100)])
def test_the_papers_lists(recorded, name, count):
    path = recorded / "swebench" / name
    tasks = [Task(task_id, "", None, "") for task_id in sorted(json.loads(path.read_text()))]
    assert len(select(tasks, path, None)) == count


def test_a_row_may_hold_a_unicode_line_separator(tmp_path):
    (path := tmp_path / "rows.jsonl").write_bytes('{"a": "x\u2028y"}\r\n\r\n{"a": 2}'.encode())
    assert read_rows(path) == [{"a": "x\u2028y"}, {"a": 2}]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ('statement = "Fix it."', "test: Field required"),
        ('statement = "Fix it."\ntest = "true"\ntests = "true"', "tests: Extra inputs"),
        ('statement = "Fix it."\ntest = "true"\nimage = "a\\nRUN b"', "image: String should match"),
        ("statement = Fix it.", "line 1"),
    ],
)
def test_wrong_task_files(tasks, spec, message):
    (tasks / "far/task.toml").write_text(spec)
    with pytest.raises(EvalError, match=message):
        LocalTasks(tasks, host=True)


@pytest.mark.parametrize(("patch", "passes"), [(PATCH.format(4103), True), (PATCH.format(1), False), ("prose", False)])
def test_grading(tasks, tmp_path, patch, passes):
    (tasks / "far/task.toml").write_bytes(b'\xef\xbb\xbftest = "python3 check.py"\r\n\r\nstatement = "Fix it."\r\n')
    (folder := tmp_path / "grading").mkdir()
    local = LocalTasks(tasks, host=True)
    assert local.grade(local.tasks[0], patch, folder) is passes


def test_a_test_that_hangs_fails(tasks, tmp_path):
    (tasks / "far/task.toml").write_text('statement = "Fix it."\ntest = "sleep 600"\ntimeout = 0.3')
    (folder := tmp_path / "grading").mkdir()
    local = LocalTasks(tasks, host=True)
    assert not local.grade(local.tasks[0], PATCH.format(4103), folder)

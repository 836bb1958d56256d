"""Stands in for the `docker` command. An image that was built is a folder; one that was pulled runs nothing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

PATCH = "diff --git a/f b/f\n"


def main(state, verb, *words):
    with (state / "calls.jsonl").open("a") as log:
        log.write(json.dumps([verb, *words]) + "\n")

    def after(flag):
        return words[words.index(flag) + 1]

    if verb == "network":
        print("127.0.0.1")
    elif verb == "build":
        shutil.copytree(Path(words[-1], "repo"), state / after("--tag"))
    elif verb == "run":
        container = state / after("--name")
        image = state / (words[-3] if "-d" in words else after("sh"))
        if image.is_dir():
            shutil.copytree(image, container)
        if "-d" not in words:
            return subprocess.call(["sh", "-c", after("-c"), "sh", after("--volume").split(":")[0]], cwd=container)
        print(container.name)
    elif verb == "exec":
        if (container := state / words[-4]).is_dir():
            return subprocess.call(words[-3:], cwd=container)
        if "SUBMIT" in words[-1]:
            print(f"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n{PATCH}", end="")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))

"""Look through the programs that only run another command: sudo, bash -c, ssh, docker exec."""

import re

from attncompress.history.shell import Command, Pipeline, pipelines

# Each wrapper's options that take a value, and how many words of its own follow the options.
_WRAPPERS = {
    "sudo": ("-u -g", 0), "env": ("-u", 0), "time": ("", 0), "nice": ("-n", 0), "nohup": ("", 0),
    "timeout": ("-s -k", 1), "rtk proxy": ("", 0), "rtk": ("", 0), "poetry run": ("", 0),
    "uv run": ("-p --python --with --extra --group --project --package", 0),
    "docker exec": ("-e -u -w --env --user --workdir", 1), "podman exec": ("-e -u -w --env --user --workdir", 1),
    "docker compose exec": ("-e -u -w --env --user --workdir", 1), "kubectl exec": ("-n -c --namespace", 1),
    "ssh": ("-i -p -o -l -F -J", 1),
}  # fmt: skip
_SHELLS = ("bash", "sh", "zsh", "dash", "pwsh", "powershell", "cmd")
_SCRIPT_OPTION = re.compile(r"-[leux]*c|-command|/c", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"\w+=")
_DEEPEST = 4


def unwrapped(steps: list[Pipeline], depth: int = _DEEPEST) -> list[Pipeline]:
    if not depth:
        return steps
    found = []
    for pipeline in steps:
        joined: list[Pipeline] = [[]]
        for command in pipeline:
            inner = _inner(command)
            first, *rest = unwrapped(inner, depth - 1) if inner else [[command]]
            joined[-1] += first
            joined += rest
            if inner:
                joined[-1][-1].targets += command.targets
        found += joined
    return found


def _inner(command: Command) -> list[Pipeline]:
    words = [command.program, *command.words[1:]]
    if command.program in _SHELLS:
        start = next((n for n, word in enumerate(words, 1) if _SCRIPT_OPTION.fullmatch(word)), len(words))
        return pipelines(" ".join(words[start:]), command.folder) if words[start:] else []
    name = next((name for count in (3, 2, 1) if (name := " ".join(words[:count])) in _WRAPPERS), None)
    if not name:
        return []
    (valued, own), rest = _WRAPPERS[name], words[len(name.split()) :]
    while rest and ((is_option := rest[0].startswith("-") or bool(_ASSIGNMENT.match(rest[0]))) or own):
        own -= not is_option
        del rest[: 2 if rest[0] in valued.split() else 1]
    if not rest:
        return []
    if name == "ssh":
        return pipelines(" ".join(rest))
    if name == "rtk":
        # It filters what it prints, so no line is surely in its place.
        return [[Command(["cat" if rest[0] == "read" else rest[0], *rest[1:]], command.folder), Command(["filter"])]]
    is_elsewhere = name.endswith(" exec")
    return [[Command(rest, "" if is_elsewhere else command.folder)]]

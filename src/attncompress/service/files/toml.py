"""TOML, edited in place by tomlkit."""

import tomllib
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from os.path import commonprefix
from typing import Any

import tomlkit

EMPTY = ""
parse = tomllib.loads


def put(text: str, keys: Sequence[str | int], value: Any) -> str:
    document: Any = tomlkit.parse(text)
    parent = reduce(getitem, keys[:-1], document)
    if isinstance(old := parent.get(keys[-1]), tomlkit.items.String) and isinstance(value, str):
        value = tomlkit.string(value, literal=old.as_string().startswith("'") and "'" not in value)
    parent[keys[-1]] = value
    return tomlkit.dumps(document)


def remove(text: str, keys: Sequence[str | int]) -> str:
    document: Any = tomlkit.parse(text)
    parent = reduce(getitem, keys[:-1], document)
    # To tomlkit, the comments below a table are part of it, though they are the user's, and about what follows.
    gone = parent[keys[-1]]
    is_table = isinstance(gone, tomlkit.items.Table)
    comments = (
        [item.as_string() for _, item in gone.value.body if isinstance(item, tomlkit.items.Comment)] if is_table else []
    )
    del parent[keys[-1]]
    edited = tomlkit.dumps(document)
    place = commonprefix([text, edited]).rfind("\n") + 1  # noqa: RUF071 (these are texts, not paths)
    return edited[:place] + "".join(comments) + edited[place:]

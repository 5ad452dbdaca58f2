"""Runs one hook of a stand-in as a process, on the machine that it manages."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import ops

from .charms import CHARMS


class LocalHost:
    def run(self, argv: list[str]) -> str:
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        del environment["PYTHONPATH"]
        return subprocess.run(argv, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    def read(self, path: str) -> str | None:
        return Path(path).read_text() if os.path.exists(path) else None

    def write(self, path: str, text: str) -> None:
        draft = Path(f"{path}.draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        if os.path.exists(path):
            shutil.copymode(path, draft)
            os.chown(draft, os.stat(path).st_uid, os.stat(path).st_gid)
        draft.replace(path)


def unitdata() -> sqlite3.Connection:
    """charmhelpers' key-value store. ops locks the same file for as long as `ops.main` runs."""
    database = sqlite3.connect(Path(os.environ["JUJU_CHARM_DIR"], ".unit-state.db"), isolation_level=None)
    database.execute("create table if not exists kv (key text, data text, primary key (key))")
    return database


def main(name: str) -> None:
    with closing(unitdata()) as database:
        values = {key: json.loads(data) for key, data in database.execute("select key, data from kv")}

    class Charm(CHARMS[name]):
        host = LocalHost()

        def is_paused(self) -> bool:
            return values.get("unit-paused", False)

        def set_paused(self, paused: bool) -> None:
            values["unit-paused"] = paused

    ops.main(Charm)
    with closing(unitdata()) as database:
        database.executemany("replace into kv values (?, ?)", [(k, json.dumps(v)) for k, v in values.items()])


if __name__ == "__main__":
    main(sys.argv[1])

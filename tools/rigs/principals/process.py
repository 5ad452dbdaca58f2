"""Runs one hook of a stand-in as a process, on the lab machine that it manages."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

from ops._main import _Manager

from . import telemetry
from .charms import CHARMS
from .library import Charmhelpers
from .nova_api import NovaApi


class LocalHost:
    def run(self, argv: list[str]) -> str:
        return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout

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


def main(name: str) -> None:
    class Charm({**CHARMS, telemetry.NAME: telemetry.CeilometerAgent}[name]):
        host, library, api = LocalHost(), Charmhelpers(), NovaApi()

    del os.environ["PYTHONPATH"]  # Child processes must not inherit it.
    # `ops.main` would keep its state in charmhelpers' file, and lock that for the whole hook.
    try:
        _Manager(Charm, charm_state_path=".ops-state.db").run()
    except Exception:
        traceback.print_exc()  # A stock charm prints its traceback, but ops would only log it.
        raise


if __name__ == "__main__":
    main(sys.argv[1])

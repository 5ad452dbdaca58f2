"""The server that `relay.pl` calls. It listens on a Unix socket, which works across network namespaces."""

from __future__ import annotations

import os
import socket
import socketserver
import threading
import traceback
from pathlib import Path
from typing import Callable, NamedTuple

from rigs.juju.charms import JujuError


class Request(NamedTuple):
    context_id: str
    cwd: str
    stdin: str
    argv: list[str]


class Reply(NamedTuple):
    code: int = 0
    stdout: str = ""
    stderr: str = ""


class Relay:
    """Installs the script `directory/relay` and answers its calls.

    `seen_as` is the path of `directory` on the machine where the script runs.
    """

    def __init__(self, directory: Path, seen_as: Path, answer: Callable[[Request], Reply]) -> None:
        self._answer = answer
        directory.mkdir(parents=True, exist_ok=True)
        draft = directory / "relay.new"
        draft.write_text(Path(__file__).with_suffix(".pl").read_text().replace("@DIRECTORY@", str(seen_as)))
        draft.chmod(0o755)
        draft.replace(directory / "relay")
        (directory / "agent.socket").unlink(missing_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            self._server = _Server(f"/proc/self/fd/{descriptor}/agent.socket", self._serve)
        finally:
            os.close(descriptor)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.socket.shutdown(socket.SHUT_RDWR)  # This ends the server's poll at once.
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, connection: socket.socket, *_: object) -> None:
        with connection.makefile("rb") as stream:
            context_id, cwd, stdin, *argv = stream.read().decode(errors="replace").split("\0")
        try:
            code, stdout, stderr = self._answer(Request(context_id, cwd, stdin, argv))
        except JujuError as error:
            code, stdout, stderr = 1, "", f"ERROR {error}\n"
        except Exception:
            code, stdout, stderr = 1, "", traceback.format_exc()
        try:
            connection.sendall(f"{code}\0{stdout}\0{stderr}".encode())
        except ConnectionError:
            return  # The caller was killed.


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

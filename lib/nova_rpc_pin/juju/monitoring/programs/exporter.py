"""Answer each scrape that waits on systemd's socket with the file that it names, and exit when idle.

Usage: exporter.py DIRECTORY
"""

from __future__ import annotations

import http.server
import re
import socket
import sys
from pathlib import Path
from typing import Any

_FROM_SYSTEMD = 3  # systemd passes the listening socket as this file descriptor.
_IDLE_SECONDS = 2
_METRICS_FILE = re.compile(r"/([a-z0-9-]{1,200}\.prom)")


class Scrape(http.server.BaseHTTPRequestHandler):
    timeout = 2  # Requests are answered one at a time, so a silent client must not keep the next one waiting.
    directory: Path

    def do_GET(self) -> None:
        body = self._metrics()
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _metrics(self) -> bytes | None:
        named = _METRICS_FILE.fullmatch(self.path)
        try:
            return (self.directory / named[1]).read_bytes() if named else None
        except OSError:
            return None

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because the agent already records each scrape."""


class Exporter(http.server.HTTPServer):
    timeout = _IDLE_SECONDS

    def __init__(self, listening: socket.socket) -> None:
        super().__init__(listening.getsockname(), Scrape, bind_and_activate=False)
        self.socket.close()
        self.socket, self._is_idle = listening, False

    def handle_timeout(self) -> None:
        self._is_idle = True

    def serve_until_idle(self) -> None:
        while not self._is_idle:
            self.handle_request()


if __name__ == "__main__":
    Scrape.directory = Path(sys.argv[1])
    Exporter(socket.socket(fileno=_FROM_SYSTEMD)).serve_until_idle()

"""The only code that touches the machine directly. Everything above it runs unchanged on a simulated machine."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
import subprocess
import sys
import time
from typing import NamedTuple, Sequence

from ... import files


class HostError(Exception):
    """An operation on the machine has failed. The message is suitable for a Juju status."""


class Result(NamedTuple):
    code: int
    out: str


class Process(NamedTuple):
    pid: int
    title: str
    started: float
    cpu_seconds: float = 0


class Host:
    """This machine's files, processes, sockets and clock. No method waits without a time limit."""

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        """Sleep. Only an action may call this, because its operator has asked to wait."""
        time.sleep(seconds)

    def read(self, path: str) -> str | None:
        try:
            return files.read(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise HostError(f"cannot read {path}: {error.strerror}") from error

    def write(self, path: str, text: str) -> None:
        """Write the file atomically, and create its directory if necessary."""
        try:
            # Under an operator's `sudo apt`, the inherited umask might deny Nova access to the directory.
            umask = os.umask(0o022)
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            finally:
                os.umask(umask)
            files.write(path, text)
        except OSError as error:
            raise HostError(f"cannot write {path}: {error.strerror}") from error

    def remove(self, path: str) -> None:
        """Remove a file or an empty directory. Do nothing if the path is missing or the directory is not empty."""
        try:
            os.rmdir(path) if os.path.isdir(path) else os.unlink(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise HostError(f"cannot remove {path}: {error.strerror}") from error

    def names(self, directory: str) -> list[str]:
        return sorted(os.listdir(directory)) if os.path.isdir(directory) else []

    def modified(self, path: str) -> float | None:
        try:
            return os.stat(path).st_mtime
        except OSError:
            return None

    def run(self, argv: Sequence[str], timeout: float = 30) -> Result:
        """Run a command, and return its exit code and standard output.

        Standard error is dropped, because Nova's tools print connection strings there.
        """
        try:
            done = subprocess.run(
                argv,
                # A hook's PYTHONPATH would put the charm's libraries ahead of those that Nova was packaged with.
                env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise HostError(f"{argv[0]} did not finish in {timeout:.0f} s") from None
        except OSError as error:
            raise HostError(f"cannot run {argv[0]}: {error.strerror}") from error
        return Result(done.returncode, done.stdout.decode(errors="replace"))

    def family(self, pid: int) -> list[Process]:
        """Return the process followed by its children, or an empty list if the process is gone."""
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        found, hertz = [], os.sysconf("SC_CLK_TCK")
        for member in [
            pid,
            *sorted(int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != pid),
        ]:
            with contextlib.suppress(OSError):
                fields = files.read(f"/proc/{member}/stat").rpartition(")")[2].split()
                if pid in (member, int(fields[1])):
                    title = files.read(f"/proc/{member}/cmdline").partition("\0")[0]
                    started, used = int(fields[19]) / hertz, (int(fields[11]) + int(fields[12])) / hertz
                    found.append(Process(member, title, booted + started, used))
        return found if found and found[0].pid == pid else []

    def retire(self, parent: int, children: Sequence[Process], timeout: float) -> bool:
        """Send SIGUSR1 to the children, and return whether their parent has replaced them all within the timeout."""
        old, titles = {child.pid for child in children}, {child.title for child in children}
        for pid in old:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGUSR1)
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            family = self.family(parent)[1:]
            if old.isdisjoint(each.pid for each in family) and titles <= {each.title for each in family}:
                return True
            time.sleep(0.2)
        return False

    def get(self, url: str, timeout: float) -> Result:
        """Send an HTTP GET, never through a proxy, and return the status and the body."""
        import http.client
        import urllib.error
        import urllib.request

        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url, timeout=timeout
            ) as reply:
                return Result(reply.status, reply.read(2**16).decode(errors="replace"))
        except urllib.error.HTTPError as error:
            return Result(error.code, "")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise HostError(f"does not answer ({type(error).__name__})") from error

    def ask_socket(self, path: str, line: str, timeout: float) -> str | None:
        """Send one line to a Unix socket, and return the whole answer, or None if nothing listens there."""
        import socket

        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                connection.connect(path)
                connection.sendall(f"{line}\n".encode())
                with connection.makefile(errors="replace") as answer:
                    return answer.read(2**22)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise HostError(f"{path} does not answer ({type(error).__name__})") from error

    def pause_service(self, name: str) -> None:
        """Stop, disable and mask a service. Check the result with systemd: charmhelpers reports success regardless."""
        self._charmhelpers("service_pause", name)

    def resume_service(self, name: str) -> None:
        """Unmask, enable and start a service. Check the result with systemd."""
        self._charmhelpers("service_resume", name)

    def _charmhelpers(self, function: str, service: str) -> None:
        # charmhelpers runs in a separate process, because it sets no time limit on the commands that it runs. It needs
        # distutils, which from Python 3.12 on exists only once setuptools is imported.
        program = (
            "import json, sys; sys.path[:0] = json.loads(sys.argv[1]); import setuptools; "
            "from charmhelpers.core import host; getattr(host, sys.argv[2])(sys.argv[3])"
        )
        try:
            result = self.run([sys.executable, "-c", program, json.dumps(sys.path), function, service], 360)
        except HostError:
            raise HostError(f"systemd did not finish with {service} in 360 s") from None
        if result.code:
            raise HostError(f"charmhelpers' {function} failed for {service}")

    def principal_paused(self, unit: str) -> bool:
        """Return whether the principal unit is paused, by the flag that a stock charm keeps for its `pause` action."""
        import sqlite3

        path = f"/var/lib/juju/agents/unit-{unit.replace('/', '-')}/charm/.unit-state.db"
        if not os.path.exists(path):
            return False
        try:
            with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=2)) as store:
                if not store.execute("SELECT 1 FROM sqlite_master WHERE name = 'kv'").fetchone():
                    return False
                return store.execute("SELECT data FROM kv WHERE key = 'unit-paused'").fetchone() == ("true",)
        except sqlite3.Error as error:
            raise HostError(f"cannot tell whether {unit} is paused: {error}") from error

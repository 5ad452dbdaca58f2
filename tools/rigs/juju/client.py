"""Two ways for jubilant to reach the stand-in: a function call, or a real `juju` program."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any, Callable, Iterator

import jubilant

from rigs.juju.as_processes.relay import Relay
from rigs.juju.cli import CommandLine


class Client(jubilant.Juju):
    """A jubilant client that also works with Juju 2.9."""

    def status(self) -> jubilant.Status:
        """Return the status. Juju 2.9 lists relations as bare names, so they are first converted for jubilant."""
        document = json.loads(self.cli("status", "--format", "json"))
        for app in document["applications"].values():
            for related in app.get("relations", {}).values():
                related[:] = [{"related-application": it} if isinstance(it, str) else it for it in related]
        return jubilant.Status._from_dict(document)


class Juju(Client):
    """A jubilant client that calls the stand-in directly, with no subprocess."""

    def __init__(self, command_line: CommandLine, settle: Callable[[], None] | None = None) -> None:
        super().__init__()
        self._settle = settle or command_line.back_end.settle
        self._command_line = command_line

    def _cli(self, *args: str, **_: Any) -> tuple[str, str]:
        code, stdout, stderr = self._command_line(args)
        if code:
            raise jubilant.CLIError(code, ["juju", *args], stdout, stderr)
        return stdout, stderr

    def wait(self, *args: Any, **kwargs: Any) -> jubilant.Status:
        """Run the hooks that are due, then wait as jubilant does. In process, hooks do not run by themselves."""
        self._settle()
        return super().wait(*args, **{"successes": 1, **kwargs})


@contextlib.contextmanager
def juju_program(command_line: CommandLine, directory: Path) -> Iterator[Path]:
    """Yield a `juju` executable in `directory`, for a shell or for `jubilant.Juju(cli_binary=...)`."""
    relay = Relay(directory, directory, lambda request: command_line(request.argv[1:], Path(request.cwd)))
    with contextlib.closing(relay):
        yield (directory / "relay").replace(directory / "juju")

import io
import json
import sys
from dataclasses import dataclass

import pytest

from nova_rpc_pin.cli.main import main


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, cause):
        """Exit code 2, and one line that names the cause."""
        return (self.code, self.out, self.err.count("\n")) == (2, "", 1) and cause in self.err


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*argv, stdin=""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return Done(main([str(word) for word in argv]), *capsys.readouterr())

    return run

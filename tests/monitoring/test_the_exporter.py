"""The real program, as a process that inherits its socket the way that systemd passes one."""

import http.client
import socket
import sys

import pytest

from nova_rpc_pin.juju.monitoring.programs import exporter
from rigs.monitors import programs

TEXT = 'nova_rpc_pin_problem_unit{unit="ü"} 1\n'.encode()


@pytest.fixture
def listening():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        yield bound


@pytest.fixture
def start(tmp_path, listening):
    served = tmp_path / "served"
    served.mkdir()
    for path in (served / "pin-0.prom", served / "orders.json", tmp_path / "outside.prom"):
        path.write_bytes(TEXT)
    argv = ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", sys.executable, "-IS", exporter.__file__, served]
    return lambda: programs.running(argv, stdin=listening)


def ask(listening, path):
    """As under systemd, the request waits on the socket before there is a program to answer it."""
    connection = http.client.HTTPConnection(*listening.getsockname(), timeout=120)
    connection.request("GET", path)
    return connection


def test_it_answers_with_the_file_and_ends_by_itself(start, listening):
    waiting = ask(listening, "/pin-0.prom")

    with start() as process:
        reply = waiting.getresponse()

        assert (reply.status, reply.read()) == (200, TEXT)
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert process.wait(120) == 0


def test_it_serves_nothing_but_metrics(start, listening):
    paths = ["/", "/orders.json", "/../outside.prom", "/%2e%2e/outside.prom", "/pin-1.prom", "/pin-0.prom/"]
    waiting = [ask(listening, path) for path in paths]

    with start():
        assert [each.getresponse().status for each in waiting] == [404] * len(paths)


def test_a_client_that_says_nothing_does_not_keep_the_next_from_its_answer(start, listening):
    with socket.create_connection(listening.getsockname()):
        waiting = ask(listening, "/pin-0.prom")

        with start():
            assert waiting.getresponse().read() == TEXT

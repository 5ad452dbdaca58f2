"""`programs/relay.py`, with a broker in memory and real processes for the conductor's workers."""

import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[2] / "lib/nova_rpc_pin/programs/relay.py"
# Once it is signalled, it takes a moment to finish its task.
WORKER = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("working", flush=True)
if signal.sigtimedwait([signal.SIGTERM], 5):
    time.sleep(0.3)
    print("finished", flush=True)
"""


class Broker:
    """A message is its name. Nothing reaches a queue until it is committed."""

    def __init__(self, consumers, messages):
        self.queues, self.kept, self._uncommitted = {}, [], []
        self._consumers, self._messages = consumers, messages

    def consume(self, _queue, receive):
        for message in self._messages:
            receive(message)

    def claim(self, queue):
        self._consumers[queue] = 0

    def consumers(self, queue):
        return self._consumers.get(queue)

    def keep_exchange(self, exchange):
        self.kept.append(exchange)

    def pass_on(self, message, queue):
        self._uncommitted.append((queue, message))

    def commit(self):
        for queue, message in self._uncommitted:
            self.queues.setdefault(queue, []).append(message)
        self._uncommitted.clear()

    def begins_a_task(self, message):
        return message == "build"

    def wait(self, seconds):
        time.sleep(seconds)


class Ready(Exception):
    """The relay has told systemd that the services may stop."""


def tell_systemd(_state):
    raise Ready


@pytest.fixture
def program():
    spec = importlib.util.spec_from_file_location("relay", PROGRAM)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(ALONE_SECONDS=0.1, QUIET_SECONDS=0.1, tell_systemd=tell_systemd)
    return module


def run_until_ready(program, broker, conductor=0, hook=None):
    topic = program.Topic(broker, "conductor", "here", ["peer", "other"])
    with pytest.raises(Ready):
        program.Relay(broker, [topic], hook or os.getpid()).run(conductor)


@pytest.mark.parametrize(
    "other",
    [{}, {"conductor.other": 0}, {"conductor.other": 2, "nova-rpc-pin.stopping.conductor.other": 0}],
    ids=["gone", "down", "stopping"],
)
def test_each_message_goes_once_to_a_host_that_will_serve_it(program, other):
    messages = ["build", *(f"save {number}" for number in range(20))]
    broker = Broker({"conductor.peer": 2, **other}, messages)

    run_until_ready(program, broker)

    assert broker.queues == {"conductor.peer": messages}


def test_a_lone_conductor_gets_what_its_tasks_may_need_and_no_new_task(program):
    broker = Broker({}, ["save", "build", "get"])

    run_until_ready(program, broker)

    assert broker.queues == {"conductor.here": ["save", "get"]}


@pytest.mark.parametrize("consumers, kept", [({}, ["conductor_fanout"]), ({"conductor.peer": 2}, [])])
def test_a_fanout_exchange_is_kept_if_its_last_listener_is_about_to_stop(program, consumers, kept):
    broker = Broker(consumers, [])

    run_until_ready(program, broker)

    assert broker.kept == kept


def test_it_serves_no_longer_than_its_hook_lives(program):
    hook = subprocess.Popen(["true"])
    hook.wait()
    broker = Broker({"conductor.peer": 2}, ["save"])

    run_until_ready(program, broker, hook=hook.pid)

    assert broker.queues == {}


def test_the_stop_waits_until_the_workers_have_finished_their_tasks(program):
    parent = ["sh", "-c", '"$0" -c "$1" & wait', sys.executable, WORKER]
    with subprocess.Popen(parent, stdout=subprocess.PIPE, bufsize=0) as conductor:
        assert conductor.stdout.readline() == b"working\n"

        run_until_ready(program, Broker({"conductor.peer": 2}, []), conductor.pid)

        os.set_blocking(conductor.stdout.fileno(), False)
        assert conductor.stdout.read() == b"finished\n"

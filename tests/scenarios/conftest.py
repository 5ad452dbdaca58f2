"""Each test here starts its own simulated cloud. In none of them may a hook crash."""

import contextlib
import dataclasses
import re

import pytest

from rigs.cloud import Layout
from rigs.operator import APP
from rigs.simulated import simulated_cloud
from rigs.simulated.witness import Witness

_LAYOUT = {field.name for field in dataclasses.fields(Layout)}
# The errors that tell of a fault in the cloud, or of a hook that the test has killed.
_NO_CRASH = re.compile(r"Halted: |(health check|turn) has failed: |migrations have stopped: |Killed\(\)$")


@pytest.fixture
def stock():
    """A cloud without the charm. It takes the fields of `Layout`, and the options of `simulated_cloud`."""
    started = []

    def start(**how):
        layout = Layout(**{"computes": 2, **{key: how.pop(key) for key in _LAYOUT & {*how}}})
        started.append(Witness(stack.enter_context(simulated_cloud(layout, **how))))
        return started[-1]

    with contextlib.ExitStack() as stack:
        yield start
    for operator in started:
        errors = [line for line in operator.logs().splitlines() if ": ERROR " in line]
        assert [line for line in errors if not _NO_CRASH.search(line)] == []


@pytest.fixture
def deployed(stock):
    """With the charm beside every principal. `options` are the charm's."""

    def start(options=None, **how):
        operator = stock(**how)
        with operator.cloud.model.forming(APP):
            operator.deploy(**options or {})
        operator.cloud.settle()
        return operator

    return start


@pytest.fixture
def upgraded(deployed):
    """Pinned, and then upgraded: everywhere, or `but` for one unit."""

    def start(but="", **how):
        operator = deployed(**how)
        operator.run("pin-rpc")
        operator.upgrade_all(but=but)
        return operator

    return start

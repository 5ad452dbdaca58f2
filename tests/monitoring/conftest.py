"""Each test here starts its own simulated cloud. In none of them may a hook crash, or monitoring fail unawares."""

import contextlib
import re

import pytest

from rigs.cloud import Layout
from rigs.monitors.operator import Watcher
from rigs.operator import APP, CONTROLLER
from rigs.simulated import simulated_cloud


@pytest.fixture
def stock():
    """A cloud without the charm. It takes the fields of `Layout`."""
    started = []

    def start(**layout):
        started.append(Watcher(stack.enter_context(simulated_cloud(Layout(**{"computes": 2, **layout})))))
        return started[-1]

    with contextlib.ExitStack() as stack:
        yield start
    for operator in started:
        assert re.findall(r": ERROR \S+ failed: (?!Killed).*", operator.logs()) == []
        assert ("Monitoring has failed" in operator.logs()) == operator.expects_monitoring_to_fail


@pytest.fixture
def deployed(stock):
    """With the charm, whose leader is beside the controller."""

    def start(**layout):
        operator = stock(**layout)
        operator.deploy(health_timeout=20)
        operator.lead_from(CONTROLLER)
        return operator

    return start


@pytest.fixture
def watched(deployed):
    """With a COS agent and nrpe beside every unit."""

    def start(**layout):
        operator = deployed(**layout)
        operator.watch()
        return operator

    return start


@pytest.fixture
def hub(stock):
    """The computes are in the member `pin-computes`. Nothing is watched yet."""

    def start(cross_model=False):
        operator = stock()
        operator.deploy("nova-cloud-controller", health_timeout=20)
        operator.deploy("nova-compute", app="pin-computes")
        operator.cloud.model.integrate("pin-computes:member", f"{APP}:coordinator", cross_model=cross_model)
        operator.cloud.settle()
        return operator

    return start

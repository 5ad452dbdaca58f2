"""The rig for a real Juju controller, as far as it goes without one.

jubilant runs the stand-in's `juju` program. The charms do nothing, but have the endpoints of the stock ones.
"""

import asyncio
import contextlib
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import ops
import pytest

from rigs.cloud import Layout, Service
from rigs.juju.charms import Charm
from rigs.juju.cli import CommandLine
from rigs.juju.client import juju_program
from rigs.juju.in_process import InProcess
from rigs.juju.model import Model
from rigs.principals.metadata import CONFIG
from rigs.real import real_cloud

LAYOUT = Layout("bobcat", "caracal", computes=2)
UNIT = "nova-cloud-controller/0"

DATABASE, IDENTITY = {"shared-db": "mysql-shared"}, {"identity-service": "keystone"}
QUEUE, IMAGES = {"amqp": "rabbitmq"}, {"image-service": "glance"}
COMPUTES, PLACEMENT = {"cloud-compute": "nova-compute"}, {"placement": "placement"}
ROUTERS, CELLS = {"db-router": "mysql-router"}, {"shared-db-cell": "mysql-shared", "amqp-cell": "rabbitmq"}
# What each charm provides, what it cannot work without, and what else it could be given.
ENDPOINTS = {
    "mysql-innodb-cluster": ({**ROUTERS, **DATABASE}, {}, {}),
    "mysql-router": (DATABASE, ROUTERS, {}),
    "rabbitmq-server": (QUEUE, {}, {}),
    "keystone": (IDENTITY, DATABASE, {}),
    "glance": (IMAGES, {**DATABASE, **IDENTITY}, QUEUE),
    "placement": (PLACEMENT, {**DATABASE, **IDENTITY}, {}),
    "nova-compute": (COMPUTES, {**QUEUE, **IMAGES}, {}),
    "nova-cloud-controller": (
        {},
        {**DATABASE, **IDENTITY, **QUEUE, **IMAGES, **COMPUTES, **PLACEMENT},
        CELLS,
    ),
}

# The probes run in a real shell, in which these functions stand for a controller's programs.
PROGRAMS = r"""
dpkg-query() { printf 28.3.1; }
sleep() { :; }
systemctl() {
    case "$1 ${!#}" in
    "show nova-conductor") printf 'LoadState=loaded\nActiveState=active\nInvocationID=c1\n' ;;
    "show apache2") printf 'LoadState=loaded\nActiveState=active\nInvocationID=a1\n' ;;
    "show nova-scheduler") printf 'LoadState=masked\nActiveState=inactive\nInvocationID=\n' ;;
    show*) printf 'LoadState=not-found\nActiveState=inactive\nInvocationID=\n' ;;
    "kill nova-conductor") signalled=yes ;;
    esac
}
journalctl() {
    [ "$signalled" ] && printf 'quota: \n  compute = 1\n\nupgrade_levels: \n  cert = None\n  compute = 6.2\n'
}
"""


class Idle(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        self.unit.status = ops.ActiveStatus()


def stock_charm(name):
    provided, needed, optional = ENDPOINTS[name]
    metadata = {
        "name": name,
        "provides": {end: {"interface": interface} for end, interface in provided.items()},
        "requires": {end: {"interface": interface} for end, interface in {**needed, **optional}.items()},
    }
    if name == "mysql-router":
        metadata["subordinate"] = True
        metadata["provides"]["shared-db"]["scope"] = "container"
    return Charm(Path(__file__).parent, metadata, {}, CONFIG["options"])


def shell(_, script):
    return subprocess.run(
        ["bash", "-c", PROGRAMS + script], capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """That of somebody who has Juju from its snap."""
    directory = tmp_path_factory.mktemp("home")
    (directory / "snap/juju/common").mkdir(parents=True)
    return directory


@pytest.fixture(scope="module")
def model(tmp_path_factory, home):
    model = Model("3.6")
    hooks = InProcess(model, lambda _: Idle, shell=shell)
    command_line = CommandLine(hooks, {name: stock_charm(name) for name in ENDPOINTS})

    def answer(args, cwd):
        hooks.settle()
        return command_line(args, cwd)

    with juju_program(
        answer, tmp_path_factory.mktemp("bin")
    ) as program, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(program.parent), prepend=os.pathsep)
        patch.setenv("HOME", str(home))
        patch.setattr(time, "sleep", lambda _: None)
        yield model


@pytest.fixture(scope="module")
def cloud(tmp_path_factory, model):
    left_over, packed = (tmp_path_factory.mktemp("charms") / "nova-rpc-pin.charm" for _ in range(2))
    left_over.write_text("left over")
    os.utime(left_over, (0, 0))
    packed.write_text("just packed")

    async def build_charm(_, return_all=False):
        return [left_over, packed] if return_all else left_over

    ops_test = SimpleNamespace(model_full_name=f"stand-in:{model.name}", build_charm=build_charm)
    with contextlib.closing(asyncio.new_event_loop()) as loop, real_cloud(ops_test, loop, LAYOUT) as deployed:
        yield deployed


def test_it_takes_ten_machines_and_gives_every_charm_what_it_needs(cloud):
    status = cloud.juju.status()

    assert len(status.machines) == 10
    assert {app.charm_name for app in status.apps.values()} == set(ENDPOINTS)
    for name, app in status.apps.items():
        assert set(ENDPOINTS[app.charm_name][1]) <= set(app.relations), name


def test_nova_starts_on_the_old_release_and_upgrades_only_by_action(cloud):
    for app in ("nova-cloud-controller", "nova-compute"):
        options = cloud.juju.config(app)

        assert (options["openstack-origin"], options["action-managed-upgrade"]) == (
            "cloud:jammy-bobcat",
            True,
        )


def test_the_charm_is_the_one_just_packed_and_lies_where_the_snap_can_read_it(cloud, home):
    assert cloud.charm().read_text() == "just packed"
    assert home / "snap/juju/common" in cloud.charm().parents


def test_a_file_is_read_whatever_its_name(cloud, tmp_path):
    file = tmp_path / "it's a $file"
    assert (cloud.read(UNIT, str(file)), cloud.modified(UNIT, str(file))) == (None, None)

    file.write_text("compute = 6.2\n")
    os.utime(file, (1000.5, 1000.5))

    assert (cloud.read(UNIT, str(file)), cloud.modified(UNIT, str(file))) == ("compute = 6.2\n", 1000.5)


def test_the_services_are_those_that_are_installed(cloud):
    assert cloud.services(UNIT) == {
        "nova-conductor": Service(active=True, masked=False, release="bobcat", run="c1"),
        "nova-scheduler": Service(active=False, masked=True, release=None, run=None),
        "apache2": Service(active=True, masked=False, release="bobcat", run="a1"),
    }


def test_each_running_daemon_is_asked_for_its_cap(cloud):
    assert cloud.loaded_caps(UNIT) == {"nova-conductor": "6.2"}


@pytest.mark.parametrize("name", ["nova", "power_off"])
def test_a_step_that_needs_what_this_cloud_lacks_is_skipped(cloud, name):
    with pytest.raises(pytest.skip.Exception, match=name):
        getattr(cloud, name)


def test_a_misspelt_step_is_not(cloud):
    with pytest.raises((AttributeError, pytest.skip.Exception)) as caught:
        cloud.power_of(UNIT)

    assert caught.type is AttributeError

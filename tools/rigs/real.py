"""The stock charms on a real Juju controller. pytest-operator builds our charm and owns the model.

This cloud has no Neutron and no power switch, so a story ends, skipped, at the first step that needs a guest or a
fault. The controller is the user's own, or the lab's.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, NoReturn

import jubilant
import pytest

from nova_rpc_pin.openstack.releases import BY_NAME, name_of
from nova_rpc_pin.openstack.table import UBUNTU
from rigs import judges
from rigs.cloud import Cloud, Layout, Service
from rigs.lab.cloud import LabCloud

_CHECKOUT = Path(__file__).parents[2]
_NEWEST_WITH_CHARMS = "caracal"
_SERVICES = ("nova-compute", "nova-conductor", "nova-scheduler", "apache2")
_WITH_DATABASE = ("keystone", "glance", "placement", "nova-cloud-controller")
_RELATIONS = (
    *((f"{app}:identity-service", "keystone") for app in _WITH_DATABASE[1:]),
    *((f"{app}:amqp", "rabbitmq-server") for app in ("nova-cloud-controller", "nova-compute")),
    *((f"{app}:image-service", "glance") for app in ("nova-cloud-controller", "nova-compute")),
    ("nova-cloud-controller:placement", "placement"),
    ("nova-cloud-controller:cloud-compute", "nova-compute"),
)


def skip_unless_deployable(layout: Layout) -> None:
    if BY_NAME[layout.target] > BY_NAME[_NEWEST_WITH_CHARMS]:
        pytest.skip(f"the stock charms have no stable channel after {_NEWEST_WITH_CHARMS}")
    if layout.examples or layout.cell2_computes or layout.ironic_conductors:
        pytest.skip("only one cell of the stock Nova charms is deployed on a real controller")


@contextlib.contextmanager
def real_cloud(ops_test: Any, loop: asyncio.AbstractEventLoop, layout: Layout) -> Iterator[RealCloud]:
    juju = jubilant.Juju(model=ops_test.model_full_name, wait_timeout=3600)
    if juju.status().model.version[0] != layout.juju[0]:
        pytest.skip(f"this story is for Juju {layout.juju}")
    # pytest-operator returns every packed charm that it finds in the checkout, whatever it was packed for.
    found = loop.run_until_complete(ops_test.build_charm(_CHECKOUT, return_all=True))
    with _where_juju_can_read(max(found, key=lambda file: file.stat().st_mtime)) as charm:
        cloud = RealCloud(layout, juju, charm)
        cloud.deploy()
        yield cloud


@contextlib.contextmanager
def _where_juju_can_read(charm: Path) -> Iterator[Path]:
    """Juju's snap has a /tmp of its own, so it cannot see what pytest-operator has built."""
    snaps_own = Path.home() / "snap/juju/common"
    with tempfile.TemporaryDirectory(dir=snaps_own if snaps_own.is_dir() else None) as directory:
        yield Path(shutil.copy(charm, directory))


class RealCloud:
    """A `rigs.cloud.Cloud`, as far as `juju exec` reaches."""

    calm_seconds = 30  # A stock charm may wait that long for a neighbour, with its own agent idle.

    def __init__(self, layout: Layout, juju: jubilant.Juju, charm: Path) -> None:
        self.layout, self.juju, self._charm = layout, juju, charm
        self._series = BY_NAME[layout.release].ubuntu[-1]

    def __getattr__(self, name: str) -> NoReturn:
        if name not in {*vars(Cloud), *Cloud.__annotations__} or name.startswith("_"):
            raise AttributeError(name)
        pytest.skip(f"a real controller's cloud has no `{name}`")

    def deploy(self) -> None:
        layout, juju, base = self.layout, self.juju, f"ubuntu@{UBUNTU[self._series]}"
        config = {"openstack-origin": self.origin(layout.release), "action-managed-upgrade": True}
        stock = functools.partial(juju.deploy, channel=self.channel(layout.release), base=base, config=config)
        juju.deploy("mysql-innodb-cluster", channel="8.0/stable", num_units=3)
        juju.deploy("rabbitmq-server", channel="3.9/stable")
        stock("nova-compute", num_units=layout.computes)
        for app in _WITH_DATABASE:
            stock(app, num_units=layout.controllers if app == "nova-cloud-controller" else 1)
            juju.deploy("mysql-router", f"{app}-router", channel="8.0/stable", base=base)
            juju.integrate(f"{app}:shared-db", f"{app}-router")
            juju.integrate(f"{app}-router:db-router", "mysql-innodb-cluster")
        for one, other in _RELATIONS:
            juju.integrate(one, other)
        # The agents may all be idle while a stock charm still waits for its database.
        juju.wait(jubilant.all_active, error=jubilant.any_error)
        self.settle()

    def charm(self) -> Path:
        return self._charm

    def origin(self, release: str) -> str:
        return f"cloud:{self._series}-{release}"

    def channel(self, release: str) -> str:
        return judges.channel(release)

    def settle(self, meanwhile: Callable[[], object] = str) -> None:
        def quiet(status: jubilant.Status) -> bool:
            meanwhile()
            ours = status.apps.get("nova-rpc-pin")
            return jubilant.all_agents_idle(status) and not (ours and ours.is_maintenance)

        self.juju.wait(quiet, error=jubilant.any_error, successes=self.calm_seconds)

    def _shell(self, unit: str, script: str) -> str:
        return self.juju.exec(script, unit=unit, wait=300).stdout

    def read(self, unit: str, path: str) -> str | None:
        return self._shell(unit, f"cat {shlex.quote(path)}") if self.modified(unit, path) else None

    def modified(self, unit: str, path: str) -> float | None:
        return float(self._shell(unit, f"stat --format=%.9Y {shlex.quote(path)} || echo 0")) or None

    def services(self, unit: str) -> dict[str, Service]:
        """The release is that of the installed code: the stock charms restart all that they upgrade."""
        package = self._shell(unit, "dpkg-query --show --showformat='${source:Upstream-Version}' nova-common")
        found = {}
        for name in _SERVICES:
            lines = self._shell(unit, f"systemctl show --property=LoadState,ActiveState,InvocationID {name}")
            facts = dict(line.split("=", 1) for line in lines.split())
            if facts["LoadState"] != "not-found":
                active = facts["ActiveState"] == "active"
                release = name_of(int(package.partition(".")[0])) if active else None
                found[name] = Service(
                    active, facts["LoadState"] == "masked", release, facts["InvocationID"] or None
                )
        return found

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        """Of the daemons, which write their configuration to the journal on SIGUSR2."""
        caps = {}
        for name, service in self.services(unit).items():
            if service.active and name != "apache2":
                dump = self._shell(
                    unit,
                    f"since=@$(date +%s); systemctl kill --kill-who=main --signal=USR2 {name}; sleep 10; "
                    f"journalctl --unit={name} --since=$since --output=cat | grep -A9 '^upgrade_levels:'",
                )
                value = re.search(r"compute = (.*)", dump)[1]
                caps[name] = None if value == "None" else value
        return caps


class OnTheLab(RealCloud):
    """The same, in a model that the lab has deployed, since its Charmhub has no database or Keystone to offer."""

    calm_seconds = 4

    def __init__(self, lab: LabCloud, ops_test: Any) -> None:
        super().__init__(
            lab.layout, jubilant.Juju(model=ops_test.model_full_name, wait_timeout=3600), lab.charm()
        )
        assert set(ops_test.model.applications) == set(lab.juju.status().apps), (
            "pytest-operator has another model"
        )
        # The lab's services dump their configuration to files, not the journal.
        self.loaded_caps = lab.loaded_caps


@contextlib.contextmanager
def as_a_user_of(lab: LabCloud) -> Iterator[None]:
    """Within the block `juju` and python-libjuju find the lab's controller, and no other network."""
    lab.charm()  # Packing may have to fetch the charm's requirements.
    controller = lab.agents.controller
    # pytest-operator starts only if it finds charmcraft, though the lab packs the charm for it.
    charmcraft = lab.deployment.image.mounts["/opt/lab/charmcraft"] / "bin/charmcraft"
    controller.program.with_name("charmcraft").symlink_to(charmcraft)
    with pytest.MonkeyPatch.context() as patch, lab.deployment.box.in_the_network():
        patch.setenv("JUJU_DATA", str(controller.data))
        patch.setenv("PATH", str(controller.program.parent), prepend=os.pathsep)
        yield

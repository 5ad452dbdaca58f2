"""The lab's real controller as pytest-operator sees it, through `juju` alone.

This cloud cannot power machines off or boot guests, so a test is skipped at the first step that needs either.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from pathlib import Path
from typing import Any, Callable, Iterator, NoReturn

import jubilant
import pytest

from nova_rpc_pin.openstack.releases import BY_NAME, name_of
from rigs import judges
from rigs.cloud import Cloud, Layout, Service
from rigs.lab.cloud import LabCloud

_NEWEST_WITH_CHARMS = "caracal"
_CALM_SECONDS = 4
_SERVICES = ("nova-compute", "nova-conductor", "nova-scheduler", "apache2")


def skip_unless_deployable(layout: Layout) -> None:
    if BY_NAME[layout.target] > BY_NAME[_NEWEST_WITH_CHARMS]:
        pytest.skip(f"the stock charms have no stable channel after {_NEWEST_WITH_CHARMS}")
    if layout.examples or layout.cell2_computes or layout.ironic_conductors:
        pytest.skip("only one cell of the stock Nova charms is deployed on a real controller")


class RealCloud:
    """The part of `rigs.cloud.Cloud` that `juju` and `juju exec` can provide."""

    def __init__(self, lab: LabCloud, ops_test: Any) -> None:
        self.layout, self._charm = lab.layout, lab.charm()
        self.juju = jubilant.Juju(model=ops_test.model_full_name, wait_timeout=3600)
        self._series = BY_NAME[lab.layout.release].ubuntu[-1]
        assert set(ops_test.model.applications) == set(lab.juju.status().apps), (
            "pytest-operator has another model"
        )
        # The lab's services dump their configuration to files, which the lab reads.
        self.loaded_caps = lab.loaded_caps

    def __getattr__(self, name: str) -> NoReturn:
        if name not in {*vars(Cloud), *Cloud.__annotations__} or name.startswith("_"):
            raise AttributeError(name)
        pytest.skip(f"a real controller's cloud has no `{name}`")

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

        self.juju.wait(quiet, error=jubilant.any_error, successes=_CALM_SECONDS)

    def _shell(self, unit: str, script: str) -> str:
        return self.juju.exec(script, unit=unit, wait=300).stdout

    def read(self, unit: str, path: str) -> str | None:
        return self._shell(unit, f"cat {shlex.quote(path)}") if self.modified(unit, path) else None

    def modified(self, unit: str, path: str) -> float | None:
        return float(self._shell(unit, f"stat --format=%.9Y {shlex.quote(path)} || echo 0")) or None

    def services(self, unit: str) -> dict[str, Service]:
        """Return the unit's services.

        The release given is the installed one, because the stock charms restart every service that they upgrade.
        """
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


@contextlib.contextmanager
def as_a_user_of(lab: LabCloud) -> Iterator[None]:
    """Point `juju` and python-libjuju at the lab's controller, and confine them to its network, within the block."""
    lab.charm()  # Pack first, because packing may have to download the charm's requirements.
    controller = lab.agents.controller
    # pytest-operator starts only if it finds charmcraft, though the lab packs the charm for it.
    charmcraft = lab.deployment.image.mounts["/opt/lab/charmcraft"] / "bin/charmcraft"
    controller.program.with_name("charmcraft").symlink_to(charmcraft)
    with pytest.MonkeyPatch.context() as patch, lab.deployment.box.in_the_network():
        patch.setenv("JUJU_DATA", str(controller.data))
        patch.setenv("PATH", str(controller.program.parent), prepend=os.pathsep)
        yield

"""Calls charmhelpers' own code where the stock charms call it. This is for the lab's machines only.

Importing charmhelpers' OpenStack module is slow, and runs `apt-get install` for any missing dependency. So each
function imports what it needs, and none of them may be called outside a lab machine.
"""

from __future__ import annotations

from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Callable

import ops

from .charms import POLICY, POLICY_SCRIPT

# charmhelpers 1.2.1 tells Nova's release by its package only up to Victoria, and has no name after Yoga.
_WALLABY = 23
_FROM_WALLABY_ON = (
    *("wallaby", "xena", "yoga", "zed", "antelope", "bobcat"),
    *("caracal", "dalmatian", "epoxy", "flamingo", "gazpacho", "hibiscus"),
)
_IRONIC = {"21.1": "zed", "21.4": "antelope"}
_POLICY = Path(POLICY)
_DPKG_OPTIONS = [f"--option=Dpkg::Options::=--force-{choice}" for choice in ("confnew", "confdef")]


class Charmhelpers:
    """The implementation of `charms.Library` on a lab machine."""

    def unit_paused(self) -> bool:
        """Read the pause flag without importing the slow OpenStack module, since every hook calls this."""
        from charmhelpers.core import unitdata

        return bool(unitdata.kv().get("unit-paused"))

    def pause_unit(self, services: list[str]) -> None:
        _openstack().pause_unit(_assessment(services), services)

    def resume_unit(self, services: list[str]) -> None:
        _openstack().resume_unit(_assessment(services), services)

    def stop(self, services: list[str]) -> None:
        from charmhelpers.core.host import service_stop

        for service in services:
            service_stop(service)

    def start(self, services: list[str]) -> None:
        from charmhelpers.core.host import service_start

        for service in services:
            service_start(service)

    def reload(self, service: str) -> None:
        from charmhelpers.core.host import service_reload

        service_reload(service, restart_on_failure=True)

    def restart(self, services: list[str]) -> None:
        from charmhelpers.core.host import service_restart

        for service in services:
            service_restart(service)

    def resume(self, services: list[str]) -> None:
        from charmhelpers.core.host import service_resume

        for service in services:
            service_resume(service)

    def install(self, packages: list[str]) -> None:
        from charmhelpers import fetch

        fetch.apt_update(fatal=True)
        fetch.apt_install(packages, fatal=True)

    def dist_upgrade(self) -> None:
        from charmhelpers import fetch

        fetch.apt_update(fatal=True)
        fetch.apt_upgrade(_DPKG_OPTIONS, fatal=True, dist=True)

    def forbid_starts(self) -> None:
        _POLICY.write_text(POLICY_SCRIPT)
        _POLICY.chmod(0o755)

    def allow_starts(self) -> None:
        _POLICY.unlink()

    def upgrade_available(self, package: str) -> bool:
        return _knowing_releases_of(package).openstack_upgrade_available(package)

    def upgrade_action(self, package: str, upgrade: Callable[[], None], _: ops.ActionEvent) -> None:
        _knowing_releases_of(package).do_action_openstack_upgrade(package, lambda configs: upgrade(), None)


def _openstack() -> ModuleType:
    from charmhelpers.contrib.openstack import utils

    return utils


def _assessment(services: list[str]) -> Callable[[], str | None]:
    """Return the status check that fails a pause if a service still runs, and a resume if a service is stopped."""
    no_relations = SimpleNamespace(complete_contexts=list)
    return _openstack().make_assess_status_func(no_relations, {}, services=services)


def _knowing_releases_of(package: str) -> ModuleType:
    """Return charmhelpers' OpenStack module, with the later releases added to its tables."""
    openstack = _openstack()
    for major, name in enumerate(_FROM_WALLABY_ON, _WALLABY):
        years, half = divmod(major - _WALLABY, 2)
        openstack.OPENSTACK_CODENAMES[f"{2021 + years}.{half + 1}"] = name
        openstack.PACKAGE_CODENAMES["nova-common"][str(major)] = name
    if package == "ironic-common":
        # The table is keyed by major version, which Ironic's releases share. So it gets only the installed release.
        major, minor, *_ = openstack.get_upstream_version(package).split(".")
        openstack.PACKAGE_CODENAMES[package] = {major: _IRONIC[f"{major}.{minor}"]}
    return openstack

"""Deploys the real nova-cloud-controller and nova-compute charms, unmodified.

One small charm, `lab-services`, stands in for every charm that they depend on. It answers their relations with the
addresses of the lab's own servers. Only memcached runs on its machine.
"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from rigs.judges import Judges
from rigs.principals.metadata import pack_charm

from .. import settings, site
from ..building.releases import UBUNTU_VERSIONS
from ..site import CONTROLLER
from ..system.machine import Machine
from ..system.network import GATEWAY
from .principals import TELEMETRY, Principals

COMPUTE, SERVICES = "nova-compute", "lab-services"
CHARMS = [CONTROLLER, COMPUTE]
# The charms install these for libvirt, Ceph and Ubuntu's archive. The fake hypervisor needs none of them.
UNUSED_PACKAGES = (
    *(
        "ubuntu-cloud-keyring",
        "apparmor-utils",
        "genisoimage",
        "librbd1",
        "xfsprogs",
        "nfs-common",
        "open-iscsi",
    ),
    *("lsscsi", "numactl", "ovmf", "nova-compute-kvm"),
    *("python3-memcache", "python3-mysqldb", "python3-rados", "python3-rbd"),
)
IDLE_SERVICES = ("libvirtd", "qemu-kvm", "iscsid")
IDLE_SERVICE = "[Service]\nExecStart=/bin/sleep infinity\n\n[Install]\nWantedBy=multi-user.target\n"
IDLE_PROGRAMS = ("virsh", "aa-disable", "apparmor_parser")
FOLDERS = ("/etc/libvirt", "/etc/init", "/etc/apparmor.d/disable", "/etc/dbus-1/system.d")

DATABASES = ("nova", "novaapi", "novacell0")
KEYSTONE = {
    **{
        f"{side}_{key}": value
        for side in ("service", "auth", "internal")
        for key, value in site.KEYSTONE.items()
    },
    "api_version": 3,
    "admin_role": "admin",
    "service_type": "compute",
    "service_username": "nova",
    "service_password": "nova",
    "service_user_id": 2,
    "service_tenant": "services",
    "service_tenant_id": 1,
    "service_domain": "default",
    "service_domain_id": "default",
}
CEILOMETER = {
    **{
        key: value
        for key, value in KEYSTONE.items()
        if key.endswith(("_host", "_port", "_protocol", "_version"))
    },
    **dict.fromkeys(("debug", "verbose"), False),
    **dict.fromkeys(("rabbitmq_user", "rabbitmq_password", "admin_user", "admin_password"), "nova"),
    "rabbitmq_host": GATEWAY,
    "rabbitmq_virtual_host": "cell1",
    "admin_tenant_name": "services",
    "admin_domain_name": "default",
    "metering_secret": "none",
    "signing_dir": "/var/cache/ceilometer",
    "polling_batch_size": 50,
}
# This maps each endpoint of `lab-services` to its interface, and to what the real charm would put in its databag.
ANSWERS: dict[str, tuple[str, dict[str, object]]] = {
    "shared-db": (
        "mysql-shared",
        {"db_host": GATEWAY, "db_port": 3306, **{f"{name}_password": "nova" for name in DATABASES}},
    ),
    # The charms would look for an unclustered broker at `private-address`, which Juju resets whenever an agent
    # restarts.
    "amqp": ("rabbitmq", {"clustered": "true", "vip": GATEWAY, "password": "nova"}),
    "identity-service": ("keystone", KEYSTONE),
    "image-service": ("glance", {"glance-api-server": f"{site.NEIGHBOURS}/image"}),
    "neutron-api": (
        "neutron-api",
        {
            "neutron-url": f"{site.NEIGHBOURS}/network",
            "neutron-plugin": "ovs",
            "neutron-security-groups": "yes",
        },
    ),
    "memcache": ("memcache", {"port": 11211}),
    "placement": ("placement", {"placement_enabled": "true"}),
    "ceilometer-service": ("ceilometer", CEILOMETER),
}
ENDPOINTS = {
    CONTROLLER: [name for name in ANSWERS if name != "ceilometer-service"],
    COMPUTE: ["amqp", "image-service"],
    TELEMETRY: ["amqp", "ceilometer-service"],
}


class StockCharms(Principals):
    def __init__(self, judges: Judges, scratch: Path, *others: Any) -> None:
        super().__init__(*others)
        self._judges, self._scratch = judges, scratch

    def charm(self, name: str, release: str) -> Path:
        self._judges.require_charms([name], [release])
        return self._judges.charms[name, release]

    def prepare(self, machine: Machine, app: str) -> None:
        if app == SERVICES:
            # With no `-l`, it listens on every address.
            machine.write("/etc/memcached.conf", "-u memcache\n")
            machine.power_on()
            machine.run(["systemctl", "enable", "--now", "memcached"])
        if app not in CHARMS:
            super().prepare(machine, app)
            return
        site.prepare(machine, app, self.image)
        machine.pretend_installed(UNUSED_PACKAGES)
        machine.write("/etc/nova/nova.conf.d/00-lab.conf", settings.as_conf(self.layout.settings))
        if app == COMPUTE:
            _give_a_hypervisor_in_name(machine)

    def deploy(self) -> None:
        self.infrastructure.wait()
        # The controller's charm maps the cells itself, with the addresses that its relations give it.
        self.infrastructure.databases["cell1"].execute("delete from nova_api.cell_mappings")
        self.deploy_units(self._services_charm(), SERVICES, 1)
        options = {"rabbit-vhost": "cell1"}
        of_controllers = {"network-manager": "Neutron", **settings.worker_options(self.layout.settings)}
        self.deploy_principal(CONTROLLER, CONTROLLER, self.layout.controllers, {**options, **of_controllers})
        self._rest_on_the_lab(CONTROLLER)
        if self.layout.computes:
            self.deploy_principal(COMPUTE, COMPUTE, self.layout.computes, options)
            self._rest_on_the_lab(COMPUTE)
            self.integrate(f"{COMPUTE}:cloud-compute", f"{CONTROLLER}:cloud-compute")
        self.agents.settle()

    def add_telemetry(self) -> None:
        super().add_telemetry()
        self._rest_on_the_lab(TELEMETRY)

    def _rest_on_the_lab(self, app: str) -> None:
        """Relate the application to `lab-services` on every endpoint that it needs."""
        for endpoint in ENDPOINTS[app]:
            self.integrate(f"{app}:{endpoint}", f"{SERVICES}:{endpoint}")

    def _services_charm(self) -> Path:
        cases = "".join(
            f"{endpoint}) relation-set {shlex.join(f'{key}={value}' for key, value in answer.items())} ;;\n"
            for endpoint, (_, answer) in ANSWERS.items()
        )
        allowed = " ".join(f'{name}_allowed_units="$(relation-list | xargs)"' for name in DATABASES)
        script = (
            "status-set active\n"
            'case "$JUJU_DISPATCH_PATH" in *-relation-joined) ;; *) exit ;; esac\n'
            f'case "$JUJU_RELATION" in\n{cases}esac\n'
            f'[ "$JUJU_RELATION" != shared-db ] || relation-set {allowed}\n'
        )
        provides = {endpoint: {"interface": interface} for endpoint, (interface, _) in ANSWERS.items()}
        documents = {"metadata": {"name": SERVICES, "provides": provides}}
        return pack_charm(
            self._scratch / f"{SERVICES}.charm", UBUNTU_VERSIONS[self.series], documents, script
        )


def _give_a_hypervisor_in_name(machine: Machine) -> None:
    """Add stubs for the parts of libvirt that the compute charm looks for, and give Nova the fake driver."""
    machine.write(
        "/etc/systemd/system/nova-compute.service.d/lab-driver.conf",
        "[Service]\nEnvironment=OS_DEFAULT__COMPUTE_DRIVER=lab.Driver\n",
    )
    for service in IDLE_SERVICES:
        machine.write(f"/lib/systemd/system/{service}.service", IDLE_SERVICE)
    for program in IDLE_PROGRAMS:
        machine.write_program(f"/usr/bin/{program}", "#!/bin/sh\n")
    for folder in FOLDERS:
        machine.path(folder).mkdir(parents=True, exist_ok=True)
    machine.power_on()
    machine.run(["groupadd", "--force", "--system", "kvm"])
    machine.run(["systemctl", "enable", "--now", *IDLE_SERVICES])

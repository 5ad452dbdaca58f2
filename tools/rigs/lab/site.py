"""The settings that a real cloud's charms would get from their relations, and put on their machines."""

from __future__ import annotations

from rigs.cloud import Layout, Settings

from . import settings
from .building.archive import ARCHIVE_URL
from .building.environments import DRIVER, FILES
from .building.image import MOD_WSGI, Image
from .building.releases import NOVA
from .system.machine import Machine
from .system.network import DOMAIN, GATEWAY

CONTROLLER = "nova-cloud-controller"
KEYSTONE = {"protocol": "http", "host": GATEWAY, "port": 5000}
# This server stands in for Keystone, Glance, Neutron and Cinder. Keystone is at its root.
NEIGHBOURS = f"http://{GATEWAY}:5000"
IRONIC_ADDRESS = "10.99.3.1"  # The address of the only ironic-api unit.
PUBLIC_PORT, API_PORT, METADATA_PORT, IRONIC_PORT = 8774, 8764, 8765, 6385
DATABASE_PORTS = {"cell1": 3306, "cell2": 3307}
# This maps each WSGI process group to its apache2 site file. The names are the stock charm's.
SITES = {"nova-api-os-compute": "wsgi-api-os-compute.conf", "nova_meta": "wsgi-openstack-metadata.conf"}
CREDENTIALS = f"""\
auth_type = password
auth_url = {NEIGHBOURS}/v3
username = nova
password = nova
user_domain_id = default
project_name = admin
project_domain_id = default
"""
HAPROXY_DROP_IN = """\
[Service]
# A container may open only 1,024 files.
Environment="EXTRAOPTS=-n 200"
# Requests that are under way may finish, as if hacluster had moved the virtual address a little earlier.
KillSignal=SIGUSR1
"""


def controller_address(number: int) -> str:
    return f"10.99.1.{number + 1}"


def compute_api(layout: Layout) -> tuple[str, int]:
    """Return the address and port of Nova's API: the virtual address, or the haproxy of the only controller."""
    return GATEWAY if layout.controllers > 1 else controller_address(0), PUBLIC_PORT


def database(name: str, cell: str = "cell1") -> str:
    return f"mysql+pymysql://root@{GATEWAY}:{DATABASE_PORTS[cell]}/{name}"


def transport(cell: str = "cell1") -> str:
    """Return a cell's transport URL.

    As under the stock charms, the first cell shares its message queue and conductors with the top level.
    """
    return f"rabbit://nova:nova@{GATEWAY}:5672/{cell}"


def cell_of(app: str) -> str:
    return "cell2" if app.endswith("-cell2") else "cell1"


def reports(project: str) -> str:
    return f"/var/lib/{project}/reports"


def nova_conf(app: str, address: str, layout: Layout) -> str:
    workers = settings.workers(layout.settings)
    everywhere = f"""\
[DEFAULT]
my_ip = {address}
state_path = /var/lib/nova
log_dir = /var/log/nova
transport_url = {transport(cell_of(app))}
osapi_compute_listen = {address}
osapi_compute_listen_port = {API_PORT}
osapi_compute_workers = {workers}

[oslo_concurrency]
lock_path = /var/lib/nova

[vnc]
enabled = false

# Before Queens, Nova does not find these as the catalog has them.
[glance]
api_servers = {NEIGHBOURS}/image

[cinder]
catalog_info = volumev3:volumev3:publicURL

[ironic]
endpoint_override = http://{IRONIC_ADDRESS}:{IRONIC_PORT}
{CREDENTIALS}
[placement]
# Pike will not start without it.
os_region_name = RegionOne
{CREDENTIALS}
[neutron]
url = {NEIGHBOURS}/network
{CREDENTIALS}
[service_user]
send_service_user_token = true
{CREDENTIALS}"""
    conductors = f"""
[database]
connection = {database("nova", cell_of(app))}

[conductor]
workers = {workers}
"""
    top_level = f"""
[api_database]
connection = {database("nova_api")}

[scheduler]
workers = {workers}

[keystone_authtoken]
www_authenticate_uri = {NEIGHBOURS}
service_token_roles_required = true
{CREDENTIALS}"""
    parts = [everywhere]
    if app == CONTROLLER or app.startswith("nova-cell-controller"):
        parts.append(conductors)
    if app == CONTROLLER:
        parts.append(top_level)
    parts.append(settings.as_conf(layout.settings))
    if app.endswith("-ironic"):
        parts.append("\n[DEFAULT]\ncompute_driver = ironic.IronicDriver\n")  # The last value wins.
    return "".join(parts)


def ironic_conf(address: str) -> str:
    fakes = ("boot", "deploy", "management", "power")
    interfaces = "".join(f"enabled_{name}_interfaces = fake\n" for name in fakes)
    interfaces += "".join(
        f"enabled_{name}_interfaces = no-{name}\n" for name in ("bios", "inspect", "raid", "vendor")
    )
    return f"""\
[DEFAULT]
my_ip = {address}
state_path = /var/lib/ironic
log_dir = /var/log/ironic
transport_url = {transport()}
rpc_response_timeout = 20
auth_strategy = noauth
enabled_hardware_types = fake-hardware
enabled_network_interfaces = noop
{interfaces}
[api]
host_ip = {IRONIC_ADDRESS}
api_workers = 1

[conductor]
automated_clean = false

[database]
connection = {database("ironic")}

[dhcp]
dhcp_provider = none

[oslo_reports]
log_dir = {reports("ironic")}
"""


def prepare(machine: Machine, app: str, image: Image) -> None:
    """Give a new machine what it needs for this application, under a stock charm or its stand-in."""
    machine.write(DRIVER, (FILES / "driver.py").read_text())
    if app != CONTROLLER:
        return
    machine.write("/etc/systemd/system/haproxy.service.d/lab.conf", HAPROXY_DROP_IN)
    if python := image.wsgi_python:
        machine.write(
            "/etc/apache2/mods-available/wsgi.load",
            f"LoadFile {python.parents[1]}/lib/lib{python.name}.so\n"
            f"LoadModule wsgi_module {MOD_WSGI}/mod_wsgi.so\nWSGIPythonHome {python.parents[1]}\n",
        )


def configure(machine: Machine, app: str, layout: Layout) -> None:
    """Give a stand-in's machine the settings that a stock charm would get from its relations."""
    address = machine.address
    machine.write("/etc/site/archive", f"{ARCHIVE_URL}\n")
    machine.write("/etc/site/domain", f"{DOMAIN}\n")
    if app.startswith("ironic-"):
        machine.write("/etc/site/ironic.conf", ironic_conf(address))
    elif app == "nova-example":
        machine.write("/etc/nova/nova.conf.d/00-site.conf", nova_conf(app, address, layout))
    else:
        machine.write("/etc/site/nova.conf", nova_conf(app, address, layout))
    if app == CONTROLLER and NOVA[layout.release].under_apache:
        _serve(machine, "nova-api-os-compute", f"{address}:{API_PORT}", "nova-api-wsgi", layout.settings)
        _serve(machine, "nova_meta", f"{address}:{METADATA_PORT}", "nova-metadata-wsgi", layout.settings)


def _serve(machine: Machine, name: str, listen: str, script: str, chosen: Settings) -> None:
    processes = settings.workers(chosen)
    machine.write(
        f"/etc/apache2/sites-enabled/{SITES[name]}",
        f"""\
# Configuration file maintained by Juju. Local changes may be overwritten.
Listen {listen}

<VirtualHost {listen}>
    ServerName {machine.name}
    WSGIDaemonProcess {name} processes={processes} threads=1 user=nova group=nova display-name=%{{GROUP}}
    WSGIProcessGroup {name}
    WSGIScriptAlias / /usr/bin/{script}
    WSGIApplicationGroup %{{GLOBAL}}
    WSGIPassAuthorization On
    ErrorLog /var/log/apache2/{name}_error.log
    <Directory /usr/bin>
        Require all granted
    </Directory>
</VirtualHost>
""",
    )

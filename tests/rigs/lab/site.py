"""The settings that a real cloud's charms would get from their relations, and put on their machines."""

from __future__ import annotations

from .archive import ARCHIVE_URL
from .machine import Machine

PUBLIC_PORT, API_PORT, METADATA_PORT = 8774, 8764, 8765
REPORTS = "/var/lib/nova/reports"
TRANSPORT = "rabbit://guest:guest@127.0.0.1:5672/"
CREDENTIALS = """\
auth_type = password
auth_url = http://127.0.0.1:5000/identity/v3
username = nova
password = nova
user_domain_id = default
project_name = admin
project_domain_id = default
"""


def database(name: str) -> str:
    return f"mysql+pymysql://root@127.0.0.1/{name}"


def nova_conf(address: str, *, controller: bool) -> str:
    everywhere = f"""\
[DEFAULT]
my_ip = {address}
state_path = /var/lib/nova
log_dir = /var/log/nova
transport_url = {TRANSPORT}
report_interval = 2
service_down_time = 30
rpc_response_timeout = 20
vif_plugging_timeout = 0
# From Gazpacho on, every service otherwise sleeps for 160 s when it is stopped.
manager_shutdown_timeout = 0

[oslo_concurrency]
lock_path = /var/lib/nova

[oslo_messaging_rabbit]
# Under mod_wsgi, eventlet sends none between requests.
heartbeat_timeout_threshold = 0

[oslo_reports]
log_dir = {REPORTS}

[vnc]
enabled = false

[placement]
{CREDENTIALS}
[neutron]
{CREDENTIALS}
[service_user]
send_service_user_token = true
{CREDENTIALS}"""
    controllers_only = f"""
[api_database]
connection = {database("nova_api")}

[database]
connection = {database("nova")}

[conductor]
workers = 1

[scheduler]
workers = 1

[quota]
instances = -1
cores = -1
ram = -1

[keystone_authtoken]
www_authenticate_uri = http://127.0.0.1:5000/identity
service_token_roles_required = true
{CREDENTIALS}"""
    return everywhere + controllers_only if controller else everywhere


def prepare(machine: Machine, app: str, address: str) -> None:
    """Make a new machine ready for a unit of this application."""
    controller = app == "nova-cloud-controller"
    conf = nova_conf(address, controller=controller)
    machine.write(
        "/etc/nova/nova.conf.d/00-site.conf" if app == "nova-example" else "/etc/site/nova.conf", conf
    )
    machine.write("/etc/site/archive", f"{ARCHIVE_URL}\n")
    if controller:
        _serve(machine, "api-os-compute", f"{address}:{API_PORT}", "nova-api-wsgi")
        _serve(machine, "api-metadata", f"{address}:{METADATA_PORT}", "nova-metadata-wsgi")


def _serve(machine: Machine, name: str, listen: str, script: str) -> None:
    machine.write(
        f"/etc/apache2/sites-enabled/wsgi-{name}.conf",
        f"""\
# Configuration file maintained by Juju. Local changes may be overwritten.
Listen {listen}

<VirtualHost {listen}>
    ServerName {machine.name}
    WSGIDaemonProcess nova-{name} processes=1 threads=1 user=nova group=nova display-name=%{{GROUP}}
    WSGIProcessGroup nova-{name}
    WSGIScriptAlias / /usr/bin/{script}
    WSGIApplicationGroup %{{GLOBAL}}
    WSGIPassAuthorization On
    WSGIScriptReloading Off
    ErrorLog /var/log/apache2/nova-{name}_error.log
    <Directory /usr/bin>
        Require all granted
    </Directory>
</VirtualHost>
""",
    )

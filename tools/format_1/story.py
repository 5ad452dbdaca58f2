"""The simulated cloud whose files and databags, at three moments of an upgrade, are in `cloud/`."""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER

LAYOUT = Layout(computes=2, ironic_conductors=1)
MEMBER = "pin-computes"
PAUSED, IN_PLACE, CONDUCTOR, API = "nova-compute/0", "nova-compute/1", "ironic-conductor/0", "ironic-api/0"
UNITS = (CONTROLLER, PAUSED, IN_PLACE, CONDUCTOR, API)
# Juju maintains neither of these files, so they are pinned in place. The first has no section for the pin, and the
# second has a value to override.
BY_HAND = {
    IN_PLACE: ("/etc/nova/nova.conf", "[DEFAULT]\r\nhost = nova-compute-1\r\n# café\r\n"),
    CONDUCTOR: ("/etc/ironic/ironic.conf", "[DEFAULT]\npin_release_version =\nauth_strategy = keystone\n"),
}


def deploy(operator):
    operator.deploy("nova-cloud-controller", "ironic-api", "ironic-conductor")
    operator.deploy("nova-compute", app=MEMBER)
    operator.integrate(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.cloud.settle()

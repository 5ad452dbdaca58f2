"""One upgrade on the simulated cloud that leaves, at one moment or another, every kind of file and databag."""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER

LAYOUT = Layout(computes=2, ironic_conductors=1)
MEMBER = "pin-computes"
PAUSED, IN_PLACE, CONDUCTOR, API = "nova-compute/0", "nova-compute/1", "ironic-conductor/0", "ironic-api/0"
UNITS = (CONTROLLER, PAUSED, IN_PLACE, CONDUCTOR, API)
# Juju maintains neither, so they are pinned in place. One has no section for the pin, and one a value to override.
BY_HAND = {
    IN_PLACE: ("/etc/nova/nova.conf", "[DEFAULT]\r\nhost = nova-compute-1\r\n# café\r\n"),
    CONDUCTOR: ("/etc/ironic/ironic.conf", "[DEFAULT]\npin_release_version =\nauth_strategy = keystone\n"),
}


def deploy(operator):
    operator.deploy("nova-cloud-controller", "ironic-api", "ironic-conductor")
    operator.deploy("nova-compute", app=MEMBER)
    operator.integrate(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.cloud.settle()


def moments(operator):
    """Yields the name of each, while the cloud stands still."""
    cloud = operator.cloud
    deploy(operator)
    operator.run("pin-rpc")
    operator.upgrade_all()
    for unit, (path, text) in BY_HAND.items():
        cloud.write(unit, path, text)
    # The option moves each pin into its hand-written file, where `auto` then leaves it.
    operator.configure(pin_location="nova.conf")
    operator.configure(MEMBER, pin_location="nova.conf")
    operator.configure(pin_location="auto")
    operator.configure(MEMBER, pin_location="auto")
    operator.run("pause", operator.ours(PAUSED))
    yield "pinned"

    operator.run("resume", operator.ours(PAUSED))
    operator.unpin_until_restarted(IN_PLACE)
    yield "rolling"

    cloud.settle()
    operator.run("migrate-data")
    operator.configure("nova-compute", openstack_origin=cloud.origin(LAYOUT.release))
    operator.juju.add_unit("nova-compute")
    cloud.settle()
    yield "old-unit-added"

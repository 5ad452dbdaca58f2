"""A file gets the pin of the project that loads it, or a refusal. `unpin` works on any file."""

import pytest

BARE = "[DEFAULT]\ndebug = true\n"
NOVAS = BARE + "[libvirt]\nvirt_type = qemu\n"
IRONICS = BARE + "enabled_hardware_types = redfish\n"
PASTE = "[composite:metadata]\nuse = egg:Paste#urlmap\n"
NEUTRONS = BARE + "core_plugin = ml2\n"

NOVAS_PIN = "[upgrade_levels] compute = 6.1"
IRONICS_PIN = "[DEFAULT] pin_release_version = 21.1"
# As earlier versions wrote them, into whatever file they were given.
EARLIER_PINS = {
    "nova": "# nova-rpc-pin added this section.\n[upgrade_levels]\n"
    "# nova-rpc-pin: release 25, cap 6.0. Keeps RPC readable by yoga until the upgrade ends.\ncompute = 6.0\n",
    "ironic": "# nova-rpc-pin added this section.\n[DEFAULT]\n"
    "# nova-rpc-pin: release 25, cap 20.1. Keeps RPC readable by yoga until the upgrade ends.\n"
    "pin_release_version = 20.1\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return save


@pytest.mark.parametrize(
    "name, text, pin",
    [
        ("ironic-conductor.conf", BARE, IRONICS_PIN),
        ("old-ironic.conf.bak", BARE, IRONICS_PIN),
        ("ironic/conf.d/x.conf", "", IRONICS_PIN),
        ("ironic/conf.d/nova.conf", BARE + "[nova]\nregion_name = a\n", IRONICS_PIN),
        ("ironic.conf.d/x.conf", "", IRONICS_PIN),
        ("ironic/site/x.conf", BARE, IRONICS_PIN),
        ("kolla/ironic-api/x.conf", BARE, IRONICS_PIN),
        ("baremetal.conf", IRONICS, IRONICS_PIN),
        ("baremetal.conf", "[pxe]\n[nova]\n", IRONICS_PIN),
        ("nova-upgrade/ironic.conf", BARE, IRONICS_PIN),
        ("ironic.conf", IRONICS + "[upgrade_levels]\n", IRONICS_PIN),
        ("nova.conf.bak", NOVAS, NOVAS_PIN),
        ("controller.ini", BARE, NOVAS_PIN),
        ("overrides.d/x.conf", "", NOVAS_PIN),
        ("nova/nova.conf.d/ironic.conf", "[ironic]\nregion_name = a\n", NOVAS_PIN),
        ("nova/nova.conf.d/cinder.conf", "[cinder]\ncross_az_attach = false\n", NOVAS_PIN),
        ("nova/nova.conf.d/logging.conf", BARE, NOVAS_PIN),
        ("nova/nova-compute-ironic.conf", BARE, NOVAS_PIN),
        ("kolla/nova-compute-ironic/nova.conf", BARE, NOVAS_PIN),
        ("ironic/work/nova.conf", BARE, NOVAS_PIN),
        ("nova.conf", NEUTRONS + "[libvirt]\n", NOVAS_PIN),
    ],
)
def test_a_file_gets_the_pin_of_its_project(command, saved, name, text, pin):
    path = saved(name, text)

    assert command("pin", "zed", "--config-file", path).out.startswith(f"Pinned to zed: {pin}.")
    assert command("pin", "zed", "--config-file", path).out == f"Already pinned to zed: {pin}.\n"
    assert command("unpin", "--config-file", path).code == 0 and path.read_text() == text


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("nova/api-paste.ini", PASTE, "judge by its name api-paste.ini"),
        ("ironic/rootwrap.conf", BARE, "judge by its name rootwrap.conf"),
        ("nova/logging.conf", "[loggers]\nkeys = root\n", "judge by its name logging.conf"),
        ("nova/policy.yaml", "# Nothing is overridden.\n", "judge by its name policy.yaml"),
        ("nova/rootwrap.d/x.conf", "", "judge by its directory rootwrap.d"),
        ("nova-compute.service.d/x.conf", "", "judge by its directory nova-compute.service.d"),
        ("nova/nova.conf.d/pin", "", "only names that end in .conf"),
        ("cinder.conf", BARE, "judge by its name cinder.conf"),
        ("ironic-inspector.conf", BARE, "judge by its name ironic-inspector.conf"),
        ("neutron/dhcp_agent.ini", BARE, "judge by its directory neutron"),
        ("neutron.conf.d/nova.conf", BARE, "judge by its directory neutron.conf.d"),
        ("x.ini", PASTE, "judge by its [composite:metadata]"),
        ("x.conf", BARE + "filters_path = /a\n", "judge by its [DEFAULT] filters_path"),
        ("x.conf", NEUTRONS, "judge by its [DEFAULT] core_plugin"),
        ("x.conf", "[nova]\nregion_name = a\n", "judge by its [nova]"),
        (
            "nova.conf",
            IRONICS,
            "nova.conf points to Nova, but its [DEFAULT] enabled_hardware_types points to",
        ),
        ("nova.conf", IRONICS + "[upgrade_levels]\n", "enabled_hardware_types points to Ironic"),
        ("nova.conf", NEUTRONS, "core_plugin points to something other than Nova or Ironic"),
        ("ironic.conf", NOVAS, "ironic.conf points to Ironic, but its [libvirt] points to Nova"),
        ("ironic/nova.conf", BARE, "but its directory ironic points to Ironic"),
        ("x.conf", IRONICS + "[libvirt]\n", "points to Ironic, but its [libvirt] points to Nova"),
    ],
)
def test_a_file_that_is_not_plainly_novas_or_ironics_is_refused(command, saved, name, text, cause):
    path = saved(name, text)

    assert command("pin", "zed", "--config-file", path).refused(cause)
    assert path.read_text() == text


def test_a_symlink_is_judged_by_where_it_leads_too(command, saved, tmp_path):
    link = tmp_path / "current.conf"
    link.symlink_to(saved("ironic/x.conf", BARE))

    assert IRONICS_PIN in command("pin", "zed", "--config-file", link).out


@pytest.mark.parametrize("pin", EARLIER_PINS)
@pytest.mark.parametrize(
    "name, text",
    [("api-paste.ini", PASTE), ("ironic-conductor.conf", IRONICS), ("ironic.conf", NOVAS), ("x", BARE)],
)
def test_unpin_undoes_either_pin_in_any_file(command, saved, name, text, pin):
    path = saved(name, text + EARLIER_PINS[pin])

    assert command("unpin", "--config-file", path).out.startswith("Unpinned")
    assert path.read_text() == text


def test_pin_replaces_an_earlier_pin_of_the_wrong_project(command, saved):
    path = saved("baremetal.conf", IRONICS + EARLIER_PINS["nova"])

    assert IRONICS_PIN in command("pin", "zed", "--config-file", path).out
    assert "compute" not in path.read_text() and "upgrade_levels" not in path.read_text()

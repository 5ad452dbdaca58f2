"""What `explain` makes of each error. The wordings are those of the released sources."""

import json
import textwrap

import pytest

from nova_rpc_pin.explain.known_errors import KNOWN_ERRORS, Category

REFUSED = "Endpoint does not support RPC version"
TIMEOUT = "oslo_messaging.exceptions.MessagingTimeout: Timed out waiting for a reply to message ID 5c1f"
TOO_OLD = "This service is older (v61) than the minimum (v66) version of the rest of the deployment."
SAVE = ("nova/objects/service.py:save", "nova/objects/service.py:_check_minimum_version")
DISPATCH = "oslo_messaging/rpc/dispatcher.py:_do_dispatch"
UNEXPECTED = "TypeError: live_migration() got an unexpected keyword argument 'migration'"
NO_COLUMN = """OperationalError: (1054, "Unknown column 'services.uuid' in 'field list'")"""
UPGRADE_CHECK = """\
+-------------------------------------------------------------------------+
| Check: Older than N-1 computes                                          |
| Result: Failure                                                         |
| Details: Current Nova version does not support computes older than      |
|   Antelope but the minimum compute service level in your                |
|   system is 61 and the oldest supported service level is 66.            |
+-------------------------------------------------------------------------+
"""
PARSER = "oslo_messaging/_utils.py:version_is_compatible"


def capped(wanted, cap):
    return (
        f"RPCVersionCapError: Requested message version, {wanted} is incompatible.  It needs to be equal in major "
        f"version and less than or equal in minor version as the specified version cap {cap}."
    )


def not_a_number(value):
    return f"ValueError: invalid literal for int() with base 10: {value!r}"


def raised(error, *frames, python="python3"):
    """A traceback, from frames such as `nova/compute/rpcapi.py:stop_instance`."""
    lines = ["Traceback (most recent call last):"]
    for path, function in (frame.split(":") for frame in frames):
        lines += [f'  File "/usr/lib/{python}/dist-packages/{path}", line 7, in {function}', "    go_on()"]
    return "\n".join([*lines, error, ""])


def logged(logger, message, time="2026-03-02 10:00:00", pid=41):
    first, *rest = message.splitlines()
    prefix = f"{time}.123 {pid} ERROR {logger}"
    return "".join([f"{prefix} [None req-1 - - - - - -] {first}\n", *(f"{prefix} {line}\n" for line in rest)])


@pytest.fixture
def findings(command):
    def explain(text):
        done = command("explain", "--format=json", stdin=text)
        assert (done.code, done.err) == (0 if done.json["findings"] else 1, "")
        return done.json["findings"]

    return explain


@pytest.fixture
def finding(findings):
    def explain(text):
        (only,) = findings(text)
        return only

    return explain


def says(finding, *phrases):
    text = f"{finding['cause']} {finding['cure']}"
    return [phrase for phrase in phrases if phrase not in text] == []


# fmt: off
CURED_BY_A_PIN = [
    (f"{REFUSED} 5.0. Attempted method: reserve_block_device_name", "queens", "pike or older", "compute = 4.17"),
    (f"{REFUSED} 6.0. Attempted method: stop_instance", "wallaby", "victoria or older", "compute = 5.12"),
    (f"{REFUSED} 6.2. Attempted method: rebuild_instance", "antelope", "zed or older", "compute = 6.1"),
    (f"{REFUSED} 5.11. Attempted method: build_and_run_instance", "ussuri", "train or older", "compute = 5.3"),
    (f"{REFUSED} 4.17. Attempted method: stop_instance", "ocata or older", "after queens refuse 4.x too"),
    (f"{REFUSED} 6.4. Attempted method: allow_share", "For caracal or dalmatian", "compute = 6.3"),
    (f"{REFUSED} 3.33", "juno or earlier", "Upgrade the old computes"),
    (f"{REFUSED} 4.4. Attempted method: select_destinations", "nova-scheduler is older", "scheduler = 4.3"),
    (f"{REFUSED} 1.58. Attempted method: do_node_service", "ironic-conductor is older", "pin_release_version",
     "1.58 came with bobcat."),
    (logged("nova.compute.api", f"{REFUSED} 6.9. Attempted method: not_yet_written"), "newer than hibiscus"),
]
NOT_CURED_BY_A_PIN = [
    ("rpc-too-new", f"{REFUSED} 1.25. Attempted method: rebuild_instance", "nova-conductor is older", "task API",
     "1.25 came with antelope."),
    ("rpc-too-new", f"{REFUSED} 3.0. Attempted method: object_class_action_versions", "nova-conductor is older"),
    ("rpc-too-new", f"{REFUSED} 2.1. Attempted method: object_action", "after liberty refuse 2.x too"),
    ("rpc-too-new", f"{REFUSED} 4.5. Attempted method: select_destinations", "Upgrade every nova-scheduler",
     "4.5 came with queens."),

    ("object-too-new", "Version 1.22 of Service is not supported", "1.22 of the object Service", "assumes Nova"),
    ("object-too-new", "Version 2.8 of Instance is not supported, supported version is 2.7", "and has 2.7", "order"),
    ("object-too-new", "Version 1.20 of InstanceList is not supported. The maximum supported version is: 1.17",
     "and has 1.17"),
    ("object-too-new", "Version 1.19 of Instance is not supported, supported version is 2.0", "Upgrade the sender"),
    ("object-too-new", "Version 1.39 of Node is not supported, supported version is 1.36", "older than the Ironic"),
    ("object-too-new", "RemoteError: Remote error: InvalidTargetVersion Invalid target version 2.3", "version 2.3"),
    ("object-too-new", "<class 'oslo_versionedobjects.exception.IncompatibleObjectVersion'>", "whole log"),

    ("pin-left-on", capped("5.0", "4.17"), "came with queens", "4.17, is that of pike", "`auto`", "unpin-rpc"),
    ("pin-left-on", capped("6.1", "6.0"), "came with zed", "that of wallaby, xena or yoga"),
    ("pin-left-on", "Specified RPC version cap, 3.23, is too low. Needs to be higher than 3.34.", "3.23", "3.34"),
    ("pin-left-on", "Requested message version, 4.6 is too high. It needs to be lower than the specified version "
     "cap 4.0.", "that of kilo"),
    ("pin-left-on", "Requested message version, 5.0 is incompatible. It needs to be eq...", "compute RPC 5.0"),
    ("pin-left-on", "<class 'oslo_messaging.rpc.client.RPCVersionCapError'>", "does not show which API"),
    ("pin-left-on", "Unsupported RPC version for rebuild_instance. Required >= 6.2", "came with antelope"),
    ("pin-left-on", "Compute RPC version does not support reimage_boot_volume parameter.", "came with zed"),
    ("pin-left-on", "Compute RPC version pin does not allow cache_images() to be called", "came with ussuri"),
    ("pin-left-on", "Shelve with accelerators is not supported as RPC version is too old.", "came with wallaby"),
    ("pin-left-on", "or the compute RPC is pinned to less than 5.2. Trying alternate hosts.", "came with train"),
    ("pin-left-on", "Migration pre-check error: Compute too old", "[upgrade_levels] compute"),
    ("pin-left-on", "alternates are not supported in select_destinations() before RPC version 4.5; version 4.4",
     "Remove [upgrade_levels] scheduler"),
    ("pin-left-on", raised(capped("3.0", "2.1"), "nova/conductor/rpcapi.py:object_action"),
     "Remove [upgrade_levels] conductor"),
    ("pin-left-on", raised(capped("1.58", "1.55"), "ironic/conductor/rpcapi.py:do_node_service"),
     "1.55 is the highest of xena, yoga, zed or antelope.",
     "remove [DEFAULT] pin_release_version"),
    ("pin-left-on", "Cannot send RPC request: requested version 1.58, maximum allowed version is 1.55",
     "the cap is 1.55", "pin_release_version"),

    ("bad-pin", capped("5.0", "2023.1"), "`2023.1`, is not an RPC version", "compute = 6.2 for antelope"),
    ("bad-pin", capped("5.0", "29.0.1"), "`29.0.1`, is not an RPC version"),
    ("bad-pin", capped("5.0", "6.0"), "later major version"),
    ("bad-pin", not_a_number("Yoga"), "`Yoga`", "compute = 6.0 for yoga"),
    ("bad-pin", "ValueError: invalid literal for int() with base 10: u'pike'", "compute = 4.17 for pike"),
    ("bad-pin", raised(not_a_number(""), "nova/compute/rpcapi.py:_ver", PARSER), "[upgrade_levels] compute is empty"),
    ("bad-pin", raised(not_a_number("0 # yoga"), "nova/compute/rpcapi.py:_ver", PARSER), "is neither"),
    ("bad-pin", raised("IndexError: list index out of range", "nova/compute/rpcapi.py:_ver", PARSER), "minor"),
    ("bad-pin", raised(not_a_number("yoga"), "nova/conductor/rpcapi.py:object_action", PARSER),
     "Remove [upgrade_levels] conductor"),
    ("bad-pin", "Value for option pin_release_version from LocationInfo(location=<Locations.user: (4, True)>) is "
     "not valid: Valid values are [zed, antelope, 24.1], but found 'caracal'", "`caracal`", "does not start"),

    ("service-too-old", TOO_OLD, "Only the traceback tells", "of yoga (service version 61)",
     "of antelope or bobcat (service version 66)"),
    ("service-too-old", raised(TOO_OLD, "nova/service.py:_update_service_ref", *SAVE), "This service is the old one"),
    ("service-too-old", raised(TOO_OLD, "nova/servicegroup/drivers/db.py:_report_state", *SAVE),
     "This service is the old one, and cannot run"),
    ("service-too-old", logged("nova.api.openstack.wsgi", f"{TOO_OLD}\n" + raised(
        TOO_OLD, "nova/compute/rpcapi.py:_determine_version_cap")), "This service is the old one, and"),
    ("service-too-old", raised(TOO_OLD, "nova/conductor/manager.py:_object_dispatch", *SAVE),
     "The service that called nova-conductor is the old one"),
    ("service-too-old", logged("nova.api.openstack.wsgi", f"{TOO_OLD}\n" + raised(
        TOO_OLD, "nova/compute/api.py:service_update", *SAVE)),
     "is new and runs", "another service's record", "of yoga", "service delete", "back upgraded"),
    ("service-too-old", raised(TOO_OLD, "nova/objects/service.py:_from_db_object", *SAVE), "another service's record"),
    ("service-too-old", "<class 'nova.exception.ServiceTooOld'>", "Only the traceback tells"),
    ("service-too-old", UPGRADE_CHECK, "A compute is too old", "of yoga", "delete the record", "upgrade that compute"),
    ("service-too-old", UPGRADE_CHECK.splitlines()[3], "too old for this release of Nova. From wallaby on"),
    ("service-too-old", UPGRADE_CHECK.replace(" |\n", " | <- see\n"), "of yoga"),
    ("microversion", "| message | Unacceptable version header: 1.39", "Placement's API"),
    ("service-too-old", textwrap.indent(UPGRADE_CHECK, "unit-nova-0: 10:00:00 DEBUG unit.nova/0.check "), "of yoga"),
    ("service-too-old", "Upgrade. To support 'mixed' policy instance 'nova-compute' service must be upgraded to "
     "'Victoria' or later.", "mixed CPU policy", "older than victoria"),
    ("service-too-old", "vTPM live migration is not supported by old nova-compute services.", "older than gazpacho"),
    ("service-too-old", "Current Nova version does not support computes older than Yoga but the minimum compute "
     "service level in your cell is 57 and the oldest supported service level is 61.",
     "A compute is too old", "an early version of xena", "needs yoga"),

    ("object-field", "Object action obj_load_attr failed because: attribute encryption_secret_uuid not lazy-loadable",
     "between a yoga host and a newer one", "Finish upgrading the computes"),
    ("object-field", "attribute encryption_format not lazy-loadable", "yoga host"),
    ("object-field", "NotImplementedError: Cannot load 'pcpuset' in the base class", "pinned CPUs", "LP 2097359"),

    ("rpc-arguments", raised(UNEXPECTED, DISPATCH, "nova/compute/manager.py:decorated_function"),
     "nova-compute is the older side", "Upgrade nova-compute"),
    ("rpc-arguments", "TypeError: SchedulerManager.select_destinations() got an unexpected keyword argument 'x'",
     "nova-scheduler is the older side"),
    ("rpc-arguments", "TypeError: live_migration() takes exactly 7 arguments (6 given)", "sender is older or is"),
    ("rpc-arguments", "TypeError: prep_resize() missing 1 required positional argument: 'x'", "sender is older or is"),
    ("rpc-arguments", logged("oslo_messaging.rpc.server", raised(
        "TypeError: ComputeManager.rebuild_instance() missing 1 required positional argument: 'target_state'",
        DISPATCH)), "Before 27.2.0", "point release"),
    ("rpc-arguments", "rebuild_instance() missing 2 required positional arguments: 'reimage_boot_volume' and "
     "'target_state'", "zed or later", "26.2.1"),

    ("schema", logged("nova.service", NO_COLUMN), "Nova's code is newer", "`nova-manage api_db sync`", "db sync`"),
    ("schema", NO_COLUMN, "assumes Nova"),
    ("schema", """(1146, "Table 'nova_cell1.share_mapping' doesn't exist")""", "Nova's code is newer"),
    ("schema", logged("ironic.api", NO_COLUMN), "Ironic's code is newer", "ironic-dbsync upgrade"),
    ("schema", raised("CommandError: Can't locate revision identified by '2903cd72dc14'", "nova/db/migration.py:sync"),
     "older than the schema"),

    ("removed", "Scheduler Host Filter AvailabilityZoneFilter could not be found.", "which bobcat removed"),

    ("microversion", "Version 3.60 is not supported by the API. Minimum is 2.1 and maximum is 2.96.",
     "the client asks wrongly", "Upgrading the API cannot help", "OS_COMPUTE_API_VERSION"),
    ("microversion", '"GET /v2.1/servers" status: 406 len: 125 microversion: 1.1 time: 0.002', "asks wrongly"),
    ("microversion", "Unacceptable version header: 2.1", "are 1.x in every release"),
    ("microversion", "Cinder API 3.44 or greater is required.", "Cinder's API lacks"),
    ("microversion", "Version 2.96 is not supported by the API. Minimum is 2.1 and maximum is 2.90.",
     "Nova's API lacks microversion 2.96", "The API is the old side", "2.96 came with caracal.",
     "2.90 is the highest of xena or yoga."),
    ("microversion", "Version 2.100 is not supported by the API. Minimum is 2.1 and maximum is 2.96.",
     "The API is the old side"),
    ("microversion", '"GET /v2.1/servers" status: 406 len: 125 microversion: 2.200 time: 0.002',
     "2.200 is newer than gazpacho."),
    ("microversion", "Version 2.0 is not supported by the API. Minimum is 2.1 and maximum is 2.96.",
     "The client is the old side"),
    ("microversion", "Version 1.82 was requested but the minor version is not supported by this service. The "
     "supported version range is: [1.1, 1.78].", "runs xena or yoga, or is pinned", "From antelope on"),
    ("microversion", logged("nova.virt.ironic.driver", "Failed\nRequested API version 1.37 is not supported by the "
     "server or the\nrequested operation is not supported by the requested version.\nSupported version range is 1.1 "
     "to 1.34"), "runs pike", "From queens on"),
    ("microversion", "Requested API version 1.9 is not supported by the server or the", "does not name"),
    ("microversion", "Ironic API version 1.46 is not available.", "From rocky on"),
    ("microversion", "Required Ironic API version is not available to filter nodes by conductor group and shard.",
     "1.82 for shards", "drops its filter"),
    ("microversion", "Required Ironic API version 1.46 is not available to filter nodes by", "drops its filter"),
    ("microversion", "Cinder API version 3.44 is not available.", "Cinder's API lacks"),
    ("microversion", "Placement API version 1.36 needed, you have 1.30.", "Placement's API", "up to 1.30"),
    ("microversion", "Unacceptable version header: 1.39", "Placement's API"),
    ("microversion", "Required microversion 1.46 is not supported by the server side", "does not name"),

    ("other-project", f"{REFUSED} 3.16. Attempted method: create_volume", "Cinder's, not Nova's", "3.16"),
    ("other-project", f"{REFUSED} 1.9. Attempted method: update_device_list", "Neutron's"),
    ("other-project", logged("designate.api", f"{REFUSED} 6.0. Attempted method: create_zone"), "Designate's"),
    ("other-project", logged("cinder.api", f"{REFUSED} 3.3. Attempted method: attach_volume"), "Cinder's"),
    ("other-project", raised(capped("3.0", "2.0"), "cinder/volume/rpcapi.py:retype"), "cap of 2.0", "cinder-manage"),
    ("other-project", "Version 1.8 of Volume is not supported", "Cinder's"),
    ("other-project", raised("Version 1.6 of Service is not supported", "cinder/objects/base.py:load"), "Cinder's"),
    ("other-project", logged("neutron.agent.rpc", "Version 1.5 of Port is not supported"), "Neutron's"),
    ("other-project", "Version 3.70 is not supported by the API. Minimum is 3.0 and maximum is 3.64.", "Cinder's"),
    ("other-project", "Version 2.70 is not supported by the API. Minimum is 2.0 and maximum is 2.65.", "Manila's"),
    ("other-project", "One of cinder-volume services is too old to accept reimage request. Required RPC API "
     "version is 3.18.", "needs 3.18"),
    ("other-project", "Versioned Objects in DB are capped to unknown version 1.39.", "too old"),
    ("other-project", logged("keystone.server", NO_COLUMN), "Keystone's", "sync its database"),
    ("other-project", logged("cinder.api", "create_volume() got an unexpected keyword argument 'x'"), "arguments"),
    ("other-project", "Version 2.1 is not supported by the API. Minimum is 3.0 and maximum is 3.64.",
     "this. Have the client"),
    ("other-project", capped("1.0", "2.0"), "Nothing shows that this error is Nova's", "no version 1.0", "Do not pin"),
    ("other-project", capped("1.5", "1.2"), "Nothing shows", "Do not pin"),
    ("other-project", capped("5.40", "5.20"), "no version 5.40"),
    ("other-project", "Service is too old to fulfil this request.", "Cinder's"),
]
NO_FINDING = [
    "",
    "Endpoint does not support RPC method pod_health_probe_method_ignore_errors",
    'msg = "Endpoint does not support RPC version %s" % version',
    "Automatically selected compute RPC version 6.4 from minimum service version 68",
    "Fallback to send the message to original topic: compute as RPC version is too old.",
    "Starting compute node (version 33.0.0)",
    '"GET /v2.1/servers" status: 200 len: 406 microversion: 2.84 time: 0.002',
    "Backporting Instance to 2.7 with versions Instance=2.7",
    "HypervisorTooOld: This compute node's hypervisor is older than the minimum supported version: 8.0.0.",
    "Object action obj_load_attr failed because: attribute attachment_id not lazy-loadable",
    "Scheduler Host Filter MyOwnFilter could not be found.",
    "TypeError: __init__() got an unexpected keyword argument 'encoding'",
    raised(UNEXPECTED, DISPATCH, "nova/compute/manager.py:live_migration"),
    raised(UNEXPECTED, "novaclient/shell.py:main"),
    raised(not_a_number("ten"), "nova/virt/hardware.py:get_cpus"),
    raised("IndexError: list index out of range", "nova/compute/manager.py:build"),
    raised(TIMEOUT, "nova/conductor/rpcapi.py:object_action"),
    raised(TIMEOUT, "nova/compute/rpcapi.py:reserve_block_device_name"),
    raised(TIMEOUT, "nova/compute/rpcapi.py:pre_live_migration", python="python3.8"),
]
# fmt: on


@pytest.mark.parametrize("case", CURED_BY_A_PIN, ids=lambda case: case[1])
def test_a_pin_cures(finding, case):
    found = finding(case[0])

    assert (found["kind"], found["pin_cures"], found["count"]) == ("rpc-too-new", True, 1)
    assert says(found, *case[1:]), found


@pytest.mark.parametrize("case", NOT_CURED_BY_A_PIN, ids=lambda case: f"{case[0]}: {case[2]}")
def test_no_pin_cures(finding, case):
    found = finding(case[1])

    assert (found["kind"], found["pin_cures"], found["count"]) == (case[0], False, 1)
    assert says(found, *case[2:]) and "None" not in found["cause"] + found["cure"], found


@pytest.mark.parametrize("text", NO_FINDING, ids=lambda text: text[-40:])
def test_other_lines_are_no_finding(findings, text):
    assert findings(text) == []


@pytest.mark.parametrize("row", KNOWN_ERRORS, ids=lambda row: row.templates[0])
def test_every_row_of_the_table_is_found(finding, row):
    for template in row.templates:
        text = template.format(method="stop_instance", size=1, plural="", quoted="'instances.x'")

        assert finding(logged("nova.x", text))["kind"] == row.category.value


def test_a_plans_warning_of_an_error_is_not_that_error(command, findings):
    plan = command("plan", "--from", "yoga", "--to", "zed").out

    assert "not lazy-loadable" in plan and findings(plan) == []


def test_a_conductors_bad_cap_gets_no_compute_pin(finding):
    found = finding(logged("nova.x", capped("1.0", "2.0")))

    assert found["kind"] == "bad-pin" and "compute =" not in found["cure"]


def test_a_paste_of_two_tracebacks_keeps_their_sides_apart(findings):
    api = raised(TOO_OLD, "nova/compute/api.py:service_update", *SAVE)
    compute = raised(TOO_OLD, "nova/service.py:_create_service_ref", "nova/objects/service.py:create")

    assert [says(found, "another service's record") for found in findings(api + compute)] == [True, False]


def test_with_no_finding_it_says_what_it_looked_for(command):
    done, document = (
        command("explain", stdin="quiet"),
        command("explain", "--format=json", stdin="quiet").json,
    )

    assert done.code == 1 and "5 bytes in 1 file" in done.out and "not on this list" in done.out
    assert len(document["looked_for"]) == len(Category) - 1
    assert all(error in done.out for error in document["looked_for"])


def test_a_number_that_only_the_compute_api_has_is_taken_for_it_and_says_so(finding):
    found = finding(f"{REFUSED} 5.0")

    assert (found["pin_cures"], found["certain"]) == (True, False)
    assert says(found, "does not show which API", "assumes Nova's compute API")


@pytest.mark.parametrize(
    "error, fits",
    [
        ("4.4", "Nova's compute API and Nova's scheduler API"),
        ("1.25", "Ironic's conductor API"),
        ("3.3. Attempted method: attach_volume", "Nova's compute API and Cinder's volume API"),
        ("6.0. Attempted method: create_zone", ""),
    ],
)
def test_a_number_of_several_apis_names_no_release(finding, error, fits):
    found = finding(f"{REFUSED} {error}")

    assert (found["kind"], found["pin_cures"], found["certain"]) == ("rpc-too-new", False, False)
    assert says(found, "names no release", fits)


def test_a_traceback_tells_which_api(finding):
    found = finding(raised(f"Remote error: {REFUSED} 4.4", "nova/compute/rpcapi.py:stop_instance"))

    assert found["certain"] and found["calls"] == ["stop_instance"] and says(found, "came with liberty")


def test_other_lines_of_the_same_process_tell_whose_error_it_is(findings):
    starts = logged("cinder.service", "Starting", pid=1) + logged("ironic.common.service", "Starting", pid=2)
    errors = [logged("oslo_messaging.rpc.server", f"{REFUSED} 1.40", pid=pid) for pid in (1, 2)]

    assert [found["project"] for found in findings(starts + "".join(errors))] == ["cinder", "ironic"]


def test_those_lines_may_be_far_from_the_error(finding):
    others = logged("oslo_service.periodic_task", "Running", pid=1) * 300
    error = logged("oslo_messaging.rpc.server", f"{REFUSED} 1.40", pid=1)

    assert (
        finding(others + logged("cinder.service", "Starting", pid=1) + others + error)["project"] == "cinder"
    )


def test_so_does_the_name_of_the_file(command, tmp_path):
    log = tmp_path / "neutron-server.log.1"
    log.write_text(logged("oslo_messaging.rpc.server", f"{REFUSED} 1.7"))

    assert command("explain", log).out.startswith("other-project\n")


def test_novas_error_on_a_neutron_gateway_is_novas(finding):
    prefix = "Mar  2 10:00:00 neutron-gateway-0 nova-api-metadata[9]: "

    assert finding(prefix + "Version 1.22 of Service is not supported")["project"] == "nova"


def test_a_paste_of_two_projects_keeps_them_apart(findings):
    cinder = raised("Version 1.6 of Service is not supported", "cinder/service.py:start")
    nova = raised("Version 1.22 of Service is not supported", "nova/virt/ironic/driver.py:init_host")

    found = findings(f"{cinder}\n{nova}\n{cinder}\n{REFUSED} 6.0. Attempted method: stop_instance")

    assert [(each["kind"], each["count"]) for each in found] == [
        ("other-project", 2),
        ("object-too-new", 1),
        ("rpc-too-new", 1),
    ]


@pytest.mark.parametrize(
    "started, says_so",
    [("33.0.0", "runs gazpacho"), (None, "release is not shown"), ("31.1.0", None), ("2015.1", None)],
)
def test_a_timeout_counts_only_if_the_sender_may_use_the_second_queue(findings, started, says_so):
    start = logged("nova.service", f"Starting compute node (version {started})")
    elsewhere = logged("nova.service", "Starting compute node (version 25.0.0)", pid=42)
    timeout = logged("nova.compute.manager", raised(TIMEOUT, "nova/compute/rpcapi.py:pre_live_migration"))

    found = findings(start + elsewhere + timeout)

    assert [says(each, says_so, "compute = 6.4") and not each["certain"] for each in found] == [True] * bool(
        says_so
    )


def test_a_repeated_error_is_one_finding_whatever_the_order_of_the_logs(finding):
    days = {"02": "stop_instance", "03": "stop_instance", "01": "reboot_instance"}
    text = "".join(
        logged("nova.x", f"{REFUSED} 6.0. Attempted method: {method}", f"2026-03-{day} 10:00:00")
        for day, method in days.items()
    )

    found = finding(text)

    assert (found["count"], found["first"], found["last"]) == (
        3,
        "2026-03-01 10:00:00",
        "2026-03-03 10:00:00",
    )
    assert found["calls"] == ["reboot_instance", "stop_instance"]


def test_times_without_a_year_keep_the_order_of_the_log(finding):
    found = finding("".join(f"{day} 10:00:00 host nova[1]: {REFUSED} 6.0\n" for day in ("Dec 31", "Jan  1")))

    assert (found["count"], found["first"], found["last"]) == (2, "Dec 31 10:00:00", "Jan 1 10:00:00")


@pytest.mark.parametrize(
    "line", [f"{REFUSED} 5.0\n", logged("nova.x", f"{REFUSED} 5.0")], ids=["bare", "logged"]
)
def test_every_repeat_is_counted_across_blocks(finding, line):
    assert finding(line * 8000)["count"] == 8000


def test_a_mention_with_fewer_details_joins_the_fuller_one(finding):
    answer = logged("nova.api.openstack.wsgi", "<class 'oslo_messaging.rpc.client.RPCVersionCapError'>")

    found = finding(answer + logged("nova.api.openstack.wsgi", capped("5.0", "2023.1")))

    assert (found["kind"], found["count"]) == ("bad-pin", 2)


@pytest.mark.parametrize(
    "text, hint",
    [(TIMEOUT, "that was called"), ("<class 'oslo_messaging.rpc.client.RemoteError'>", "nova-api's log")],
)
def test_an_error_that_proves_nothing_gets_a_hint(command, text, hint):
    done = command("explain", stdin=text)

    assert done.code == 1 and "matched none of these" in done.out and hint in done.out


def test_the_text_has_what_the_json_has(command):
    text = logged("oslo_messaging.rpc.server", f"{REFUSED} 5.0. Attempted method: stop_instance")
    (found,) = json.loads(command("explain", "-", "--format", "json", stdin=text).out)["findings"]

    assert command("explain", stdin=text).out.splitlines() == [
        "rpc-too-new",
        f"  Cause: {found['cause']}",
        f"  Cure:  {found['cure']}",
        "  Calls: stop_instance",
        "  Seen:  once, at 2026-03-02 10:00:00, logged by the service that refused it",
    ]

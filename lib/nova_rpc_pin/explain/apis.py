"""Identify the RPC API that a call was meant for. The APIs' version numbers overlap, so a number may not suffice."""

from __future__ import annotations

from typing import NamedTuple

from ..openstack.releases import LATEST
from ..openstack.versions import Version as V

OURS = ("nova", "ironic")
# These projects use the same libraries, and so log the same errors.
OTHERS = (
    *("cinder", "neutron", "manila", "designate", "heat", "octavia", "magnum", "masakari"),
    *(
        "cyborg",
        "trove",
        "watcher",
        "blazar",
        "zun",
        "barbican",
        "mistral",
        "keystone",
        "glance",
        "aodh",
        "gnocchi",
    ),
)
PROJECTS = (*OURS, *OTHERS)


class RpcApi(NamedTuple):
    name: str
    project: str
    receiver: str
    lowest: V
    highest: V
    client: str | None = None  # The source file that sends the API's calls, as a traceback names it.
    methods: frozenset[str] = frozenset()  # Its own methods. No unlisted method is ever printed.

    def has(self, version: V | None) -> bool:
        if version is None:
            return True
        last_minor = _LAST_COMPUTE_MINORS.get(version.major) if self is COMPUTE else None
        return self.lowest <= version <= self.highest and (last_minor is None or version.minor <= last_minor)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMPUTE = _names("""
    add_aggregate_host add_fixed_ip_to_instance allow_share attach_interface attach_volume backup_instance
    build_and_run_instance cache_images change_instance_metadata check_can_live_migrate_destination
    check_can_live_migrate_source check_instance_shared_storage confirm_resize
    confirm_snapshot_based_resize_at_source deny_share detach_interface detach_volume drop_move_claim_at_destination
    external_instance_event finish_resize finish_revert_resize finish_revert_snapshot_based_resize_at_source
    finish_snapshot_based_resize_at_dest get_console_output get_diagnostics get_host_uptime get_instance_diagnostics
    get_mks_console get_rdp_console get_serial_console get_spice_console get_vnc_console host_maintenance_mode
    host_power_action inject_network_info live_migration live_migration_abort live_migration_force_complete
    pause_instance post_live_migration_at_destination pre_live_migration prep_resize
    prep_snapshot_based_resize_at_dest prep_snapshot_based_resize_at_source quiesce_instance reboot_instance
    rebuild_instance refresh_instance_security_rules remove_aggregate_host remove_fixed_ip_from_instance
    remove_volume_connection rescue_instance reserve_block_device_name reset_network resize_instance
    restore_instance resume_instance revert_resize revert_snapshot_based_resize_at_dest
    rollback_live_migration_at_destination set_admin_password set_host_enabled shelve_instance
    shelve_offload_instance snapshot_instance soft_delete_instance start_instance stop_instance suspend_instance
    swap_volume terminate_instance trigger_crash_dump unpause_instance unquiesce_instance unrescue_instance
    unshelve_instance validate_console_port volume_snapshot_create volume_snapshot_delete
""")
_SCHEDULER = _names("""
    delete_aggregate delete_instance_info select_destinations sync_instance_info update_aggregates
    update_instance_info
""")
_OBJECTS = _names("""
    object_action object_backport object_backport_versions object_class_action object_class_action_versions
""")
_TASKS = _names("""
    attach_volume build_instances cache_images confirm_snapshot_based_resize live_migrate_instance migrate_server
    rebuild_instance revert_snapshot_based_resize schedule_and_build_instances unshelve_instance
""")
_IRONIC = _names("""
    add_node_traits attach_virtual_media change_node_boot_mode change_node_power_state change_node_secure_boot
    continue_inspection continue_node_clean continue_node_deploy continue_node_service create_allocation create_node
    destroy_allocation destroy_node detach_virtual_media do_node_clean do_node_deploy do_node_rescue do_node_service
    do_node_tear_down do_node_unrescue do_provisioning_action get_boot_device get_node_with_token get_virtual_media
    heartbeat inspect_hardware remove_node_traits set_boot_device update_node update_portgroup
    update_portgroup_physical_network validate_driver_interfaces vendor_passthru vif_attach vif_detach vif_list
""")
_CINDER = _names("""
    attach_volume attachment_delete attachment_update copy_volume_to_image create_backup create_snapshot
    create_volume delete_backup delete_snapshot delete_volume detach_volume extend_volume get_backup_device
    get_capabilities get_pools initialize_connection migrate_volume notify_service_capabilities
    publish_service_capabilities reimage restore_backup retype terminate_connection update_service_capabilities
""")
_NEUTRON = _names("""
    dhcp_ready_on_ports get_active_networks_info get_device_details get_devices_details_list
    get_host_ha_router_count get_network_info get_router_ids has_alive_neutron_server port_update
    security_group_info_for_devices sync_routers tunnel_sync update_device_down update_device_list update_device_up
    update_ha_routers_states
""")

_NEXT_MAJOR = V(LATEST.compute_rpc.major + 1, 99)
_LAST_COMPUTE_MINORS = {3: 40, 4: 22, 5: 13}  # Each of these major versions ended there.
CONDUCTORS_CLIENT = "nova/conductor/rpcapi.py"

# fmt: off
COMPUTE = RpcApi("compute", "nova", "nova-compute", V(3, 0), _NEXT_MAJOR, "nova/compute/rpcapi.py", _COMPUTE)
SCHEDULER = RpcApi("scheduler", "nova", "nova-scheduler", V(4, 0), V(4, 5), "nova/scheduler/rpcapi.py", _SCHEDULER)
CONDUCTOR = RpcApi("conductor", "nova", "nova-conductor", V(2, 0), V(3, 0), CONDUCTORS_CLIENT, _OBJECTS)
TASKS = RpcApi("conductor task", "nova", "nova-conductor", V(1, 0), V(1, 99), CONDUCTORS_CLIENT, _TASKS)
IRONIC = RpcApi("conductor", "ironic", "ironic-conductor", V(1, 0), V(1, 99), "ironic/conductor/rpcapi.py", _IRONIC)
APIS = (
    COMPUTE, SCHEDULER, CONDUCTOR, TASKS, IRONIC,
    RpcApi("network, cells and console", "nova", "one of Nova's former services", V(1, 0), V(2, 1)),
    RpcApi("volume", "cinder", "a Cinder service", V(1, 0), V(3, 20), methods=_CINDER),
    RpcApi("agent", "neutron", "a Neutron service", V(1, 0), V(1, 99), methods=_NEUTRON),
)
# fmt: on
METHODS = frozenset(method for api in APIS for method in api.methods)

# Later releases refuse these major versions for being too old.
LAST_TO_ACCEPT = {(COMPUTE, 3): "kilo", (COMPUTE, 4): "queens", (CONDUCTOR, 2): "liberty"}

# An uncapped sender puts these calls on the queue `compute-alt`. Casts go there too, but those log no error.
SECOND_QUEUE = V(6, 5)
SECOND_QUEUE_PYTHON = V(3, 10)  # Such a sender runs on no older Python.
SECOND_QUEUE_CALLS = _names("""
    check_instance_shared_storage drop_move_claim_at_destination finish_revert_snapshot_based_resize_at_source
    finish_snapshot_based_resize_at_dest post_live_migration_at_destination pre_live_migration
    prep_snapshot_based_resize_at_source remove_volume_connection validate_console_port
""")

# Each of these versioned objects belongs to only one project.
OBJECTS = {
    **dict.fromkeys(("Instance", "InstanceList", "ComputeNode", "ImageMetaProps"), "nova"),
    **dict.fromkeys(("Node", "Chassis", "Portgroup"), "ironic"),
    **dict.fromkeys(("Volume", "VolumeAttachment", "VolumeType", "Snapshot", "Backup"), "cinder"),
    **dict.fromkeys(("Subnet", "Trunk", "QosPolicy"), "neutron"),
}
# Only Nova has tables and databases with these names.
NOVAS_TABLES = _names("""
    block_device_mapping build_requests cell_mappings compute_nodes console_auth_tokens host_mappings instance_actions
    instance_actions_events instance_extra instance_info_caches instance_mappings instances nova nova_api nova_cell0
    pci_devices request_specs share_mapping virtual_interfaces
""")


def candidates(version: V | None, project: str | None) -> list[RpcApi]:
    return [api for api in APIS if api.has(version) and project in (None, api.project)]


def identify(version: V | None, method: str | None, client: str | None, project: str | None) -> RpcApi | None:
    """Return the one API that the log shows, if any. A number alone shows none, since other projects exist."""
    if project in OTHERS:
        return None
    fitting = candidates(version, project)
    by_method = [api for api in fitting if method in api.methods]
    by_client = [api for api in fitting if client and api.client == client]
    for found in (by_method, by_client, fitting if project else []):
        if len(found) == 1:
            return found[0]
    return None

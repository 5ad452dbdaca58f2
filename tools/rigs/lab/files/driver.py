"""Installed as nova.virt.lab: Nova's fake hypervisor, with guests that outlive nova-compute.

The oldest releases run it on Python 2.7, which has no bare `super()`.
"""

import io
import json
import os
import time

import nova.conf
from nova.compute import power_state
from nova.image import glance
from nova.virt import fake

CONF = nova.conf.CONF
Fake = getattr(fake, "FakeDriverWithoutFakeNodes", fake.FakeDriver)
aborted = set()  # The UUIDs of the guests whose live migration is to be aborted.


def wait_while_held(operation, instance):
    """Block while a test holds this operation, and keep a marker file meanwhile. See `rigs.lab.holds`."""
    hold = os.path.join(CONF.state_path, "hold-" + operation)
    if not os.path.exists(hold):
        return
    mark = os.path.join(CONF.state_path, "-".join(["held", operation, instance.uuid, str(os.getpid())]))
    open(mark, "w").close()
    while os.path.exists(hold) and instance.uuid not in aborted:
        time.sleep(0.2)
    os.remove(mark)


class Driver(Fake):
    def init_host(self, host):
        Fake.init_host(self, host)
        self._path = os.path.join(CONF.state_path, "guests.json")
        if os.path.exists(self._path):
            with open(self._path) as file:
                self.instances = {guest["uuid"]: fake.FakeInstance(**guest) for guest in json.load(file)}

    def _save(self):
        with open(self._path + ".draft", "w") as file:
            json.dump([vars(guest) for guest in self.instances.values()], file)
        os.rename(self._path + ".draft", self._path)

    def spawn(self, *args, **kwargs):
        Fake.spawn(self, *args, **kwargs)
        self._save()

    def destroy(self, *args, **kwargs):
        Fake.destroy(self, *args, **kwargs)
        self._save()

    def power_on(self, *args, **kwargs):
        Fake.power_on(self, *args, **kwargs)
        self._save()

    def power_off(self, *args, **kwargs):
        Fake.power_off(self, *args, **kwargs)
        self._save()

    def attach_volume(self, context, connection_info, instance, *args, **kwargs):
        wait_while_held("attach_volume", instance)
        Fake.attach_volume(self, context, connection_info, instance, *args, **kwargs)

    def snapshot(self, context, instance, image_id, update_task_state):
        """Take a snapshot and upload it. Nova's own fake uploads nothing, which leaves the image queued."""
        Fake.snapshot(self, context, instance, image_id, update_task_state)
        wait_while_held("snapshot", instance)
        formats = {"disk_format": "raw", "container_format": "bare"}
        images = glance.get_default_image_service()
        images.update(context, image_id, formats, io.BytesIO(b"disk"), purge_props=False)

    def migrate_disk_and_power_off(self, context, instance, *args, **kwargs):
        wait_while_held("migration", instance)
        return Fake.migrate_disk_and_power_off(self, context, instance, *args, **kwargs)

    def finish_migration(self, context, migration, instance, *args, **kwargs):
        Fake.finish_migration(self, context, migration, instance, *args, **kwargs)
        self._take_in(instance)

    def live_migration(
        self, context, instance, dest, post, recover, block_migration=False, migrate_data=None
    ):
        """Migrate the guest, or roll back after an abort as libvirt's driver does. Nova's own fake ignores an abort."""
        wait_while_held("live_migration", instance)
        if instance.uuid in aborted:
            aborted.remove(instance.uuid)
            recover(context, instance, dest, migrate_data, migration_status="cancelled")
        else:
            Fake.live_migration(self, context, instance, dest, post, recover, block_migration, migrate_data)

    def live_migration_abort(self, instance):
        aborted.add(instance.uuid)

    def post_live_migration(self, context, instance, block_device_info, migrate_data=None):
        """Remove the guest from the source host, where Nova's own fake leaves it."""
        self.destroy(context, instance, network_info=None)

    def post_live_migration_at_destination(self, context, instance, *args, **kwargs):
        Fake.post_live_migration_at_destination(self, context, instance, *args, **kwargs)
        self._take_in(instance)

    def _take_in(self, instance):
        """Record a guest that has migrated to this host. The fake driver of the oldest releases does not."""
        guest = fake.FakeInstance(instance.name, power_state.RUNNING, instance.uuid)
        self.instances.setdefault(instance.uuid, guest)
        self._save()

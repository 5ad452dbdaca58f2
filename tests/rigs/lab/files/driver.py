"""Installed as nova.virt.lab: Nova's fake hypervisor, with guests that outlive nova-compute.

The oldest releases run it on Python 2.7, which has no bare `super()`.
"""

import json
import os

import nova.conf
from nova.compute import power_state
from nova.virt import fake

CONF = nova.conf.CONF
Fake = getattr(fake, "FakeDriverWithoutFakeNodes", fake.FakeDriver)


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

    def post_live_migration(self, context, instance, block_device_info, migrate_data=None):
        """Nova's own fake leaves the guest on the host that it came from."""
        self.destroy(context, instance, network_info=None)

    def post_live_migration_at_destination(self, context, instance, *args, **kwargs):
        """The oldest fakes do not take the guest in."""
        Fake.post_live_migration_at_destination(self, context, instance, *args, **kwargs)
        guest = fake.FakeInstance(instance.name, power_state.RUNNING, instance.uuid)
        self.instances.setdefault(instance.uuid, guest)
        self._save()

"""Installed as nova.virt.lab: Nova's fake hypervisor, with guests that outlive nova-compute."""

import json
import os

import nova.conf
from nova.virt import fake

CONF = nova.conf.CONF


class Driver(fake.FakeDriverWithoutFakeNodes):
    def init_host(self, host):
        super().init_host(host)
        self._path = os.path.join(CONF.state_path, "guests.json")
        if os.path.exists(self._path):
            with open(self._path) as file:
                self.instances = {guest["uuid"]: fake.FakeInstance(**guest) for guest in json.load(file)}

    def _save(self):
        with open(self._path + ".draft", "w") as file:
            json.dump([vars(guest) for guest in self.instances.values()], file)
        os.rename(self._path + ".draft", self._path)

    def spawn(self, *args, **kwargs):
        super().spawn(*args, **kwargs)
        self._save()

    def destroy(self, *args, **kwargs):
        super().destroy(*args, **kwargs)
        self._save()

    def power_on(self, *args, **kwargs):
        super().power_on(*args, **kwargs)
        self._save()

    def power_off(self, *args, **kwargs):
        super().power_off(*args, **kwargs)
        self._save()

    def post_live_migration(self, context, instance, block_device_info, migrate_data=None):
        """Nova's own fake leaves the guest on the host that it came from."""
        self.destroy(context, instance, network_info=None)

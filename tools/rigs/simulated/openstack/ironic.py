"""A small Ironic. It works as long as no service sends objects of a later release than the oldest running one."""

from __future__ import annotations

from rigs.cloud import OperationFailed

from ..releases import Release
from ..ubuntu.processes import Process
from ..world import World
from .databases import Database


class SimulatedIronic:
    def __init__(self, world: World, database: Database) -> None:
        self._world, self._database = world, database

    def offers(self) -> str:
        return _speaks(self._serving("ironic-api")[0]).ironic_api

    def enroll(self) -> None:
        processes = [*self._serving("ironic-api"), *self._serving("ironic-conductor")]
        if max(process.release.number for process in processes) > self._database.schema:
            raise OperationFailed("A service is newer than the schema")
        if max(_speaks(process).number for process in processes) > min(p.release.number for p in processes):
            raise OperationFailed("A service sent an object that an older one cannot read")

    def _serving(self, service: str) -> list[Process]:
        found = list(filter(None, (machine.serving(service) for machine in self._world.machines.values())))
        if not found:
            raise OperationFailed(f"No {service} answers")
        return found


def _speaks(process: Process) -> Release:
    return process.release.ironic_pins().get(process.option, process.release)

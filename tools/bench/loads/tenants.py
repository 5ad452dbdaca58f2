"""Measures how `nova-rpc-pin upgrade` affects tenants on real Nova, and how long their guests cannot be operated."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterable

from bench.loads.restarts import LOGS
from rigs.cloud import Layout, Settings
from rigs.lab.cloud import LabCloud
from rigs.lab.system.machine import Machine
from rigs.operator import CONTROLLER, Operator
from rigs.tenants.load import Load
from rigs.tenants.user import ADMIN, TENANT, Outcome, User
from rigs.terminal import terminal

GUESTS_ON_A_HOST = 8
AIMED = 100  # A valid run sends at least this many operations to hosts that are down.

TWO_HOSTS = Layout(computes=2, settings=Settings.STOCK)
# The lab's own packages are nearly empty, so an extra package takes this long to download, and as long to install.
SLOW_SECONDS = 120
# apt's own `Dl-Limit` is off by a tenth, so this server paces the download instead.
_SLOW_SERVER = f"""\
import http.server, time

class Slow(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        content, began = source.read(), time.monotonic()
        parts = {SLOW_SECONDS} if self.path.endswith(".deb") else 1
        for part in range(parts):
            time.sleep(max(0, began + part + 1 - time.monotonic()) if parts > 1 else 0)
            output.write(content[part * len(content) // parts : (part + 1) * len(content) // parts])

serve = lambda *arguments: Slow(*arguments, directory="/srv/slow")
http.server.ThreadingHTTPServer(("127.0.0.1", 8099), serve).serve_forever()
"""
_SLOW_PACKAGE = f"""\
set -e
mkdir -p /srv/slow /root/slow/DEBIAN && cd /srv/slow
build() {{
    printf 'Package: slow\\nVersion: %s\\nArchitecture: all\\nMaintainer: lab\\nDescription: slow\\n' $1 \\
        >/root/slow/DEBIAN/control
    dpkg-deb -Znone --build /root/slow slow.deb
}}
build 1 && dpkg --install slow.deb
head --bytes=12M /dev/urandom >/root/slow/ballast
printf '#!/bin/sh\\nsleep {SLOW_SECONDS}\\n' >/root/slow/DEBIAN/postinst && chmod 755 /root/slow/DEBIAN/postinst
build 2
cp /root/slow/DEBIAN/control Packages
printf 'Filename: ./slow.deb\\nSize: %s\\nSHA256: %.64s\\n' $(stat -c %s slow.deb) "$(sha256sum slow.deb)" >>Packages
echo 'deb [trusted=yes] http://127.0.0.1:8099 ./' >/etc/apt/sources.list.d/slow.list
"""


def through_an_upgrade(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    """Upgrade and unpin a cloud that has nova-rpc-pin deployed, while tenants operate on each host that is down."""
    began, seed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), int(time.time())
    load = Load(cloud, Operator(cloud).units("nova-compute"), seed)
    load.boot_guests(GUESTS_ON_A_HOST)
    say("Upgrading with one command, while tenants aim at every window")
    line = f"nova-rpc-pin upgrade --to {cloud.layout.target} --yes"
    with terminal(cloud) as shell, load, shell.start(line) as command:
        told = command.stdout.read()
    cloud.settle()
    found = load.judge(told)
    if found["failures"] or command.returncode:
        cloud.keep_logs(LOGS / began)
    return {"began": began, "seed": seed, "exit_code": command.returncode, "told": told.splitlines(), **found}


def windows(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    """Return how long a guest cannot be operated, on a host upgraded by the command and on one upgraded by hand."""
    operator, target = Operator(cloud), cloud.layout.target
    ours, theirs = operator.units("nova-compute")
    User(cloud.nova, ADMIN).lift_quota()
    guests = {unit: [cloud.nova.boot(unit) for _ in range(GUESTS_ON_A_HOST)] for unit in (ours, theirs)}
    operator.run("pin-rpc")
    operator.upgrade(CONTROLLER)
    operator.configure("nova-compute", openstack_origin=cloud.origin(target))
    for unit in guests:
        _slow_down(cloud.machine(unit))
    say("Upgrading two hosts whose download takes as long as their install")
    user = User(cloud.nova, TENANT)
    line = f"nova-rpc-pin upgrade --to {target} --only {ours} --pause-after computes --yes"
    with terminal(cloud) as shell, shell.start(line) as command, ThreadPoolExecutor(1) as pool:
        locked = pool.submit(_seconds_locked, user, guests[ours][0], command.poll)
        # The command first waits for every agent to be idle, so the upgrade by hand begins after that. The two upgrades
        # then run in parallel, and start Nova at different times.
        told = _read_until(command.stdout, "Waiting for fetch-packages")
        by_hand = _seconds_by_hand(operator, theirs, user, guests[theirs][0])
        told += command.stdout.read()
    assert f"{ours} is upgraded" in told, told
    seconds = {"ours": round(locked.result(), 1), "by_hand": round(by_hand, 1), "slow": SLOW_SECONDS}
    return {**seconds, "told": told.splitlines()}


def _read_until(lines: Iterable[str], words: str) -> str:
    told = ""
    for line in lines:
        told += line
        if words in line:
            return told
    raise AssertionError(f"the command has ended too early:\n{told}")


def _slow_down(machine: Machine) -> None:
    machine.run(["sh", "-c", _SLOW_PACKAGE])
    machine.launch("slow", ["python3", "-c", _SLOW_SERVER])


def _seconds_locked(user: User, guest: str, exit_code: Callable[[], int | None]) -> float:
    """Return how long the guest is locked. The lock lasts from before nova-compute stops until it answers again."""
    moments = []
    while exit_code() is None:
        if user.state(guest).locked:
            moments.append(time.monotonic())
        time.sleep(0.5)
    return moments[-1] - moments[0] + 0.5


def _seconds_by_hand(operator: Operator, unit: str, user: User, guest: str) -> float:
    """Upgrade with the stock actions. Return the time from `pause` until nova-compute answers a console request."""
    began = time.monotonic()
    for action in ("pause", "openstack-upgrade", "resume"):
        operator.cloud.juju.cli("run", "--wait=1h", unit, action)
    assert any(user.perform("console", guest)[0] is Outcome.DONE for _ in range(5))
    return time.monotonic() - began

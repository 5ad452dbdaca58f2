"""The charms around Nova, and what each means for its upgrade. `plan`, `upgrade` and `pre-upgrade-check` use this.

A stock charm upgrades with `apt dist-upgrade`, which upgrades every package on its machine. So a compute's upgrade also
upgrades the network agents and the Ceph daemons on that host.

The facts are from the charm guide, the charms' sources and charmed-openstack-upgrader, and are not checked on Charmhub.
"""

from __future__ import annotations

import enum
import re
from typing import Collection, Iterator, NamedTuple

from ..findings import Cause, Finding
from . import charms
from .releases import BY_NAME
from .table import Release


class Place(enum.Enum):
    """A neighbour's place in the upgrade order, relative to Nova."""

    BEFORE_NOVA = enum.auto()
    # It may be upgraded after Nova, but must have finished the previous upgrade.
    WITHIN_ONE_RELEASE = enum.auto()
    SUBORDINATE = enum.auto()  # Its charm is refreshed before its principal's upgrade changes its packages.
    # Nova depends on it. Its units must be healthy if it is related to Nova or to a subordinate of Nova.
    FOUNDATION = enum.auto()
    # Its release does not matter to the controllers. Use this for a principal that may share a compute's host.
    ANY_TIME = enum.auto()


class Track(NamedTuple):
    """One release of a project outside OpenStack, such as Ceph or OVN."""

    name: str  # The charm's track for this release. A plan refreshes to its channel `NAME/stable`.
    version: tuple[int, ...]  # The leading numbers of this release's versions.
    last: str  # The codename of the last OpenStack release that is paired with this release.


# fmt: off
CEPH = (
    Track("luminous", (12,), "queens"), Track("mimic", (13,), "stein"), Track("nautilus", (14,), "train"),
    Track("octopus", (15,), "victoria"), Track("pacific", (16,), "xena"), Track("quincy", (17,), "antelope"),
    Track("reef", (18,), "bobcat"), Track("squid", (19,), "caracal"),
)
OVN = (
    Track("22.03", (22, 3), "yoga"), Track("22.09", (22, 9), "zed"), Track("23.03", (23, 3), "antelope"),
    Track("23.09", (23, 9), "bobcat"), Track("24.03", (24, 3), "caracal"),
)
# fmt: on


class Neighbour(NamedTuple):
    charm: str  # The charm's name on Charmhub. Its applications may have any name.
    place: Place
    # Nova's major version minus this service's, from Liberty on. Leave it out unless a plan must know its release.
    behind_nova: int | None = None
    # The charm's tracks, oldest first, from which a plan picks a channel. Leave it out if they are OpenStack's own.
    # A subordinate from Charmhub is refreshed if it is on an earlier track, or on `latest/stable`.
    tracks: tuple[Track, ...] = ()
    # The next two fields apply if this neighbour is on a compute's host. `follows` names the charm to upgrade before
    # the computes, and `leads` the charms to upgrade after them. Both concern releases, and not health.
    follows: str = ""
    leads: tuple[str, ...] = ()
    # These are systemd services, without `.service`, and may be globs. One that ran before a host's turn must run
    # afterwards. The charm checks that on the machine, and passes over a name that systemd does not know.
    services: tuple[str, ...] = ()
    agent: str = ""  # The agent that Neutron must list as alive after a host's turn.
    update_status: str = "hooks/update-status"  # The command that makes a subordinate update its status.
    # `upgrade` reads these options of the charm's applications before it plans.
    options: tuple[str, ...] = ()
    # A warning for every upgrade of a cloud with this charm. `{name}` stands for the application.
    caution: str = ""


OSD, CHASSIS = "ceph-osd", "ovn-chassis"
VERSION_PINNING, BY_ZONE = "enable-version-pinning", "customize-failure-domain"
_OF_AN_UPGRADE = (charms.ORIGIN, charms.MANAGED)
_OVS_AGENT, _OVN_AGENT = "neutron-openvswitch-agent", "ovn-controller"
_AFTER_A_CHASSIS = ("ovn-central", "neutron-api")

NEIGHBOURS = (
    Neighbour("keystone", Place.BEFORE_NOVA, 4),
    Neighbour("glance", Place.BEFORE_NOVA, 1),
    Neighbour("placement", Place.ANY_TIME, 18, options=_OF_AN_UPGRADE),  # Our own steps upgrade it.
    Neighbour("ovn-central", Place.WITHIN_ONE_RELEASE, tracks=OVN),
    Neighbour("neutron-api", Place.WITHIN_ONE_RELEASE, 5, options=_OF_AN_UPGRADE),
    Neighbour(
        "cinder",
        Place.WITHIN_ONE_RELEASE,
        5,
        caution="Cinder caches an RPC cap of its own: once all of {name} is upgraded, restart it, cinder-api last.",
    ),
    Neighbour("ceph-mon", Place.WITHIN_ONE_RELEASE, tracks=CEPH, options=(BY_ZONE,)),
    Neighbour(
        OSD, Place.ANY_TIME, tracks=CEPH, follows="ceph-mon", services=("ceph-osd@*",), options=(BY_ZONE,)
    ),
    Neighbour("ceph-radosgw", Place.ANY_TIME, tracks=CEPH, follows="ceph-mon"),
    Neighbour("ceph-fs", Place.ANY_TIME, tracks=CEPH, follows="ceph-mon"),
    Neighbour("neutron-gateway", Place.ANY_TIME, follows="neutron-api"),
    Neighbour(
        "neutron-openvswitch",
        Place.SUBORDINATE,
        follows="neutron-api",
        services=("ovs-vswitchd", _OVS_AGENT),
        agent=_OVS_AGENT,
    ),
    Neighbour(
        CHASSIS,
        Place.SUBORDINATE,
        tracks=OVN,
        leads=_AFTER_A_CHASSIS,
        services=("ovs-vswitchd", _OVN_AGENT, "neutron-ovn-metadata-agent"),
        agent=_OVN_AGENT,
        options=(VERSION_PINNING,),
    ),
    Neighbour("ceilometer-agent", Place.SUBORDINATE, services=("ceilometer-agent-compute",)),
    Neighbour(
        "masakari-monitors",
        Place.SUBORDINATE,
        caution=(
            "If {name} was deployed before yoga, it has a process monitor. That treats a nova-compute which "
            "is stopped for an upgrade or restart as failed, and puts its host into maintenance. Stop "
            "masakari-process-monitor on the computes until the unpin has ended."
        ),
    ),
    Neighbour(
        "nova-compute-nvidia-vgpu",
        Place.SUBORDINATE,
        update_status="JUJU_DISPATCH_PATH=hooks/update-status ./dispatch",
    ),
    Neighbour("vault", Place.FOUNDATION),
    Neighbour("rabbitmq-server", Place.FOUNDATION),
    Neighbour("mysql-innodb-cluster", Place.FOUNDATION),
    Neighbour("percona-cluster", Place.FOUNDATION),
    Neighbour("mysql-router", Place.FOUNDATION),
)
BY_CHARM = {neighbour.charm: neighbour for neighbour in NEIGHBOURS}


def charms_in(*places: Place) -> list[str]:
    return [neighbour.charm for neighbour in NEIGHBOURS if neighbour.place in places]


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"(?:[0-9]{1,2}:)?([0-9]{1,4})\.([0-9]{1,4})", version)
    return (int(found[1]), int(found[2])) if found else ()


def release_of(charm: str, version: str) -> int | None:
    """Return the newest OpenStack release that a neighbour's version is paired with, or None if that is unknown.

    It is unknown for the newest track, since we do not know for how many releases that track will last.
    """
    neighbour, numbers = BY_CHARM.get(charm), _numbers(version)
    if neighbour is None or not numbers or numbers[0] >= 2000:
        return None
    for track in neighbour.tracks[:-1]:
        if numbers[: len(track.version)] == track.version:
            return BY_NAME[track.last].number
    return None if neighbour.behind_nova is None else numbers[0] + neighbour.behind_nova


def channel(charm: str, release: Release) -> str | None:
    """Return this charm's channel for a release, if it has one. `charm` may also be one of Nova's own charms."""
    tracks = BY_CHARM[charm].tracks if charm in BY_CHARM else ()
    if not tracks:
        return charms.channel(release)
    fitting = (track for track in tracks if charms.FIRST_STABLE <= release <= BY_NAME[track.last])
    return next((f"{track.name}/stable" for track in fitting), None)


def is_on_an_earlier_track(charm: str, present: str, release: Release) -> bool:
    """Return whether a refresh to this release's channel would be a step forward from the present channel.

    `latest/edge` counts as ahead of every track. An unknown track that is a number is compared by its value. Any other
    unknown track, such as `latest/stable`, counts as older than the known ones.
    """
    wanted, track = channel(charm, release), present.partition("/")[0]
    if wanted is None or present in ("latest/edge", "edge"):  # Juju may leave out the track `latest`.
        return False
    own = [each.name for each in BY_CHARM[charm].tracks] if charm in BY_CHARM else []
    names = own or charms.TRACKS
    wanted_track = wanted.partition("/")[0]
    if track in names:
        return names.index(track) < names.index(wanted_track)
    numbers = _numbers_of_track(track)
    return not numbers or numbers < _numbers_of_track(wanted_track)


def _numbers_of_track(track: str) -> tuple[int, ...]:
    """Return the numbers of a track such as `3` or `22.03`, or nothing if the track is a word."""
    is_numeric = re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4})*", track)
    return tuple(map(int, track.split("."))) if is_numeric else ()


def against_chassis(who: str, version: str, source: Release) -> Iterator[Finding]:
    """Yield a blocker if the chassis runs an OVN older than 22.03.

    This applies only from Ussuri on, since no earlier release has OVN 22.03 to upgrade to.
    """
    if source >= BY_NAME["ussuri"] and () < _numbers(version) < OVN[0].version:
        yield Cause.OLD_OVN.of(who, version="{}.{:02}".format(*_numbers(version)), needed=OVN[0].name)


def advice(on_computes: Collection[str], target: Release) -> Iterator[str]:
    """Yield advice about these charms on the computes' hosts, for a caller that cannot see the rest of the cloud."""
    found = [neighbour for neighbour in NEIGHBOURS if neighbour.charm in on_computes]
    subordinates = [each.charm for each in found if each.place is Place.SUBORDINATE]
    if subordinates:
        yield (
            f"Refresh {', '.join(subordinates)} for {target.name} before the first compute is upgraded: a charm "
            "that does not know the installed release fails in every hook."
        )
    for each in found:
        if each.follows:
            yield f"Upgrading a compute also upgrades the packages of {each.charm}: upgrade {each.follows} first."
        if each.leads:
            yield f"The computes have {each.charm}: upgrade {', then '.join(each.leads)}, only after them."
        if each.caution:
            yield each.caution.format(name=each.charm)

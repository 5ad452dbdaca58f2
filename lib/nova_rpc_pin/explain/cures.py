"""Describe the cause and cure of each problem, for a reader who has not seen our manual."""

from __future__ import annotations

import functools
from typing import Iterable, NamedTuple

from ..openstack import interfaces
from ..openstack.interfaces import Interface
from ..openstack.projects import IRONIC, NOVA
from ..openstack.releases import BY_NAME, BY_NUMBER, LATEST, name_of, number_of_id, release_of_row
from ..openstack.table import IRONIC_FEATURES, RELEASES, Release
from ..openstack.versions import Version
from . import apis, mismatches
from .apis import RpcApi
from .known_errors import Category
from .mismatches import Flaw, LogProblem, Owner


class Advice(NamedTuple):
    cause: str
    cure: str


def advise(problem: LogProblem) -> Advice:
    return _foreign(problem) if problem.is_foreign() else _advise(problem)


@functools.singledispatch
def _advise(problem: LogProblem) -> Advice:
    raise NotImplementedError(type(problem))


def _said(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _listed(names: Iterable[str], last: str = "or") -> str:
    *most, final = names
    return f"{', '.join(most)} {last} {final}" if most else final


def _title(api: RpcApi) -> str:
    return f"{api.project.title()}'s {api.name} API"


# These functions say what the numbers mean.


def _first_with(version: Version) -> Release | None:
    return next((release for release in RELEASES if release.compute_rpc >= version), None)


def _last_without(version: Version) -> Release | None:
    return next((release for release in reversed(RELEASES) if release.compute_rpc < version), None)


def _came_with(version: Version) -> str:
    first = _first_with(version)
    if first is None:
        return f"is newer than {LATEST.name}"
    return f"came with {first.name}" if _last_without(version) else f"came with {first.name} or earlier"


def _releases_of(cap: Version) -> list[str]:
    return [release.name for release in RELEASES if release.compute_rpc == cap]


def _meaning_of_cap(cap: Version) -> str:
    names = _releases_of(cap)
    return f"is that of {_listed(names)}" if names else _came_with(cap)


_INTERFACES = {
    apis.TASKS: interfaces.CONDUCTOR_TASKS,
    apis.SCHEDULER: interfaces.SCHEDULER,
    apis.IRONIC: interfaces.IRONIC_CONDUCTOR,
}


def _origin(interface: Interface | None, wanted: Version | None) -> str:
    """Say which release brought this version of an API other than compute RPC."""
    if interface is None or wanted is None:
        return ""
    highest = interface.highest()
    having = [name for name in highest if highest[name] >= wanted]
    if not having:
        return f"Version {wanted} is newer than {interface.read_up_to}."
    return f"Version {wanted} came with {having[0]}{' or earlier' if len(having) == len(highest) else ''}."


def _owners(interface: Interface | None, limit: Version | None) -> str:
    """Say which releases have this as their highest version."""
    names = [name for name, version in interface.highest().items() if version == limit] if interface else []
    return f"{limit} is the highest of {_listed(names)}." if names else ""


def _release_at(level: int | None) -> str:
    names = [release.name for release in RELEASES if level and release.service_version == level]
    later = release_of_row(level or 0)
    if names:
        meaning = _listed(names)
    elif later:
        meaning = f"an early version of {later.name}"
    else:
        meaning = f"a release after {LATEST.name}" if level else "a release before liberty"
    return f"{meaning} (service version {level})"


def _assumption(problem: mismatches.RpcProblem) -> str:
    api = problem.likely_api()
    if problem.api or not api:
        return ""
    return (
        f"The log does not show which API is meant. This assumes {_title(api)}, as no other of Nova, Ironic, "
        f"Cinder or Neutron has a version {problem.wanted}."
    )


def _ambiguity(problem: mismatches.RpcProblem) -> str:
    fitting = [_title(api) for api in apis.candidates(problem.wanted, problem.project)]
    may_be = f" It fits {_listed(fitting, 'and')}." if len(fitting) > 1 and problem.wanted else ""
    unowned = "" if problem.project else " Nothing shows that the error is Nova's."
    return f"The log does not show which API is meant, so the version names no release.{may_be}{unowned}"


# These functions say what to do.

_LOOK_AGAIN = "Run this again on the service's whole log, or on the error with its traceback."
_ASSUMES_NOVA = "The log does not show whose error this is. This assumes Nova."
_SYNC = {
    "nova": "`nova-manage api_db sync` and `nova-manage db sync` on an upgraded controller, and `nova-manage db sync "
    "--local_cell` in each further cell",
    "ironic": "`ironic-dbsync upgrade` on an upgraded host",
}
_IRONIC_PIN = f"[{IRONIC.section}] {IRONIC.option}"


def _pin(old: Release | None) -> str:
    if old is None:
        return (
            f"Upgrade the old computes. Until then, set [{NOVA.section}] {NOVA.option} to their release's RPC "
            "version in nova.conf on every upgraded host, and restart Nova's services there."
        )
    return (
        "Until all computes are upgraded, pin every upgraded controller and compute to the oldest release that "
        f"still runs. For {_listed(_releases_of(old.compute_rpc))}, set [{NOVA.section}] {NOVA.option} = "
        f"{old.compute_rpc} in nova.conf, and restart Nova's services. `nova-rpc-pin pin RELEASE --config-file "
        "/etc/nova/nova.conf` makes that edit for any release. The Juju charms overwrite that file, so with them "
        "deploy the nova-rpc-pin charm, and run `juju run nova-rpc-pin/leader pin-rpc`. Unpin afterwards."
    )


def _option(api: RpcApi | None) -> str:
    if api is None:
        return f"an option in [{NOVA.section}]"
    if api is apis.IRONIC:
        return _IRONIC_PIN
    return f"[{NOVA.section}] {'conductor' if api is apis.TASKS else api.name}"


def _unpin(api: RpcApi | None) -> str:
    if api is apis.IRONIC:
        return (
            f"Finish Ironic's upgrade. Then remove {_IRONIC_PIN} from ironic.conf, and restart the conductors and "
            "then the APIs. With the nova-rpc-pin charm, run `juju run nova-rpc-pin/leader unpin-rpc`."
        )
    if api is apis.COMPUTE:
        return (
            f"If any compute is still old, upgrade it first. Then remove {_option(api)} from the sender's nova.conf, "
            "and restart it. With the nova-rpc-pin charm, run `juju run nova-rpc-pin/leader unpin-rpc`. If the "
            "value is `auto`, delete any dead compute that `openstack compute service list` still shows, and "
            "restart: `auto` follows the oldest, and is worked out only at the start."
        )
    if api is not None:
        return f"Remove {_option(api)} from the sender's nova.conf, and restart it. Only `compute` is safe to pin."
    return _said(
        f"Once every service is upgraded, remove the sender's pin, and restart it. Nova's is in [{NOVA.section}], "
        f"and Ironic's is {_IRONIC_PIN}.",
        _LOOK_AGAIN,
    )


# Each of these functions explains one problem.


@_advise.register(mismatches.RefusedCall)
def _refused(problem: mismatches.RefusedCall) -> Advice:
    api, wanted = problem.likely_api(), problem.wanted
    if api is apis.COMPUTE:
        cause = _said(_old_compute(wanted), _or_too_new(apis.COMPUTE, wanted), _assumption(problem))
        return Advice(cause, _pin(_last_without(wanted)))
    if api is None or api.client is None:
        cause = f"A service refused a call of RPC version {wanted}, most likely because it is older than the sender."
        return Advice(_said(cause, _ambiguity(problem)), f"Upgrade the receiver. {_LOOK_AGAIN}")
    cause = (
        f"{api.receiver} is older than a service that calls it: it lacks version {wanted} of {_title(api)}."
    )
    cause = _said(cause, _origin(_INTERFACES.get(api), wanted))
    if api is apis.IRONIC:
        cure = (
            f"Upgrade Ironic's conductors before its APIs. Until all are done, set {_IRONIC_PIN} to the old release "
            "on every upgraded one, as `nova-rpc-pin pin RELEASE --config-file /etc/ironic/ironic.conf` does, and "
            "restart it. With the nova-rpc-pin charm, run `juju run nova-rpc-pin/leader pin-rpc project=ironic`."
        )
    elif pin := problem.scheduler_pin():
        cause += f" So it runs {pin[0]} or older."
        cure = (
            f"Upgrade every scheduler. Until then, set {_option(api)} = {pin[1]} on the upgraded controllers."
        )
    else:
        cure = (
            f"Upgrade every {api.receiver}, and restart any that still runs old code. "
            "The compute pin does not cover this API, and no other is safe."
        )
    return Advice(_said(cause, _or_too_new(api, wanted), _assumption(problem)), cure)


def _old_compute(wanted: Version) -> str:
    old = _last_without(wanted)
    return (
        f"A nova-compute is older than the service that calls it, which sends compute RPC {wanted}. That version "
        f"{_came_with(wanted)}{f', so the compute runs {old.name} or older' if old else ''}."
    )


def _or_too_new(api: RpcApi, wanted: Version) -> str:
    last = apis.LAST_TO_ACCEPT.get((api, wanted.major))
    if last is None:
        return ""
    return (
        f"Releases after {last} refuse {wanted.major}.x too. If {api.receiver} runs one of those, then it is the "
        "sender that is old or still pinned: upgrade or unpin that."
    )


@_advise.register(mismatches.UnreadCall)
def _unread(problem: mismatches.UnreadCall) -> Advice:
    new, old = _first_with(apis.SECOND_QUEUE), _last_without(apis.SECOND_QUEUE)
    assert new and old
    sender = (
        f"The sender runs {name_of(problem.sender)}."
        if problem.sender
        else "Its sender's release is not shown."
    )
    cause = (
        f"A call to a nova-compute timed out, perhaps because that compute is old. {sender} From {new.name} on "
        f"(compute RPC {apis.SECOND_QUEUE}), a sender with no pin puts this call on the queue compute-alt. "
        f"A compute of {old.name} or older does not read that queue, and so logs nothing."
    )
    check = (
        f"Check that the sender runs {new.name} or later with no pin, and that the other compute is older. "
        "Otherwise this is an ordinary timeout, and no pin helps."
    )
    return Advice(cause, _said(check, _pin(old)))


@_advise.register(mismatches.CappedCall)
def _capped(problem: mismatches.CappedCall) -> Advice:
    if problem.is_unowned():
        return _unowned(problem)
    api, wanted, cap = problem.likely_api(), problem.wanted, problem.cap
    api = api if api and api.client else None
    own = f"The sender's own pin, {_option(api)}," if api else "The sender's own pin"
    sentences = [f"{own} is too low for a call, which was never sent."]
    if api is apis.COMPUTE:
        sentences += [f"The call needs compute RPC {wanted}, which {_came_with(wanted)}."] if wanted else []
        sentences += [f"The cap, {cap}, {_meaning_of_cap(cap)}."] if cap else []
    elif wanted:
        sentences += [f"The call needs version {wanted}" + (f", and the cap is {cap}." if cap else ".")]
        interface = _INTERFACES.get(api) if api else None
        sentences += [_origin(interface, wanted), _owners(interface, cap)]
    sentences.append(_assumption(problem) if api else _ambiguity(problem))
    return Advice(_said(*sentences), _unpin(api))


_FLAWS = {
    Flaw.EMPTY: "is empty",
    Flaw.UNKNOWN_NAME: "is a name that this release does not take there",
    Flaw.NOT_A_NUMBER: "is neither an RPC version nor a release's name",
    Flaw.NO_MINOR: "is a number without a minor version",
    Flaw.NOT_AN_RPC_VERSION: "is not an RPC version",
    Flaw.TOO_HIGH: "is of a later major version than this service can send",
    Flaw.NOT_A_CHOICE: "is not one that this Ironic takes",
}


@_advise.register(mismatches.BadPin)
def _bad_pin(problem: mismatches.BadPin) -> Advice:
    api = problem.api
    value = f", `{problem.value}`," if problem.value else ""
    cause = f"The value of {_option(api)}{value} {_FLAWS[problem.flaw]}."
    if api is apis.IRONIC:
        cure = (
            "Remove it, or during an upgrade write the old release's value, as `nova-rpc-pin pin RELEASE "
            "--config-file /etc/ironic/ironic.conf` does. Then start the service."
        )
        return Advice(f"{cause} So the service does not start.", cure)
    cause += " The service starts all the same, and then cannot send its calls."
    if api not in (None, apis.COMPUTE):
        return Advice(cause, _unpin(api))
    cause = _said(cause, "" if problem.project else _ASSUMES_NOVA)
    example = _release_meant(problem.value) or BY_NUMBER[LATEST.number - 1]
    cure = (
        "If every compute is upgraded, remove it from nova.conf. Otherwise write the RPC version of the oldest, "
        f"such as {NOVA.option} = {example.compute_rpc} for {example.name}, as `nova-rpc-pin pin {example.name} "
        "--config-file /etc/nova/nova.conf` does. Then restart the service."
    )
    return Advice(cause, cure if api else f"{cure} Remove any other option in [{NOVA.section}].")


def _release_meant(value: str | None) -> Release | None:
    number = Version.parse(value or "")
    return BY_NUMBER.get(number_of_id(number) or 0) if number else BY_NAME.get((value or "").lower())


@_advise.register(mismatches.UnknownObject)
def _object(problem: mismatches.UnknownObject) -> Advice:
    wanted, highest = problem.wanted, problem.highest
    reader = "nova-conductor" if problem.by_conductor else "A service"
    what = f"the object {problem.name}" if problem.name else "an object"
    cause = f"{reader} cannot read {f'version {wanted}' if wanted else 'a version'} of {what}"
    cause += f", and has {highest}." if highest else "."
    no_pin = "No pin covers object versions."
    if wanted and highest and wanted < highest:
        cause += " The sender is so much older that its version was dropped."
        return Advice(cause, f"{no_pin} Upgrade the sender, or stop it if it is a leftover process.")
    if problem.project == "ironic":
        cause += " That service is older than the Ironic that sent the object, or wrote it to the database."
        cure = "Upgrade that service. Until all are new, keep Ironic pinned and run no data migration."
        return Advice(cause, f"A pin that is set now does not undo this. {cure}")
    cause += (
        " That service is older than the sender. Usually the order was wrong: a nova-compute or "
        "nova-api-metadata was upgraded before its nova-conductor, or one controller before another."
    )
    unknown = "" if problem.project else _ASSUMES_NOVA
    cure = (
        "Upgrade the conductors of every cell, with the schedulers and APIs, and restart any that still runs old "
        "code. Then restart the service that was ahead."
    )
    return Advice(_said(cause, unknown), _said(no_pin, cure, "" if wanted else _LOOK_AGAIN))


@_advise.register(mismatches.OlderThanPeers)
def _older_than_peers(problem: mismatches.OlderThanPeers) -> Advice:
    levels = ""
    if problem.needed:
        old, others = _release_at(problem.level), _release_at(problem.needed)
        levels = f"It is of {old}, and the oldest of the others is of {others}."
    upgrade = "Upgrade that host's Nova to the release of the others, and start it again."
    delete = (
        "Find the record with `openstack compute service list --long`. If its host is gone, delete it with "
        "`openstack compute service delete`. Otherwise bring that host back upgraded."
    )
    if problem.owner is Owner.ANOTHER:
        cause = (
            "The service that logged this, usually the API, is new and runs. What is old is another service's record "
            "that it tried to save, such as that of a compute which was forced down before the upgrade."
        )
        return Advice(_said(cause, levels), f"{delete} No pin helps.")
    if problem.owner is Owner.ITSELF:
        service = "The service that called nova-conductor" if problem.by_conductor else "This service"
        return Advice(_said(f"{service} is the old one, and cannot run.", levels), f"{upgrade} No pin helps.")
    unsure = (
        "Only the traceback tells whose record it is. This service is the old one if it failed to start. If an API "
        "failed a request, the record is another service's."
    )
    return Advice(
        _said("A service record is older than all the others.", levels, unsure),
        f"If the service does not start: {upgrade} If a request failed: {delete} No pin helps.",
    )


@_advise.register(mismatches.OldPeers)
def _old_peers(problem: mismatches.OldPeers) -> Advice:
    levels = (
        f" Its record in the database is of {_release_at(problem.level)}, and this release needs "
        f"{_release_at(problem.needed)} or later."
    )
    return Advice(
        f"A compute is too old for this release of Nova.{levels if problem.needed else ''} From wallaby on, Nova's "
        "services then refuse to start, unless a workaround is set.",
        "Find it in each cell's database: `SELECT host, version FROM services WHERE topic = 'compute' AND "
        "deleted = 0`. If the host is gone, delete the record with `openstack compute service delete`, through an API "
        "that still runs. Otherwise upgrade that compute before the controllers go this far. No pin helps.",
    )


_API_VARIABLES: dict[str | None, str] = {
    "nova": "COMPUTE",
    "ironic": "BAREMETAL",
    "placement": "PLACEMENT",
    "cinder": "VOLUME",
}


@_advise.register(mismatches.Microversion)
def _microversion(problem: mismatches.Microversion) -> Advice:
    wanted, lowest, highest = problem.wanted, problem.lowest, problem.highest
    api = f"{problem.service.title()}'s API" if problem.service else "An API that the log does not name"
    offers = f" It offers {f'{lowest} to' if lowest else 'up to'} {highest}." if highest else ""
    cause = f"{api} lacks {f'microversion {wanted}' if wanted else 'a microversion'}, which a client needs.{offers}"
    if major := problem.other_major():
        return Advice(
            f"{cause} All its microversions are {major}.x in every release, so the client asks wrongly. It may be "
            "using a number that is meant for another service.",
            f"Have the client ask for a {major}.x microversion, as with OS_{_API_VARIABLES.get(problem.service, '*')}"
            "_API_VERSION. Upgrading the API cannot help, and neither can a pin.",
        )
    if wanted and lowest and wanted < lowest:
        return Advice(f"{cause} The client is the old side.", f"Have the client ask for {lowest} or later.")
    if wanted and highest and wanted <= highest:
        return Advice(
            f"{cause} So it is the operation, or the client itself, that does not go with {wanted}.",
            "Upgrade the client, or have it ask for the microversion that the operation needs.",
        )
    if problem.service == "ironic":
        return _old_ironic(problem, cause)
    if problem.service == "nova":
        cause = _said(cause, _origin(interfaces.NOVA_API, wanted), _owners(interfaces.NOVA_API, highest))
    return Advice(
        f"{cause} The API is {'the' if highest else 'likely the'} old side.",
        "Upgrade that API, on every host behind its load balancer, or have the client ask for less. No RPC pin helps.",
    )


def _old_ironic(problem: mismatches.Microversion, cause: str) -> Advice:
    offered = [(r.name, r.ironic_api) for r in RELEASES if r.ironic_api]
    now = [name for name, highest in offered if highest == problem.highest]
    enough = [name for name, highest in offered if problem.wanted and highest >= problem.wanted]
    filters = [f"{feature.microversion} for {feature.what}" for feature in IRONIC_FEATURES if feature.option]
    cause = _said(
        cause,
        f"So Ironic runs {_listed(now)}, or is pinned to that." if now else "So Ironic is old, or is pinned.",
        f"From {enough[0]} on, it has {problem.wanted}." if enough else "",
    )
    if problem.drops_filter:
        cause += (
            f" Nova needs {_listed(filters, 'and')}. Without them it drops its filter, and takes nodes that "
            "belong to other computes."
        )
    cure = (
        f"Upgrade Ironic before Nova. If it is upgraded, remove {_IRONIC_PIN}, which lowers what the API offers, and "
        "restart its conductors and then its APIs."
    )
    return Advice(cause, cure)


def _unowned(problem: mismatches.CappedCall) -> Advice:
    cap = f" of {problem.cap}" if problem.cap else ""
    return Advice(
        f"A sender's RPC cap{cap} does not allow a call of version {problem.wanted}. Nothing shows that this error is "
        f"Nova's, and Nova's compute API has no version {problem.wanted} in any release from {RELEASES[0].name} to "
        f"{LATEST.name}.",
        f"Do not pin Nova's computes for this. Find the service that logged it. {_LOOK_AGAIN}",
    )


@_advise.register(mismatches.Known)
def _known(problem: mismatches.Known) -> Advice:
    project = problem.project or "nova"
    receiver = problem.api.receiver if problem.api else "the receiver"
    words = {"project": project.title(), "receiver": receiver, "sync": _SYNC[project]}
    is_assumed = not problem.project and "{project}" in problem.error.cause
    cause = _said(problem.error.cause.format(**words), _ASSUMES_NOVA if is_assumed else "")
    return Advice(cause, problem.error.cure.format(**words))


def _foreign(problem: LogProblem) -> Advice:
    project = (problem.project or "").title()
    cure = (
        f"Nova's pin does not cure this. Bring all of {project}'s services to one release, in the order of its own "
        "upgrade guide, and restart them."
    )
    if isinstance(problem, mismatches.Microversion):
        either = "Have" if problem.other_major() else "Upgrade that API, or have"
        cure = f"Nova's pin does not cure this. {either} the client ask for a version that the API offers."
    elif isinstance(problem, mismatches.Known) and problem.error.category is Category.SCHEMA:
        cure = f"Nova's pin does not cure this. Upgrade {project} and sync its database, as its upgrade guide says."
    elif problem.project == "cinder":
        cure += " Cinder takes its cap from its service records: remove dead ones with `cinder-manage service remove`."
    return Advice(f"This error is {project}'s, not Nova's: {_foreign_error(problem)}.", cure)


def _foreign_error(problem: LogProblem) -> str:
    if isinstance(problem, mismatches.RefusedCall):
        return f"one of its services lacks RPC version {problem.wanted}, so is likely older than the sender"
    if isinstance(problem, mismatches.CappedCall):
        cap = f" of {problem.cap}" if problem.cap else ""
        needs = f" that needs {problem.wanted}" if problem.wanted else ""
        return f"the sender's RPC cap{cap} is too low for a call{needs}"
    if isinstance(problem, mismatches.BadPin):
        return "the sender cannot use its own RPC cap"
    if isinstance(problem, mismatches.UnknownObject):
        version = f"version {problem.wanted}" if problem.wanted else "a version"
        return f"one of its services cannot read {version} of {problem.name or 'an object'}"
    if isinstance(problem, mismatches.Microversion):
        highest = f", and offers up to {problem.highest}" if problem.highest else ""
        return f"an API lacks microversion {problem.wanted}{highest}"
    if isinstance(problem, mismatches.Known):
        return f"it has {mismatches.LOOKED_FOR[problem.error.category].partition(' (')[0]}"
    return "one of its services is too old for the others"

"""Check that the API microversions that Ironic really offers are enough for the target release of Nova."""

from __future__ import annotations

from typing import NamedTuple

from ..findings import Cause, Finding
from ..openstack import table
from ..openstack.releases import BY_NAME, BY_NUMBER, name_of
from ..openstack.table import Release
from ..openstack.versions import Version
from ..protocol.report import Report, Role


def negotiate(target: Release, nova: list[Report], ironic: list[Report]) -> tuple[list[Finding], list[str]]:
    """Return the blockers and the warnings about Ironic's API for an upgrade of Nova to `target`.

    Behind a load balancer any API unit may answer, so the lowest microversion on offer counts.
    """
    users = [report for report in nova if report.ironic_filters is not None]
    apis = list(filter(_serves_the_api, ironic))
    sources = [report for report in apis if report.running] or apis or users
    if not sources or target.needs_ironic_api is None:
        return [], []
    cure = "check that its API answers" if apis else "relate this charm to ironic-api"
    if unknown := _unknown_offers(sources, cure):
        return unknown, []
    return _compare(target, _lowest_offer(sources), users)


class _Offer(NamedTuple):
    microversion: Version
    source: Report  # The API unit that offers the microversion, or else the compute that received the offer.


def _serves_the_api(report: Report) -> bool:
    return report.role is Role.IRONIC_API or any(s.name != "ironic-conductor" for s in report.services)


def _unknown_offers(sources: list[Report], cure: str) -> list[Finding]:
    return [
        Cause.IRONIC_UNKNOWN.of(report.unit, cure=cure) for report in sources if report.ironic_api is None
    ]


def _lowest_offer(sources: list[Report]) -> _Offer:
    offers = (_Offer(report.ironic_api[1], report) for report in sources if report.ironic_api)
    return min(offers, key=lambda offer: offer.microversion)


def _compare(target: Release, offer: _Offer, users: list[Report]) -> tuple[list[Finding], list[str]]:
    blockers, warnings, offered = [], [], offer.microversion
    if target.needs_ironic_api and offered < target.needs_ironic_api:
        blockers.append(_too_old(target, offer, target.needs_ironic_api))
    filters = {name for report in users for name in report.ironic_filters or ()}
    for feature in table.IRONIC_FEATURES:
        if target.number < BY_NAME[feature.since].number or offered >= feature.microversion:
            continue
        if feature.option in filters:
            purpose = (
                f" for [ironic] {feature.option}, without which it silently takes over other computes' nodes"
            )
            blockers.append(_too_old(target, offer, feature.microversion, purpose))
        else:
            warnings.append(
                f"Ironic offers API {offered}, so these are unavailable until {feature.microversion}: {feature.what}."
            )
    return blockers, warnings


def _too_old(target: Release, offer: _Offer, needs: Version, purpose: str = "") -> Finding:
    facts = {"target": target.name, "needs": needs, "purpose": purpose, "offers": offer.microversion}
    return Cause.IRONIC_TOO_OLD.of(offer.source.unit, cure=_cure(needs, offer.source), **facts)


def _cure(needs: Version, source: Report) -> str:
    if not _is_held_back_by_its_pin(needs, source):
        first = next(
            (release.name for release in table.RELEASES if _offers(release, needs)), "a later release"
        )
        return f"upgrade Ironic to {first} or later, and unpin it"
    how = f"delete {source.foreign.where}" if source.foreign else "finish its upgrade"
    enough = f"{name_of(source.release)} offers that version once unpinned"
    return f"Ironic's own pin is the cause, as {enough}: {how} and run unpin-rpc"


def _is_held_back_by_its_pin(needs: Version, source: Report) -> bool:
    if source.ironic_filters is not None or source.installed is None:
        return False  # A compute's report tells nothing of Ironic's pin.
    release = BY_NUMBER.get(source.release)
    return source.is_capped and (release is None or _offers(release, needs))


def _offers(release: Release, microversion: Version) -> bool:
    return release.ironic_api is not None and release.ironic_api >= microversion
